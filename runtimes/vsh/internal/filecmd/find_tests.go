package filecmd

import (
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/datetime"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
	"github.com/sandhost/sandhost/workspace"
)

func (f *finder) onInfo(test func(fs.FileInfo) bool) predicate {
	return func(file *found) bool { return f.stat(file) != nil && test(file.info) }
}

// plainTest returns nil unless name is a test or option without an argument.
func (f *finder) plainTest(name string) predicate {
	switch name {
	case "-true", "-noleaf", "-ignore_readdir_race", "-warn", "-nowarn":
	case "-depth", "-d":
		f.depthFirst = true
	case "-xdev", "-mount":
		f.oneDevice = true
	case "-follow":
		f.followAll = true
	case "-daystart":
		f.now = time.Date(f.now.Year(), f.now.Month(), f.now.Day()+1, 0, 0, 0, 0, f.now.Location())
	case "-false", "-nouser", "-nogroup":
		return func(*found) bool { return false }
	case "-readable", "-writable", "-executable":
		bit := map[byte]fs.FileMode{'r': 0o400, 'w': 0o200, 'e': 0o100}[name[1]]
		return func(file *found) bool {
			info, err := statFile(f.Run, file.path, true)
			return err == nil && info.Mode()&bit != 0
		}
	case "-empty":
		return func(file *found) bool {
			if !file.kind.IsDir() {
				return file.kind.IsRegular() && f.stat(file) != nil && file.info.Size() == 0
			}
			entries, release, err := readFolder(f.Run, file.path)
			release()
			return f.fail(file.path, err) && len(entries) == 0
		}
	default:
		return nil
	}
	return always
}

func (f *finder) test(name string) (predicate, error) {
	var build func(name, arg string) (predicate, error)
	switch name {
	case "-maxdepth", "-mindepth", "-regextype":
		build = f.option
	case "-name", "-iname", "-path", "-ipath", "-wholename", "-iwholename", "-lname", "-ilname":
		build = f.wildcardTest
	case "-regex", "-iregex":
		build = f.regexTest
	case "-type", "-xtype":
		build = f.typeTest
	case "-size", "-links", "-inum", "-uid", "-gid":
		build = f.numberTest
	case "-mtime", "-atime", "-ctime", "-mmin", "-amin", "-cmin":
		build = f.ageTest
	case "-perm":
		build = f.modeTest
	case "-newer", "-anewer", "-cnewer", "-samefile":
		build = f.referenceTest
	case "-user", "-group":
		build = func(_, arg string) (predicate, error) { return func(*found) bool { return isUser(arg) }, nil }
	default:
		if xy, ok := strings.CutPrefix(name, "-newer"); !ok || len(xy) != 2 || gnu.Span(xy, "amc") == 0 || gnu.Span(xy, "amct") < 2 {
			return nil, fmt.Errorf("unknown predicate `%s'; see --help", name)
		}
		build = f.referenceTest
	}
	arg, err := f.argument(name)
	if err != nil {
		return nil, err
	}
	return build(name, arg)
}

func badArgument(name, arg string) error {
	return fmt.Errorf("invalid argument `%s' to `%s'", arg, name)
}

func (f *finder) option(name, arg string) (predicate, error) {
	n, err := strconv.ParseUint(arg, 10, 30)
	switch {
	case name == "-regextype" && slices.Contains(strings.Fields("findutils-default emacs awk gnu-awk posix-awk egrep posix-egrep posix-extended ed grep sed posix-basic"), arg):
		f.regexType = arg
	case name == "-regextype" || err != nil:
		return nil, badArgument(name, arg)
	case name == "-maxdepth":
		f.maxDepth = int(n)
	default:
		f.minDepth = int(n)
	}
	return always, nil
}

func (f *finder) wildcardTest(name, pattern string) (predicate, error) {
	what, fold := strings.CutPrefix(name[1:], "i")
	if fold {
		pattern = strings.ToLower(pattern)
	}
	return func(file *found) bool {
		text := file.path
		switch what {
		case "name":
			text = file.name
		case "lname":
			var err error
			if text, err = f.FS.Readlink(f.Path(file.path)); err != nil || file.kind&fs.ModeSymlink == 0 {
				return false
			}
		}
		if fold {
			text = strings.ToLower(text)
		}
		return gnu.Match(pattern, text)
	}, nil
}

func (f *finder) regexTest(name, pattern string) (predicate, error) {
	options := regex.Options{IgnoreCase: name == "-iregex", Line: true, Reserve: f.Reserve}
	switch {
	case f.regexType == "emacs" || f.regexType == "findutils-default":
		pattern = emacsToBasic(pattern)
	case strings.HasSuffix(f.regexType, "awk") || strings.HasSuffix(f.regexType, "egrep") || f.regexType == "posix-extended":
		options.Syntax = regex.Extended
	}
	re, err := regex.Compile(f.Context, pattern, options)
	return func(file *found) bool {
		matched, err := re.Match(file.path)
		return f.Report(err) && matched
	}, err
}

