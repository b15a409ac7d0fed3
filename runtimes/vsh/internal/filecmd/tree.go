package filecmd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/grep"
)

func treeTool() gnu.Tool {
	return gnu.Tool{
		Name: "tree", Usage: "[OPTION]... [DIRECTORY]...", About: "Draw the files below folders.", Run: tree,
		Flags: "a d f F i L= I= P= gitignore ignore-case prune noreport dirsfirst filesfirst r t v U s h p N n C charset=",
	}
}

type drawer struct {
	*gnu.Run
	depth          int
	folders, files int
	// lines has the branch to an entry and to a last one, and the indent below each.
	lines [4]string
	// ignores is nil without --gitignore.
	ignores *grep.GitIgnores
}

type branch struct {
	listed
	// folder is true for a symlink to one too.
	folder   bool
	note     string
	children []branch
}

func tree(r *gnu.Run) (err error) {
	d := drawer{Run: r, lines: [4]string{"├── ", "└── ", "│\u00a0\u00a0 ", "    "}}
	if d.depth, err = strconv.Atoi(r.Get("L", "9999")); err != nil || d.depth < 1 {
		return errors.New("invalid level, must be greater than 0")
	}
	if r.Has("i") {
		d.lines = [4]string{}
	} else if !strings.HasPrefix(strings.ToLower(r.Get("charset", "utf")), "utf") {
		d.lines = [4]string{"|-- ", "`-- ", "|   ", "    "}
	}
	if r.Has("gitignore") {
		d.ignores = grep.NewGitIgnores(r.Call)
	}
	for _, name := range r.OperandsOr(".") {
		info, statErr := r.FS.Stat(r.Path(name))
		if statErr != nil {
			r.Print(name, "  [error opening dir]\n")
			err = command.Exit(2)
			continue
		}
		top := branch{listed: listed{name: name, path: name, info: info}, folder: info.IsDir()}
		if d.grow(&top, 1); len(top.children) > 0 || !top.folder {
			d.count(top)
		}
		d.draw(top, "")
	}
	if !r.Has("noreport") {
		if r.Print("\n", counted(d.folders, "directory", "directories")); !r.Has("d") {
			r.Print(", ", counted(d.files, "file", "files"))
		}
		r.Print("\n")
	}
	return err
}

func counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}

func (d *drawer) count(b branch) {
	if b.folder {
		d.folders++
	} else {
		d.files++
	}
}

func (d *drawer) matches(option string, b branch) bool {
	name, patterns := b.name, strings.Join(d.Values(option), "|")
	if d.Has("ignore-case") {
		name, patterns = strings.ToLower(name), strings.ToLower(patterns)
	}
	return slices.ContainsFunc(strings.Split(patterns, "|"), func(p string) bool { return gnu.Match(p, name) || b.folder && gnu.Match(p, name+"/") })
}

func (d *drawer) grow(b *branch, depth int) {
	if d.ignores != nil {
		d.Report(d.ignores.Enter(b.path))
		defer d.ignores.Leave()
	}
	err := eachEntry(d.Run, b.path, func(name string, entry fs.DirEntry) {
		info, err := entry.Info()
		if err != nil || entry.Name()[0] == '.' && !d.Has("a") || d.ignores != nil && d.ignores.Ignores(entry) {
			return
		}
		child := branch{listed: listed{name: entry.Name(), path: name, info: info}, folder: info.IsDir() || isLink(info) && isFolder(d.Run, name)}
		if d.matches("I", child) || !child.folder && (d.Has("d") || d.Has("P") && !d.matches("P", child)) || d.Reserve(int64(256+len(name))) != nil {
			return
		}
		if info.IsDir() && depth < d.depth {
			d.grow(&child, depth+1)
		}
		if !child.folder || len(child.children) > 0 || !d.Has("prune") || d.Has("d") {
			b.children = append(b.children, child)
		}
	})
	if err != nil {
		b.note = "  [error opening dir]"
	}
	if order := d.Last("t", "v"); order == "t" {
		slices.SortStableFunc(b.children, func(x, y branch) int { return x.info.ModTime().Compare(y.info.ModTime()) })
	} else if order == "v" {
		slices.SortStableFunc(b.children, func(x, y branch) int { return compareNumbered(x.name, y.name) })
	}
	if d.Has("r") {
		slices.Reverse(b.children)
	}
	if first := d.Last("dirsfirst", "filesfirst"); first != "" {
		rank := map[bool]int{first != "dirsfirst": 1}
		slices.SortStableFunc(b.children, func(x, y branch) int { return cmp.Compare(rank[x.folder], rank[y.folder]) })
	}
}

// compareNumbered goes by bytes, but a longer number is the larger unless one starts with 0. Unlike ls, it knows no extensions.
func compareNumbered(a, b string) int {
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	start := len(strings.TrimRight(a[:same], gnu.Digits))
	a, b = a[start:], b[start:]
	if x, y := gnu.Span(a, gnu.Digits), gnu.Span(b, gnu.Digits); x != y && min(x, y) > 0 && a[0] != '0' && b[0] != '0' {
		return x - y
	}
	return strings.Compare(a, b)
}

func (d *drawer) draw(b branch, indent string) {
	var details []string
	if d.Has("p") {
		details = append(details, modeString(b.info.Mode()))
	}
	if d.Has("h") {
		details = append(details, treeSize(b.info.Size()))
	} else if d.Has("s") {
		details = append(details, fmt.Sprintf("%11d", b.info.Size()))
	}
	if details != nil {
		d.Print("[", strings.Join(details, " "), "]  ")
	}
	name, mode := b.name, b.info.Mode()
	if d.Has("f") {
		name = b.path
	}
	if isLink(b.info) {
		target, _ := d.FS.Readlink(d.Path(b.path)) // if it has gone meanwhile, there is none to show
		name, mode = name+" -> "+target, 0
		if behind, err := d.FS.Stat(d.Path(b.path)); err == nil {
			mode = behind.Mode()
		}
	}
	if !d.Has("N") {
		name = gnu.Escape(name, "")
	}
	if d.Has("F") && !d.Has("d") {
		name += indicator(mode, "classify")
	}
	d.Print(name, b.note, "\n")
	for i, child := range b.children {
		last := (i + 1) / len(b.children)
		d.Print(indent, d.lines[last])
		d.count(child)
		d.draw(child, indent+d.lines[2+last])
	}
}

// treeSize rounds to the nearest, unlike ls.
func treeSize(size int64) string {
	if size < 1024 {
		return fmt.Sprintf("%4d", size)
	}
	value, power := float64(size)/1024, 0
	for ; value >= 1024; power++ {
		value /= 1024
	}
	if value >= 10 {
		return fmt.Sprintf("%3.0f%c", value, "KMGTPE"[power])
	}
	return fmt.Sprintf("%3.1f%c", value, "KMGTPE"[power])
}
