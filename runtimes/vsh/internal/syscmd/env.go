package syscmd

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

func envTool() gnu.Tool {
	return gnu.Tool{
		Name: "env", Usage: "[OPTION]... [NAME=VALUE]... [COMMAND [ARG]...]", About: "Run a command with other variables, or print them.", FailureCode: ownFailure, Run: env,
		Flags: "+ i|ignore-environment u|unset= C|chdir= 0|null S|split-string=",
		Rewrite: func(args []string) []string {
			if len(args) > 1 && (args[0] == "-S" || args[0] == "--split-string") {
				return append(splitWords(args[1]), args[2:]...)
			} else if len(args) > 0 && strings.HasPrefix(args[0], "-S") {
				return append(splitWords(args[0][2:]), args[1:]...)
			}
			return args
		},
	}
}

// splitWords cuts at blanks outside quotes. What follows an unmatched quote is dropped.
func splitWords(text string) (words []string) {
	scanner := newItemScanner(strings.NewReader(text))
	for word, _, err := scanner.next(); err == nil; word, _, err = scanner.next() {
		words = append(words, word)
	}
	return words
}

func env(r *gnu.Run) error {
	args, variables := append(splitWords(r.Get("S", "")), r.Operands...), append([]string{}, r.Env...)
	if len(args) > 0 && args[0] == "-" {
		args, variables = args[1:], []string{}
	} else if r.Has("i") {
		variables = []string{}
	}
	for _, name := range r.Values("u") {
		if name == "" || strings.Contains(name, "=") {
			return gnu.Cannot("unset", name, syscall.EINVAL)
		}
		variables = slices.DeleteFunc(variables, assigns(name))
	}
	for ; len(args) > 0 && strings.Contains(args[0], "=") && r.Err() == nil; args = args[1:] {
		name, _, _ := strings.Cut(args[0], "=")
		if i := slices.IndexFunc(variables, assigns(name)); i >= 0 {
			variables[i] = args[0]
		} else {
			variables = append(variables, args[0])
		}
	}
	child := command.Child{Args: args, Env: variables}
	switch {
	case len(args) == 0 && r.Has("C"):
		return errors.New("must specify command with --chdir (-C)")
	case len(args) == 0:
		printAll(r, variables)
		return nil
	case r.Has("C"):
		dir := r.Get("C", "")
		_, err := r.FS.Stat(r.Path(cmp.Or(dir, "\x00") + "/."))
		if err == nil {
			child.Dir, err = workspace.Resolve(r.FS, r.Path(dir))
		}
		if err != nil {
			return gnu.Cannot("change directory to", dir, err)
		}
	}
	code, _ := execute(r, child)
	return command.Exit(code)
}

func printenvTool() gnu.Tool {
	return gnu.Tool{Name: "printenv", Usage: "[-0] [NAME]...", About: "Print exported variables.", Flags: "+ 0|null", FailureCode: 2, Run: printenv}
}

func printenv(r *gnu.Run) (status error) {
	if len(r.Operands) == 0 {
		printAll(r, r.Env)
	}
	for _, name := range r.Operands {
		if strings.Contains(name, "=") || !slices.ContainsFunc(r.Env, assigns(name)) {
			status = command.Exit(1)
		} else {
			r.Print(r.Getenv(name), r.Terminator("0"))
		}
	}
	return status
}

func assigns(name string) func(entry string) bool {
	name += "="
	return func(entry string) bool { return strings.HasPrefix(entry, name) }
}

func printAll(r *gnu.Run, env []string) {
	for _, entry := range env {
		r.Print(entry, r.Terminator("0"))
	}
}
