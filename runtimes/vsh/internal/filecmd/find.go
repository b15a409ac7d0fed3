package filecmd

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

func findTool() gnu.Tool {
	return gnu.Tool{
		Name: "find", Usage: "[-H|-L|-P] [PATH]... [EXPRESSION]", Run: find,
		Rewrite: func(args []string) []string { return append([]string{"--"}, args...) },
		About: `Search for files, in the order of their names.

Operators: ( ) ! -not -a -and -o -or ,
Options:   -maxdepth -mindepth -depth -xdev -mount -follow -daystart -regextype
Tests:     -name -iname -path -ipath -wholename -iwholename -lname -ilname -regex -iregex -type -xtype
           -size -empty -perm -readable -writable -executable -links -inum -samefile -true -false
           -mtime -atime -ctime -mmin -amin -cmin -newer -anewer -cnewer -newerXY
           -user -group -uid -gid -nouser -nogroup
Actions:   -print -print0 -printf -fprint -fprint0 -fprintf -ls -delete -prune -quit
           -exec -execdir -ok -okdir`,
	}
}

type finder struct {
	*gnu.Run
	// args is what is left to parse.
	args    []string
	nesting int

	followTop, followAll, depthFirst, oneDevice bool
	minDepth, maxDepth                          int
	regexType                                   string
	now                                         time.Time
	acts, quit                                  bool
	// finishers run at the end, for -exec with "+" and for files to close.
	finishers []func()
	matches   predicate
}

// found is a file that the expression is asked about.
type found struct {
	path, name, start string
	depth             int
	kind              fs.FileMode
	// info is loaded by [finder.stat], since most searches need only names.
	info   fs.FileInfo
	pruned bool
}

type predicate func(*found) bool

func find(r *gnu.Run) (err error) {
	f := &finder{Run: r, args: r.Operands, maxDepth: 1 << 30, regexType: "emacs", now: time.Now().In(zoneOf(r))}
	for len(f.args) > 0 && slices.Contains([]string{"-H", "-L", "-P", "--"}, f.args[0]) {
		f.followTop, f.followAll, f.args = f.args[0] == "-H" || f.args[0] == "-L", f.args[0] == "-L", f.args[1:]
	}
	var starts []string
	for len(f.args) > 0 && f.args[0] != "(" && f.args[0] != "!" && (f.args[0] == "-" || !strings.HasPrefix(f.args[0], "-")) {
		starts, f.args = append(starts, f.args[0]), f.args[1:]
	}
	if starts == nil {
		starts = []string{"."}
	}
	defer func() {
		for _, finish := range f.finishers {
			finish()
		}
	}()
	if f.matches, err = f.parse(); err != nil {
		return err
	}
	for _, start := range starts {
		if file := (&found{path: start, name: gnu.Base(start), start: start}); !f.quit && f.stat(file) != nil {
			f.visit(file, nil)
		}
	}
	return nil
}

func (f *finder) fail(name string, err error) bool {
	return f.Report(gnu.Failed(err, "‘%s’", gnu.Escape(name, "")))
}

// stat returns nil for a file that has gone, which it reports.
func (f *finder) stat(file *found) fs.FileInfo {
	if file.info != nil {
		return file.info
	}
	follow := f.followAll || f.followTop && file.depth == 0
	info, err := statFile(f.Run, file.path, follow)
	if follow && isMissing(err) {
		info, err = statFile(f.Run, file.path, false)
	}
	if f.fail(file.path, err) {
		file.info, file.kind = info, info.Mode().Type()
	}
	return file.info
}

