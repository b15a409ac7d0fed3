package pdk

import (
	"maps"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

// The variables that carry a script to bash, and the one with the words of its last command.
const (
	setupVariable  = "_SH0"
	scriptVariable = "_SH1"
	lastVariable   = "_SH2"
)

// runHidden is the command line that runs the two variables. "&&" keeps an ERR
// trap from firing for the eval as a whole, and "builtin" leaves "set -e" in
// force inside. It has few words, as a search of the process list may match any.
const runHidden = `eval "$` + setupVariable + `";builtin eval -- "$BASH_EXECUTION_STRING"&&{ ((1));} 2>&-`

// SetBashScript makes args run script as "bash -c" does, after setup, which may
// be empty. Unlike with "bash -c", no process has the script in its command line,
// where its own "pgrep -f" or "pkill -f" would find it. Each text may have 120 KiB.
func SetBashScript(args *abi.SpawnArgs, setup, script string) {
	args.Family = abi.FamilyBash
	line := runHidden
	// Bash replaces itself with a script's last command, which so gets signals
	// and decides the exit code alone. It never does that inside an eval.
	switch last, ok := findLastCommand(script); {
	case !ok || setup != "":
	case last.alone:
		args.Args = []string{"-c", "--", script[:last.lineEnd]}
		return
	default:
		setup = lastVariable + "=(exit)" // for when the script does not get that far
		line += strings.Repeat("\n", strings.Count(script[:last.start], "\n"))
		if !strings.HasSuffix(line, "\n") {
			line += ";"
		}
		line += `"${` + lastVariable + `[@]}"`
		script = script[:last.start] + last.deferred()
	}
	env := map[string]string{}
	maps.Copy(env, args.Env)
	env[setupVariable] = "BASH_EXECUTION_STRING=$" + scriptVariable + ";unset " + setupVariable + " " + scriptVariable + ";" + setup
	env[scriptVariable] = script
	args.Args, args.Env = []string{"-c", "--", line}, env
}

// BashEnterRemoved returns one line of bash that leaves the shell as if dir had
// been removed under it: "cd" works, and no relative path names a file in
// another folder. It enters a new folder at the same depth, and removes that.
// If it cannot, the shell exits.
func BashEnterRemoved(dir string) string {
	return `__up=` + Quote(dir) + ` __down=; until __up=${__up%/*}; [[ $__up != */* || -d $__up ]]; do __down+=/d; done; ` +
		`for __up in "$__up" /tmp ''; do __top=$__up/.removed-$$-$RANDOM; ` +
		`if [[ $__up ]] && command -p mkdir -p "$__top$__down" 2>/dev/null; then break; fi; __down+=/d/d/d/d/d/d/d/d; done; ` +
		`[[ $__up ]] && builtin cd "$__top$__down" && command -p rm -r "$__top" || ` +
		`{ echo 'bash: the working directory is gone; name another with exec_dir' >&2; exit 1; }; ` +
		`PWD=` + Quote(dir) + `; unset __up __down __top`
}
