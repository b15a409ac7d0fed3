package namespace

import (
	"fmt"
	"runtime"
)

func unavailable(cause error) error { return Unavailable("namespace", cause) }

// Unavailable explains that a level does not work because namespaces cannot be had, and what can be done.
func Unavailable(level string, cause error) error {
	if runtime.GOOS != "linux" {
		return fmt.Errorf(`isolation %q does not work here: %w. Choose --isolation virtual, which has bash and its tools but no real process, `+
			`or --isolation none, which runs real processes and confines nothing`, level, cause)
	}
	if fix := AppArmorFix(); fix != "" {
		return fmt.Errorf(`isolation %q does not work here: %w.
AppArmor forbids user namespaces to programs that have no profile. This command gives sandhost one:
  %s`, level, cause, fix)
	}
	return fmt.Errorf(`isolation %q does not work here: %w.
Allow user namespaces (see docs/security.md):
  on a host    sysctl user.max_user_namespaces and kernel.unprivileged_userns_clone above 0
  with Docker  --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined
Or choose a weaker level:
  --isolation none     confines nothing, and is for a container or VM that is the boundary (docker run -e SANDHOST_ISOLATION=none)
  --isolation virtual  has bash and its tools, but no real process`, level, cause)
}
