package fleet

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes"
)

// Most systems' /etc/profile resets PATH, so that a login shell would lose the runtimes and
// all that the sandbox has installed. Package namespace covers the host's profile. These are the other cases.

// rootfsProfile returns a script for a root filesystem's /etc/profile.d, if it has
// that folder, which puts the sandbox's own PATH first again.
func rootfsProfile(rootfs, path string) []runtimes.Mount {
	const folder = "/etc/profile.d"
	if info, err := os.Lstat(filepath.Join(rootfs, folder)); rootfs == "" || err != nil || !info.IsDir() {
		return nil
	}
	path = home + "/.local/bin:" + cmp.Or(path, "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	quoted := "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
	return []runtimes.Mount{{Path: folder + "/zz-sandhost.sh", Text: "export PATH=" + quoted + "\"${PATH:+:$PATH}\"\n"}}
}

// restorePath is a BASH_ENV, which a bash that runs a command reads after its profiles.
const restorePath = `if shopt -q login_shell && [ -r /proc/$$/environ ]; then
	while IFS= read -rd '' _variable; do
		case $_variable in PATH=*) PATH=${_variable#PATH=}${PATH:+:$PATH} ;; esac
	done </proc/$$/environ
	unset _variable
fi
`

// keepLoginPath has bash -l keep its PATH in an unconfined sandbox, where no file of
// the host can be covered. A BASH_ENV of the operator's stays as it is.
func keepLoginPath(sb *sandbox.Sandbox) {
	name := filepath.Join(sb.Scratch, "login-path")
	if sb.Env["BASH_ENV"] == "" && os.WriteFile(name, []byte(restorePath), 0o600) == nil {
		sb.Env["BASH_ENV"] = name
	}
}
