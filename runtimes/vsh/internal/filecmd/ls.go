package filecmd

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

func lsTool() gnu.Tool {
	return gnu.Tool{
		Name: "ls", Usage: "[OPTION]... [FILE]...", About: "List files, or what folders hold.", FailureCode: 2, Run: ls,
		Flags: "a|all A|almost-all B|ignore-backups I|ignore= hide= d|directory R|recursive L|dereference H|dereference-command-line " +
			"l g o n|numeric-uid-gid G|no-group 1 C x m format= w|width= zero i|inode s|size h|human-readable si k|kibibytes block-size= " +
			"F|classify p file-type indicator-style= Q|quote-name b|escape N|literal q|hide-control-chars quoting-style= color=? " +
			"r|reverse t S X v U f sort= group-directories-first c u time= time-style= full-time",
	}
}

type lister struct {
	*gnu.Run
	format, order, clock, marks, quoting string
	// The layouts are for times that are old, and within half a year.
	oldLayout, recentLayout string
	sizes, blocks           sizeStyle
	width                   int
	now                     time.Time
	// needsInfo is false if names and types suffice, which spares a disk many calls.
	needsInfo, printed bool
	status             int
}

// listed is a file to show. Its info is nil unless the lister needs it.
type listed struct {
	name, path string
	kind       fs.FileMode
	info       fs.FileInfo
}

// setting returns what the last of some flags chose. The long option takes one of choices.
func setting(r *gnu.Run, option, choices, otherwise string, short map[string]string) (string, error) {
	for _, flag := range slices.Backward(r.List) {
		if flag.Name == option {
			return gnu.Choose(option, flag.Value, strings.Fields(choices)...)
		} else if value, ok := short[flag.Name]; ok {
			return value, nil
		}
	}
	return otherwise, nil
}

func (l *lister) configure() error {
	r := l.Run
	var errs [8]error
	if style := r.Getenv("QUOTING_STYLE"); style != "" {
		r.List = slices.Insert(r.List, 0, command.Flag{Name: "quoting-style", Value: style})
	}
	l.format, errs[0] = setting(r, "format", "long verbose commas horizontal across vertical single-column", "single-column",
		map[string]string{"l": "long", "g": "long", "o": "long", "n": "long", "full-time": "long", "C": "vertical", "x": "across", "m": "commas"})
	if l.format == "verbose" {
		l.format = "long"
	} else if l.format != "long" && r.Last("1", "C", "x", "m", "format") == "1" {
		l.format = "single-column"
	}
	l.clock, errs[1] = setting(r, "time", "atime access use ctime status birth creation mtime", "mtime", map[string]string{"c": "ctime", "u": "atime"})
	order := "name"
	if l.clock != "mtime" && l.format != "long" {
		order = "time"
	}
	l.order, errs[2] = setting(r, "sort", "none time size extension version", order,
		map[string]string{"t": "time", "S": "size", "X": "extension", "v": "version", "U": "none", "f": "none"})
	l.marks, errs[3] = setting(r, "indicator-style", "none slash file-type classify", "none", map[string]string{"F": "classify", "p": "slash", "file-type": "file-type"})
	l.quoting, errs[4] = setting(r, "quoting-style", "literal shell shell-always shell-escape shell-escape-always c escape", "literal",
		map[string]string{"Q": "c", "b": "escape", "N": "literal"})
	l.sizes, errs[5] = sizeStyleOf(r, 1, nil)
	l.blocks, _ = sizeStyleOf(r, 1024, nil)
	if l.width, _ = strconv.Atoi(r.Getenv("COLUMNS")); l.width <= 0 {
		l.width = 80
	}
	if text, given := r.Value("w"); given {
		n, err := strconv.ParseUint(text, 10, 31)
		if l.width = cmp.Or(int(n), 1<<30); err != nil {
			errs[6] = fmt.Errorf("invalid line width: ‘%s’", text)
		}
	}
	if l.format == "long" {
		errs[7] = l.configureTimes()
	}
	l.needsInfo = l.format == "long" || l.order == "time" || l.order == "size" || l.marks == "classify" || r.Has("i", "s", "L")
	return cmp.Or(errs[:]...)
}

func (l *lister) configureTimes() error {
	l.now = time.Now().In(zoneOf(l.Run))
	style := l.Get("time-style", cmp.Or(l.Getenv("TIME_STYLE"), "locale"))
	if l.Last("full-time", "time-style") == "full-time" {
		style = "full-iso"
	}
	if !strings.HasPrefix(style, "+") {
		name, err := gnu.Choose("time-style", style, "full-iso", "long-iso", "iso", "locale")
		if err != nil {
			return err
		}
		style = map[string]string{"full-iso": "+%F %T.%N %z", "long-iso": "+%F %R", "iso": "+%F \n%m-%d %R", "locale": "+%b %e  %Y\n%b %e %R"}[name]
	}
	old, recent, _ := strings.Cut(style[1:], "\n")
	l.oldLayout, l.recentLayout = old, cmp.Or(recent, old)
	return l.Budget.Fits(32 * int64(len(style))) // what datetime.Format may make of it
}

