package namespace

import (
	"fmt"
	"runtime"
)

// unavailable explains that namespaces cannot be had, and what can be done.
func unavailable(cause error) error {
	if runtime.GOOS != "linux" {
		return fmt.Errorf(`isolation "namespace" does not work here: %w. Choose --isolation virtual, which has bash and its tools but no real process, `+
			`or --isolation none, which runs real processes and confines nothing`, cause)
	}
	if fix := AppArmorFix(); fix != "" {
		return fmt.Errorf(`isolation "namespace" does not work here: %w.
AppArmor forbids user namespaces to programs that have no profile. This command gives sandhost one:
  %s`, cause, fix)
	}
	return fmt.Errorf(`isolation "namespace" does not work here: %w.
Allow user namespaces (see docs/security.md):
  on a host    sysctl user.max_user_namespaces and kernel.unprivileged_userns_clone above 0
  with Docker  --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined
Or choose a weaker level:
  --isolation none     confines nothing, and is for a container or VM that is the boundary (docker run -e SANDHOST_ISOLATION=none)
  --isolation virtual  has bash and its tools, but no real process`, cause)
}