func (f *finder) visit(file *found, above *ancestry) {
	if f.followAll && file.kind&fs.ModeSymlink != 0 || file.kind.IsDir() && (f.followAll || f.oneDevice) {
		if f.stat(file) == nil {
			return
		}
		if above.has(file.info) {
			f.Report(fmt.Errorf("file system loop detected; ‘%s’ leads to a folder above it", file.path))
			return
		}
	}
	if !f.depthFirst && file.depth >= f.minDepth {
		f.matches(file)
	}
	foreign := f.oneDevice && file.kind.IsDir() && above != nil && idOf(file.info).device != idOf(above.info).device
	if file.kind.IsDir() && file.depth < f.maxDepth && !file.pruned && !f.quit && !foreign {
		var here *ancestry
		if f.followAll || f.oneDevice {
			here = &ancestry{file.info, above}
		}
		f.fail(file.path, eachEntry(f.Run, file.path, func(name string, entry fs.DirEntry) {
			if !f.quit {
				f.visit(&found{path: name, name: entry.Name(), start: file.start, depth: file.depth + 1, kind: entry.Type()}, here)
			}
		}))
	}
	if f.depthFirst && file.depth >= f.minDepth && !f.quit && f.Err() == nil {
		f.matches(file)
	}
}

func always(*found) bool { return true }

func (f *finder) parse() (_ predicate, err error) {
	matches := always
	if len(f.args) > 0 {
		matches, err = f.operation(0)
	}
	switch {
	case err != nil || f.acts && len(f.args) == 0:
		return matches, err
	case len(f.args) > 0:
		return nil, fmt.Errorf("invalid expression; you have too many '%s'", f.args[0])
	}
	return func(file *found) bool {
		if matches(file) && !f.quit {
			f.Print(file.path, "\n")
		}
		return true
	}, nil
}

func (f *finder) next(words ...string) bool {
	return len(f.args) > 0 && slices.Contains(words, f.args[0])
}

func (f *finder) accept(words ...string) bool {
	is := f.next(words...)
	if is {
		f.args = f.args[1:]
	}
	return is
}

// The operators, from the loosest.
const (
	levelList = iota
	levelOr
	levelAnd
	levelTerm
)

func (f *finder) operation(level int) (predicate, error) {
	if level == levelTerm {
		return f.term()
	}
	var parts []predicate
	for more := true; more; {
		part, err := f.operation(level + 1)
		if err != nil {
			return nil, err
		}
		switch parts = append(parts, part); level {
		case levelList:
			more = f.accept(",")
		case levelOr:
			more = f.accept("-o", "-or")
		default:
			more = f.accept("-a", "-and") || len(f.args) > 0 && !f.next(",", "-o", "-or", ")")
		}
	}
	if len(parts) == 1 {
		return parts[0], nil
	}
	return func(file *found) (result bool) {
		for _, part := range parts {
			if result = part(file); f.quit || level == levelOr && result || level == levelAnd && !result {
				break
			}
		}
		return result
	}, nil
}

func (f *finder) term() (predicate, error) {
	const maxNesting = 500
	f.nesting++
	defer func() { f.nesting-- }()
	switch {
	case f.nesting > maxNesting:
		return nil, fmt.Errorf("the expression is nested more than %d deep", maxNesting)
	case len(f.args) == 0 || f.next(",", "-o", "-or", "-a", "-and", ")"):
		return nil, fmt.Errorf("invalid expression; an operator lacks what it applies to")
	case f.accept("!", "-not"):
		inner, err := f.term()
		return func(file *found) bool { return !inner(file) }, err
	case f.accept("("):
		inner, err := f.operation(levelList)
		if err == nil && !f.accept(")") {
			err = fmt.Errorf("invalid expression; a ')' is missing")
		}
		return inner, err
	}
	name := f.args[0]
	if f.args = f.args[1:]; !strings.HasPrefix(name, "-") {
		return nil, fmt.Errorf("paths must precede expression: `%s'; quote a pattern so that the shell leaves it alone", name)
	}
	if action, err := f.action(name); action != nil || err != nil {
		f.acts = f.acts || name != "-prune" && name != "-quit"
		return action, err
	}
	if test := f.plainTest(name); test != nil {
		return test, nil
	}
	return f.test(name)
}

func (f *finder) argument(name string) (string, error) {
	if len(f.args) == 0 {
		return "", fmt.Errorf("missing argument to `%s'", name)
	}
	arg := f.args[0]
	f.args = f.args[1:]
	return arg, nil
}
