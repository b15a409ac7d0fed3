package interp

import (
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/quoting"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
)

// builtin runs with its own name as the first argument, and returns its status.
type builtin func(sh *Shell, args []string) int

const builtinNames = `. : [ alias bg bind break builtin caller cd command compgen complete compopt continue declare dirs disown echo
	enable eval exec exit export false fg getopts hash help history jobs kill let local logout mapfile popd printf pushd pwd read
	readarray readonly return set shift shopt source test times trap true type typeset ulimit umask unalias unset wait`

func findBuiltin(name string) builtin {
	switch name {
	case ":", "true":
		return func(*Shell, []string) int { return 0 }
	case "false":
		return func(*Shell, []string) int { return 1 }
	case ".", "source":
		return (*Shell).source
	case "[", "test":
		return (*Shell).test
	case "alias":
		return (*Shell).alias
	case "bg", "fg":
		return (*Shell).resume
	case "bind", "complete", "compopt":
		return (*Shell).noEditor
	case "break", "continue":
		return (*Shell).leaveLoop
	case "builtin":
		return (*Shell).forceBuiltin
	case "caller":
		return (*Shell).caller
	case "cd":
		return (*Shell).cd
	case "command":
		return (*Shell).command
	case "compgen":
		return (*Shell).compgen
	case "declare", "typeset", "local":
		return (*Shell).declare
	case "dirs":
		return (*Shell).dirs
	case "disown":
		return (*Shell).disownJobs
	case "echo":
		return (*Shell).echo
	case "enable":
		return (*Shell).enable
	case "eval":
		return (*Shell).eval
	case "exec":
		return (*Shell).replaceProcess
	case "exit", "logout":
		return (*Shell).exitShell
	case "export", "readonly":
		return (*Shell).mark
	case "getopts":
		return (*Shell).getopts
	case "hash":
		return (*Shell).hash
	case "help":
		return (*Shell).help
	case "history":
		return (*Shell).showHistory
	case "jobs":
		return (*Shell).listJobs
	case "kill":
		return (*Shell).kill
	case "let":
		return (*Shell).let
	case "mapfile", "readarray":
		return (*Shell).mapfile
	case "popd":
		return (*Shell).popd
	case "printf":
		return (*Shell).printf
	case "pushd":
		return (*Shell).pushd
	case "pwd":
		return (*Shell).pwd
	case "read":
		return (*Shell).read
	case "return":
		return (*Shell).returnFrom
	case "set":
		return (*Shell).set
	case "shift":
		return (*Shell).shift
	case "shopt":
		return (*Shell).shopt
	case "times":
		return (*Shell).times
	case "trap":
		return (*Shell).setTrap
	case "type":
		return (*Shell).typeOf
	case "ulimit":
		return (*Shell).ulimit
	case "umask":
		return (*Shell).setUmask
	case "unalias":
		return (*Shell).unalias
	case "unset":
		return (*Shell).unset
	case "wait":
		return (*Shell).waitFor
	}
	return nil
}

func (sh *Shell) builtin(name string) builtin {
	if sh.disabled.m[name] {
		return nil
	}
	return findBuiltin(name)
}

func isSpecialBuiltin(name string) bool {
	return hasWord(". : break continue eval exec exit export readonly return set shift source times trap unset", name)
}

// misuse reports a wrong use of a builtin, which POSIX makes fatal for a special one.
func (sh *Shell) misuse(format string, args ...any) int {
	if sh.errorf(format, args...); sh.special && !sh.interactive {
		sh.leave(exiting, 2)
	}
	return 2
}

func (sh *Shell) echo(args []string) int {
	newline, escapes := true, sh.options.has(optXpgEcho)
	for args = args[1:]; len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' && strings.Trim(args[0][1:], "neE") == ""; args = args[1:] {
		for _, letter := range args[0][1:] {
			if letter == 'n' {
				newline = false
			} else {
				escapes = letter == 'e'
			}
		}
	}
	b, cut := sh.scratch[:0], false
	for i := 0; i < len(args) && !cut; i++ {
		if i > 0 {
			b = append(b, ' ')
		}
		if escapes {
			b, cut = quoting.Decode(b, args[i], quoting.Echo)
		} else {
			b = append(b, args[i]...)
		}
	}
	if newline && !cut {
		b = append(b, '\n')
	}
	sh.output(b)
	return 0
}

func (sh *Shell) enable(args []string) (status int) {
	f, names, ok := sh.flags(args, "anps")
	if !ok {
		return 2
	}
	for name := range strings.FieldsSeq(builtinNames) {
		switch off := sh.disabled.m[name]; {
		case len(names) > 0 || f.has('s') && !isSpecialBuiltin(name) || !f.has('a') && off != f.has('n'):
		case off:
			sh.print("enable -n " + name + "\n")
		default:
			sh.print("enable " + name + "\n")
		}
	}
	for _, name := range names {
		if findBuiltin(name) == nil {
			status = sh.failf(1, "enable: %s: not a shell builtin", name)
		} else {
			sh.disabled.edit(sh)[name] = f.has('n')
		}
	}
	return status
}

func (sh *Shell) help(args []string) (status int) {
	_, topics, ok := sh.flags(args, "dms")
	if !ok {
		return 2
	} else if len(topics) == 0 {
		sh.print("This is Sandhost's virtual shell, which follows bash " + version + ".\n\nBuiltins: " + strings.Join(strings.Fields(builtinNames), " ") +
			"\n\nCommands, which take --help: " + strings.Join(sh.sys.programs(), " ") + "\n")
	}
	for _, topic := range topics {
		if findBuiltin(topic) != nil || slices.Contains(script.Keywords(), topic) {
			sh.print(topic + ": part of the shell; bash's manual describes it\n")
		} else {
			status = sh.failf(1, "help: no help topics match `%s'", topic)
		}
	}
	return status
}

func statusOf(ok bool) int {
	if ok {
		return 0
	}
	return 1
}
