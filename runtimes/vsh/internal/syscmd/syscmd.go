// Package syscmd has the commands of the virtual shell that tell of the system,
// keep time, or run other commands.
package syscmd

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

// machineName is also the interpreter's $HOSTNAME.
const machineName = "localhost"

// Commands returns them all.
func Commands() []command.Command {
	return gnu.Commands(
		dateTool(), seqTool(), yesTool(), teeTool(), xargsTool(), envTool(), printenvTool(), sleepTool(), timeoutTool(), timeTool(),
		gnu.Tool{Name: "basename", Usage: "NAME [SUFFIX]", About: "Print the last name of a path.", Flags: "+ a|multiple s|suffix= z|zero", MinOperands: 1, Run: basename},
		gnu.Tool{Name: "dirname", Usage: "NAME...", About: "Print all but the last name of a path.", Flags: "z|zero", MinOperands: 1, Run: dirname},
		gnu.Tool{Name: "which", Usage: "[-a] COMMAND...", About: "Find commands on PATH.", Flags: "+ a s", UsageCode: 2, Run: which},
		gnu.Tool{Name: "whoami", About: "Print the user's name.", Run: func(r *gnu.Run) error { return answer(r, gnu.User) }},
		gnu.Tool{Name: "id", Usage: "[OPTION]... [USER]", About: "Print the user and group.", Flags: "u|user g|group G|groups n|name r|real", Run: id},
		gnu.Tool{Name: "hostname", Usage: "[OPTION]", About: "Print the name of the virtual machine.", Flags: "s|short f|fqdn|long i|ip-address I|all-ip-addresses", Run: hostname},
		gnu.Tool{
			Name: "uname", Usage: "[OPTION]...", About: "Describe the virtual machine.", Run: uname,
			Flags: "a|all s|kernel-name n|nodename r|kernel-release v|kernel-version m|machine p|processor i|hardware-platform o|operating-system",
		},
		gnu.Tool{Name: "nproc", About: "Print the number of processors, which is 1.", Flags: "all ignore=", Run: func(r *gnu.Run) error { return answer(r, "1") }},
		gnu.Tool{Name: "nohup", Usage: "COMMAND [ARG]...", About: "Run a command that ignores SIGHUP.", Flags: "+ ", MinOperands: 1, FailureCode: ownFailure, Run: nohup},
		gnu.Tool{Name: "setsid", Usage: "COMMAND [ARG]...", About: "Run a command, and wait for it.", Flags: "+ w|wait", MinOperands: 1, Run: runOperands},
	)
}

func answer(r *gnu.Run, text string) error {
	if len(r.Operands) > 0 {
		return fmt.Errorf("extra operand ‘%s’", r.Operands[0])
	}
	r.Print(text, "\n")
	return nil
}

func basename(r *gnu.Run) error {
	names, suffix := r.Operands, r.Get("s", "")
	if !r.Has("a", "s") && len(names) > 2 {
		return fmt.Errorf("extra operand ‘%s’", names[2])
	} else if !r.Has("a", "s") && len(names) == 2 {
		names, suffix = names[:1], names[1]
	}
	for _, name := range names {
		r.Print(cmp.Or(strings.TrimSuffix(gnu.Base(name), suffix), gnu.Base(name)), r.Terminator("z"))
	}
	return nil
}

func dirname(r *gnu.Run) error {
	for _, name := range r.Operands {
		r.Print(gnu.Dir(name), r.Terminator("z"))
	}
	return nil
}

func which(r *gnu.Run) (status error) {
	if len(r.Operands) == 0 {
		return command.Exit(1)
	}
	for _, name := range r.Operands {
		found := false
		for dir := range strings.SplitSeq(r.Getenv("PATH"), ":") {
			file := cmp.Or(dir, ".") + "/" + name
			if strings.Contains(name, "/") {
				file = name
			}
			if info, err := r.FS.Stat(r.Path(file)); err == nil && info.Mode().IsRegular() && info.Mode()&0o100 != 0 {
				if found = true; !r.Has("s") {
					r.Print(file, "\n")
				}
			}
			if found && !r.Has("a") || file == name || r.Err() != nil {
				break
			}
		}
		if !found {
			status = command.Exit(1)
		}
	}
	return status
}

func id(r *gnu.Run) error {
	number := strconv.Itoa(workspace.UserID)
	if len(r.Operands) > 0 && r.Operands[0] != gnu.User && r.Operands[0] != number {
		return fmt.Errorf("‘%s’: no such user", r.Operands[0])
	}
	switch one := r.Has("u", "g", "G"); {
	case one && r.Has("n"):
		r.Print(gnu.User, "\n")
	case one:
		r.Print(number, "\n")
	case r.Has("n", "r"):
		return errors.New("cannot print only names or real IDs in default format")
	default:
		r.Printf("uid=%[1]s gid=%[1]s groups=%[1]s\n", number+"("+gnu.User+")")
	}
	return nil
}

func hostname(r *gnu.Run) error {
	if len(r.Operands) > 0 {
		return errors.New("you must be root to change the host name")
	}
	return answer(r, map[string]string{"": machineName, "i": "127.0.0.1", "I": ""}[r.Last("i", "I")])
}

// uname tells nothing of the real machine, and is the same on every one.
func uname(r *gnu.Run) error {
	var words []string
	for _, fact := range [][2]string{{"s", "Linux"}, {"n", machineName}, {"r", "6.1.0"}, {"v", "#1 Sandhost virtual shell"}, {"m", "x86_64"}, {"p", "unknown"}, {"i", "unknown"}, {"o", "GNU/Linux"}} {
		if r.Has("a") && fact[1] != "unknown" || !r.Has("a") && r.Has(fact[0]) {
			words = append(words, fact[1])
		}
	}
	return answer(r, cmp.Or(strings.Join(words, " "), "Linux"))
}
