package local

import (
	"os"
	"path/filepath"
)

// restorePath is a BASH_ENV, which a bash that runs a command reads after its profiles.
const restorePath = `if shopt -q login_shell && [ -r /proc/$$/environ ]; then
	while IFS= read -rd '' _variable; do
		case $_variable in PATH=*) PATH=${_variable#PATH=}${PATH:+:$PATH} ;; esac
	done </proc/$$/environ
	unset _variable
fi
`

// loginEnv returns the variables with which bash -l keeps its PATH. Most systems'
// /etc/profile resets PATH, and an unconfined sandbox cannot cover that file.
func loginEnv(scratch string) map[string]string {
	name := filepath.Join(scratch, "login-path")
	if os.WriteFile(name, []byte(restorePath), 0o600) != nil {
		return nil
	}
	return map[string]string{"BASH_ENV": name}
}
