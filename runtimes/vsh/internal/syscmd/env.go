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

const envFlags = "+ i|ignore-environment u|unset= C|chdir= 0|null S|split-string="

func envTool() gnu.Tool {
	return gnu.Tool{
		Name: "env", Usage: "[OPTION]... [NAME=VALUE]... [COMMAND [ARG]...]", About: "Run a command with other variables, or print them.", FailureCode: ownFailure, Run: env,
		Flags:   envFlags,
		Rewrite: endOptionsAtSplit,
	}
}

// endOptionsAtSplit keeps what follows a first -S from being read before that string's own words.
func endOptionsAtSplit(args []string) []string {
	if len(args) > 1 && (args[0] == "-S" || args[0] == "--split-string") {
		return slices.Insert(args, 2, "--")
	} else if len(args) > 0 && len(args[0]) > 2 && strings.HasPrefix(args[0], "-S") {
		return slices.Insert(args, 1, "--")
	}
	return args
}

// splitString cuts the value of -S into words, with its quotes, escapes, ${NAME} and comment.
func splitString(text string, getenv func(string) string) (words []string, err error) {
	var word []byte // nil between words
	var quote byte
	size := 0
	add := func(s string) { word, size = append(word, s...), size+len(s)+1 }
	end := func() {
		if word != nil {
			words, word = append(words, string(word)), nil
		}
	}
	for i := 0; i < len(text); i++ {
		b, rest := text[i], text[i+1:]
		switch {
		case size > 2*maxCommandLine:
			return nil, syscall.E2BIG
		case quote == 0 && (b == '\'' || b == '"'):
			if quote = b; word == nil {
				word = []byte{}
			}
		case quote != 0 && b == quote:
			quote = 0
		case quote == 0 && strings.IndexByte(" \t\n\v\f\r", b) >= 0:
			end()
		case quote == 0 && (b == '#' && word == nil || b == '\\' && strings.HasPrefix(rest, "c")):
			i = len(text)
		case b == '\\' && quote == 0 && strings.HasPrefix(rest, "_"):
			end()
			i++
		case b == '\\' && (quote != '\'' || strings.HasPrefix(rest, `\`) || strings.HasPrefix(rest, "'")):
			at := strings.Index(`"#$'\_fnrtv`, rest[:min(1, len(rest))])
			if at < 0 || rest == "" {
				return nil, errors.New("invalid backslash sequence in -S string")
			}
			add("\"#$'\\ \f\n\r\t\v"[at : at+1])
			i++
		case b == '$' && quote != '\'':
			name, _, closed := strings.Cut(rest, "}")
			if !closed || len(name) < 2 || name[0] != '{' {
				return nil, errors.New("only ${VARNAME} expansion is supported in -S string")
			}
			add(getenv(name[1:]))
			i += len(name) + 1
		default:
			add(text[i : i+1])
		}
	}
	if end(); quote != 0 {
		return nil, errors.New("no terminating quote in -S string")
	}
	return words, nil
}

// expandSplit puts the words of each -S in its place, where they may be options too.
func expandSplit(r *gnu.Run) error {
	for depth := int64(1); r.Has("S"); depth++ {
		at := slices.IndexFunc(r.List, func(flag command.Flag) bool { return flag.Name == "S" })
		words, err := splitString(r.List[at].Value, r.Getenv)
		if err = cmp.Or(err, r.Budget.Depth(depth), r.Reserve(int64(32*len(words)))); err != nil {
			return err
		}
		more, err := command.ParseFlags(envFlags, append(words, r.Operands...))
		if err != nil {
			return err
		}
		r.List, r.Operands = slices.Replace(r.List, at, at+1, more.List...), more.Operands
	}
	return nil
}

func env(r *gnu.Run) error {
	if err := expandSplit(r); err != nil {
		return err
	}
	args, variables := r.Operands, append([]string{}, r.Env...)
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
