package interp

import (
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/quoting"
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

// flags are the options given to a builtin, each a letter from A to z or a digit.
type flags struct {
	minus, plus uint64
	// values holds a letter and then its value.
	values []string
}

func flagBit(letter byte) uint64 { return 1 << (letter & 63) }

func (f flags) has(letter byte) bool { return f.minus&flagBit(letter) != 0 }

func (f flags) value(letter byte) (value string) {
	for _, v := range f.values {
		if v[0] == letter {
			value = v[1:]
		}
	}
	return value
}

// flags parses options as getopts would. A leading "+" in spec allows +x too.
func (sh *Shell) flags(args []string, spec string) (f flags, rest []string, ok bool) {
	spec, signed := strings.CutPrefix(spec, "+")
	for rest = args[1:]; len(rest) > 0 && len(rest[0]) > 1 && (rest[0][0] == '-' || signed && rest[0][0] == '+'); {
		arg := rest[0]
		if rest = rest[1:]; arg == "--" {
			break
		}
		for i := 1; i < len(arg); i++ {
			at := strings.IndexByte(spec, arg[i])
			if at < 0 || arg[i] == ':' {
				sh.misuse("%s: %c%c: invalid option", args[0], arg[0], arg[i])
				return f, nil, false
			}
			if arg[0] == '+' {
				f.plus |= flagBit(arg[i])
			} else {
				f.minus |= flagBit(arg[i])
			}
			if !strings.HasPrefix(spec[at+1:], ":") {
				continue
			}
			switch {
			case i+1 < len(arg):
				f.values = append(f.values, arg[i:])
			case len(rest) > 0:
				f.values, rest = append(f.values, arg[i:]+rest[0]), rest[1:]
			default:
				sh.misuse("%s: -%c: option requires an argument", args[0], arg[i])
				return f, nil, false
			}
			break
		}
	}
	return f, rest, true
}

// operandsOf drops a builtin's name and a "--".
func operandsOf(args []string) []string {
	if len(args) > 1 && args[1] == "--" {
		return args[2:len(args):len(args)]
	}
	return args[1:len(args):len(args)]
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
