package namespace

import (
	"fmt"
	"os"
	"path"

	"github.com/sandhost/sandhost/runtimes"
)

// loginProfiles are what sh, bash and zsh read as login shells. Most systems reset PATH there.
var loginProfiles = []string{"/etc/profile", "/etc/zprofile", "/etc/zsh/zprofile"}

// keepPath runs the host's profile, then puts the folders that PATH had before ahead of
// those that the profile has added. Relative folders are dropped: a bash that is given no PATH makes one
// up that has ".". Each profile has its own variables, as one may read another.
// SANDHOST_SKIP_HOST_PROFILE leaves one shell with its user's profile alone, which starts no program.
const keepPath = `# Sandhost: a login shell finds the same programs as any other.
if [ -n "${SANDHOST_SKIP_HOST_PROFILE-}" ]; then unset SANDHOST_SKIP_HOST_PROFILE; return; fi
_%[2]s_path=${PATH-}
if [ -r %[1]s ]; then . %[1]s; fi
_%[2]s_rest=$_%[2]s_path:${PATH-}:
_%[2]s_path=
while [ -n "$_%[2]s_rest" ]; do
	case :$_%[2]s_path: in
	*:"${_%[2]s_rest%%%%:*}":*) ;;
	*) case $_%[2]s_rest in /*) _%[2]s_path=${_%[2]s_path:+$_%[2]s_path:}${_%[2]s_rest%%%%:*} ;; esac ;;
	esac
	_%[2]s_rest=${_%[2]s_rest#*:}
done
export PATH="$_%[2]s_path"
unset _%[2]s_path _%[2]s_rest
`

// loginMounts mounts [keepPath] over each profile of the host, and a copy of the original at NAME.host.
func loginMounts() (mounts []runtimes.Mount) {
	for _, name := range loginProfiles {
		info, err := os.Stat(name)
		if err != nil || info.Mode()&0o004 == 0 {
			continue
		}
		if text, _ := os.ReadFile(name); len(text) > 0 { // what cannot be read resets nothing
			mounts = append(mounts,
				runtimes.Mount{Path: name, Text: fmt.Sprintf(keepPath, name+".host", path.Base(name))},
				runtimes.Mount{Path: name + ".host", Text: string(text)})
		}
	}
	return mounts
}
