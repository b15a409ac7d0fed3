package interp

import (
	"cmp"
	"fmt"
	"io/fs"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
	"github.com/sandhost/sandhost/workspace"
)

func (sh *Shell) unaryTest(op byte, arg string) bool {
	switch op {
	case 'n':
		return arg != ""
	case 'z':
		return arg == ""
	case 'o':
		o, ok := findOption(arg, true)
		return ok && sh.options.has(o.option)
	case 'v':
		return sh.isSet(arg)
	case 'R':
		return sh.find(arg).is(attrNameref)
	case 't':
		fd, ok := parseInt(arg)
		return ok && sh.fds.get(int(fd)).isTerminal()
	case 'h', 'L':
		info, err := sh.view().Lstat(sh.path(arg))
		return arg != "" && err == nil && info.Mode()&fs.ModeSymlink != 0
	}
	info, err := sh.stat(arg)
	if err != nil || arg == "" {
		return false
	}
	bits := [...]fs.FileMode{fs.ModeCharDevice, fs.ModeDir, fs.ModeSetgid, fs.ModeSticky, fs.ModeNamedPipe, 0o400, fs.ModeSetuid, 0o200, 0o100, fs.ModeSocket}
	if i := strings.IndexByte("cdgkpruwxS", op); i >= 0 {
		return info.Mode()&bits[i] != 0
	}
	switch op {
	case 'f':
		return info.Mode().IsRegular()
	case 'b':
		return info.Mode().Type() == fs.ModeDevice
	case 's':
		return info.Size() > 0
	case 'N':
		return info.ModTime().After(workspace.AttributesOf(info).Accessed)
	}
	return true
}

func (sh *Shell) isSet(reference string) bool {
	name, index, ok := splitReference(reference)
	if !ok && !isPositional(reference) {
		return false
	}
	v := sh.fetch(name, sh.indexWord(index))
	if v.every != 0 && v.from != nil && v.from.table != nil {
		_, v.set = v.from.element(v.at)
	}
	return v.set
}

func compared(op string, order int) bool {
	switch op {
	case "=", "==", "-eq":
		return order == 0
	case "!=", "-ne":
		return order != 0
	case "<", "-lt":
		return order < 0
	case ">", "-gt":
		return order > 0
	case "-le":
		return order <= 0
	}
	return order >= 0
}

func isFileComparison(op string) bool { return op == "-nt" || op == "-ot" || op == "-ef" }

func (sh *Shell) compareFiles(op, x, y string) bool {
	if op == "-ot" {
		x, y = y, x
	}
	a, err := sh.stat(x)
	if err != nil {
		return false
	}
	b, err := sh.stat(y)
	if op == "-ef" {
		return err == nil && (workspace.SameFile(a, b) || sh.path(x) == sh.path(y))
	}
	return err != nil || a.ModTime().After(b.ModTime())
}

// tester reads the arguments of test.
type tester struct {
	*Shell
	args []string
	err  error
}

func (sh *Shell) test(args []string) int {
	t := tester{Shell: sh, args: args[1:]}
	if args[0] == "[" {
		if args[len(args)-1] != "]" {
			return sh.failf(2, "[: missing `]'")
		}
		t.args = t.args[:len(t.args)-1]
	}
	result := t.counted(t.args)
	if t.err != nil {
		return sh.failf(2, "%s: %v", args[0], t.err)
	}
	return statusOf(result)
}

func (t *tester) fail(format string, args ...any) bool {
	t.err, t.args = cmp.Or(t.err, fmt.Errorf(format, args...)), nil
	return false
}

// counted goes by the number of arguments, as POSIX says for up to four.
func (t *tester) counted(a []string) bool {
	switch n := len(a); {
	case n < 2:
		return n == 1 && a[0] != ""
	case n == 3 && script.IsBinaryTest(a[1]):
		return t.binary(a[0], a[1], a[2])
	case n == 3 && a[1] == "-a":
		return a[0] != "" && a[2] != ""
	case n == 3 && a[1] == "-o":
		return a[0] != "" || a[2] != ""
	case n <= 4 && a[0] == "!":
		return !t.counted(a[1:])
	case n == 2 && script.IsUnaryTest(a[0]):
		return t.unaryTest(a[0][1], a[1])
	case n == 2:
		return t.fail("%s: unary operator expected", a[0])
	case n <= 4 && a[0] == "(" && a[n-1] == ")":
		return t.counted(a[1 : n-1])
	case n == 3:
		return t.fail("%s: binary operator expected", a[1])
	}
	result := t.either()
	if len(t.args) > 0 {
		t.fail("too many arguments")
	}
	return result
}

func (t *tester) take(word string) bool {
	found := len(t.args) > 0 && t.args[0] == word
	if found {
		t.args = t.args[1:]
	}
	return found
}

func (t *tester) either() (result bool) {
	for more := true; more; more = t.take("-o") {
		all := t.term()
		for t.take("-a") {
			all = t.term() && all
		}
		result = result || all
	}
	return result
}

func (t *tester) term() bool {
	defer t.ascend()
	switch a := t.args; {
	case !t.descend() || len(a) == 0:
		return t.fail("argument expected")
	case t.take("!"):
		return !t.term()
	case t.take("("):
		result := t.either()
		if !t.take(")") {
			return t.fail("`)' expected")
		}
		return result
	case len(a) > 2 && script.IsBinaryTest(a[1]):
		t.args = a[3:]
		return t.binary(a[0], a[1], a[2])
	case len(a) > 1 && script.IsUnaryTest(a[0]):
		t.args = a[2:]
		return t.unaryTest(a[0][1], a[1])
	default:
		t.args = a[1:]
		return a[0] != ""
	}
}

func (t *tester) binary(x, op, y string) bool {
	if op[0] != '-' {
		return compared(op, strings.Compare(x, y))
	} else if isFileComparison(op) {
		return t.compareFiles(op, x, y)
	}
	a, ok := parseInt(x)
	if !ok {
		return t.fail("%s: integer expression expected", x)
	}
	b, ok := parseInt(y)
	if !ok {
		return t.fail("%s: integer expression expected", y)
	}
	return compared(op, cmp.Compare(a, b))
}