func ls(r *gnu.Run) error {
	l := &lister{Run: r}
	if err := l.configure(); err != nil {
		return err
	}
	var files, folders []listed
	names := r.OperandsOr(".")
	for _, name := range names {
		info, err := statFile(r, name, r.Has("L", "H"))
		if err != nil {
			l.fail(2, gnu.Cannot("access", name, err))
			continue
		}
		if isLink(info) && !r.Has("d") && l.format != "long" && l.marks != "classify" && isFolder(r, name) {
			if behind, err := statFile(r, name, true); err == nil {
				info = behind
			}
		}
		if file := (listed{name, name, info.Mode().Type(), info}); info.IsDir() && !r.Has("d") {
			folders = append(folders, file)
		} else {
			files = append(files, file)
		}
	}
	l.sort(files)
	l.sort(folders)
	l.show(files, folders)
	l.printed = len(files) > 0
	for _, folder := range folders {
		l.listFolder(folder.path, len(names) > 1 || r.Has("R"), nil)
	}
	return command.Exit(l.status)
}

func (l *lister) fail(status int, err error) {
	l.Report(err)
	l.status = max(l.status, status)
}

func (l *lister) listFolder(dir string, titled bool, above *ancestry) {
	entries, release, err := readFolder(l.Run, dir)
	defer release()
	var info fs.FileInfo
	if err == nil {
		info, err = statFile(l.Run, dir, true)
	}
	switch {
	case err != nil && above == nil:
		l.fail(2, gnu.Cannot("open directory", dir, err))
		return
	case err != nil:
		l.fail(1, gnu.Cannot("open directory", dir, err))
		return
	case above.has(info):
		l.fail(2, fmt.Errorf("%s: not listing already-listed directory", dir))
		return
	}
	if titled && l.printed {
		l.Print("\n")
	}
	if l.printed = true; titled {
		l.Print(l.quote(dir), ":\n")
	}
	files := l.choose(dir, entries)
	l.sort(files)
	if l.format == "long" || l.Has("s") {
		var total int64
		for _, file := range files {
			total += diskUse(file.info)
		}
		l.Print("total ", l.blocks.format(total), l.Terminator("zero"))
	}
	if l.show(files, nil); !l.Has("R") {
		return
	}
	for _, file := range files {
		if file.kind.IsDir() && file.name != "." && file.name != ".." {
			l.listFolder(file.path, true, &ancestry{info, above})
		}
	}
}

func (l *lister) choose(dir string, entries []fs.DirEntry) []listed {
	all, follow, ignored := l.Last("a", "A", "f"), l.Has("L"), l.Values("I")
	if all == "" {
		ignored = append(ignored, l.Values("hide")...)
	}
	if l.Has("B") {
		ignored = append(ignored, "*~", ".*~")
	}
	files := make([]listed, 0, len(entries)+2)
	add := func(name string, kind fs.FileMode) {
		if name[0] == '.' && all == "" || slices.ContainsFunc(ignored, func(pattern string) bool {
			return (name[0] != '.' || strings.HasPrefix(pattern, ".")) && gnu.Match(pattern, name)
		}) {
			return
		}
		file := listed{name: name, path: join(dir, name), kind: kind}
		if l.needsInfo {
			var err error
			if file.info, err = statFile(l.Run, file.path, follow); err != nil {
				l.fail(1, gnu.Cannot("access", file.path, err))
				return
			}
			file.kind = file.info.Mode().Type()
		}
		files = append(files, file)
	}
	if all == "a" || all == "f" {
		add(".", fs.ModeDir)
		add("..", fs.ModeDir)
	}
	for _, entry := range entries {
		if l.Err() == nil {
			add(entry.Name(), entry.Type())
		}
	}
	return files
}

func (l *lister) timeOf(info fs.FileInfo) time.Time {
	switch l.clock {
	case "mtime":
		return info.ModTime()
	case "atime", "access", "use":
		return workspace.AttributesOf(info).Accessed
	}
	return workspace.AttributesOf(info).Changed
}

func (l *lister) sort(files []listed) {
	if l.order == "none" {
		return
	}
	extension := func(name string) string {
		if i := strings.LastIndexByte(name, '.'); i >= 0 {
			return name[i:]
		}
		return ""
	}
	var versions versionOrder
	slices.SortFunc(files, func(a, b listed) (order int) {
		switch l.order {
		case "time":
			order = l.timeOf(b.info).Compare(l.timeOf(a.info))
		case "size":
			order = cmp.Compare(b.info.Size(), a.info.Size())
		case "extension":
			order = strings.Compare(extension(a.name), extension(b.name))
		case "version":
			order = versions.compare(a.name, b.name)
		}
		return cmp.Or(order, strings.Compare(a.name, b.name))
	})
	if l.Has("r") {
		slices.Reverse(files)
	}
	if l.Has("group-directories-first") {
		var folders, others []listed
		for _, file := range files {
			if file.kind.IsDir() || file.kind&fs.ModeSymlink != 0 && isFolder(l.Run, file.path) {
				folders = append(folders, file)
			} else {
				others = append(others, file)
			}
		}
		copy(files, append(folders, others...))
	}
}

// versionOrder compares names as versions. It keeps its buffers from one pair to the next.
type versionOrder struct{ a, b []byte }

func (v *versionOrder) compare(a, b string) int {
	v.a, v.b = gnu.AppendVersion(v.a[:0], []byte(a)), gnu.AppendVersion(v.b[:0], []byte(b))
	return bytes.Compare(v.a, v.b)
}