// emacsToBasic escapes + and ?, which are operators there, and unescapes braces, which are not.
func emacsToBasic(pattern string) string {
	var basic strings.Builder
	for pattern != "" {
		size := 1
		switch c := pattern[0]; {
		case c == '[':
			if first := min(len(pattern), 2+min(gnu.Span(pattern[1:], "^"), 1)); strings.Contains(pattern[first:], "]") {
				size = first + strings.IndexByte(pattern[first:], ']') + 1
			}
		case c == '+' || c == '?':
			basic.WriteByte('\\')
		case c == '\\' && gnu.Span(pattern[1:], "+?{}") > 0:
			pattern = pattern[1:]
		case c == '\\':
			size = min(len(pattern), 2)
		}
		basic.WriteString(pattern[:size])
		pattern = pattern[size:]
	}
	return basic.String()
}

func (f *finder) typeTest(name, letters string) (predicate, error) {
	for letter := range strings.SplitSeq(letters, ",") {
		if len(letter) != 1 || gnu.Span(letter, "fdlcbps") == 0 {
			return nil, badArgument(name, letters)
		}
	}
	return func(file *found) bool {
		kind := file.kind
		if name == "-xtype" {
			if info, err := statFile(f.Run, file.path, !f.followAll); err == nil {
				kind = info.Mode()
			}
		}
		return strings.Contains(letters, kindOf(kind).find)
	}, nil
}

// comparison splits "+N", "-N" or "N" into 1, -1 or 0, and N.
func comparison(arg string) (int, string) {
	if gnu.Span(arg, "+-") == 0 {
		return 0, arg
	}
	return map[byte]int{'+': 1, '-': -1}[arg[0]], arg[1:]
}

func (f *finder) numberTest(name, arg string) (predicate, error) {
	sign, digits := comparison(arg)
	unit := int64(512)
	if end := gnu.Span(digits, gnu.Digits); name == "-size" && end < len(digits) {
		digits, unit = digits[:end], map[string]int64{"c": 1, "w": 2, "b": 512, "k": 1 << 10, "M": 1 << 20, "G": 1 << 30}[digits[end:]]
	}
	want, err := strconv.ParseUint(digits, 10, 64)
	if err != nil || unit == 0 {
		return nil, badArgument(name, arg)
	}
	return f.onInfo(func(info fs.FileInfo) bool {
		n := uint64(workspace.UserID)
		switch name {
		case "-size":
			n = uint64(gnu.CeilDiv(info.Size(), unit))
		case "-links":
			n = workspace.AttributesOf(info).Links
		case "-inum":
			n = workspace.AttributesOf(info).Inode
		}
		return sign > 0 && n > want || sign < 0 && n < want || sign == 0 && n == want
	}), nil
}

// timeByLetter returns the time of access ('a'), change ('c') or else modification.
func timeByLetter(info fs.FileInfo, letter byte) time.Time {
	switch letter | 0x20 {
	case 'a':
		return workspace.AttributesOf(info).Accessed
	case 'c':
		return workspace.AttributesOf(info).Changed
	}
	return info.ModTime()
}

func (f *finder) ageTest(name, arg string) (predicate, error) {
	sign, digits := comparison(arg)
	want, err := strconv.ParseFloat(digits, 64)
	if err != nil || math.IsNaN(want) {
		return nil, badArgument(name, arg)
	}
	// Days are rounded down, and minutes up.
	now, unit, low := f.now, 24*time.Hour, want
	if strings.HasSuffix(name, "min") {
		unit, low = time.Minute, want-1
	}
	return f.onInfo(func(info fs.FileInfo) bool {
		age := float64(now.Sub(timeByLetter(info, name[1]))) / float64(unit)
		return sign > 0 && age > low+1 || sign < 0 && age < want || sign == 0 && low <= age && age < low+1
	}), nil
}

func (f *finder) modeTest(name, arg string) (predicate, error) {
	how := arg[:min(gnu.Span(arg, "-/"), 1)]
	want, ok := gnu.ChangeMode(arg[len(how):], 0, false, 0)
	if !ok {
		return nil, badArgument(name, arg)
	}
	return f.onInfo(func(info fs.FileInfo) bool {
		bits := gnu.BitsOf(info.Mode())
		return bits == want || how == "-" && bits&want == want || how == "/" && (bits&want != 0 || want == 0)
	}), nil
}

func (f *finder) referenceTest(name, arg string) (predicate, error) {
	own, other := name[1], byte('m')
	if len(name) == len("-newerXY") {
		own, other = name[6], name[7]
	}
	var since time.Time
	var err error
	if other == 't' {
		since, err = datetime.Parse(arg, f.now)
	} else {
		reference, err := statFile(f.Run, arg, f.followTop || f.followAll)
		if err != nil {
			return nil, gnu.Failed(err, "‘%s’", arg)
		} else if name == "-samefile" {
			return f.onInfo(func(info fs.FileInfo) bool { return workspace.SameFile(info, reference) }), nil
		}
		since = timeByLetter(reference, other)
	}
	return f.onInfo(func(info fs.FileInfo) bool { return timeByLetter(info, own).After(since) }), err
}
