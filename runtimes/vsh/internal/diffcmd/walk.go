package diffcmd

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

// walker pairs up the files of two trees.
type walker struct {
	*differ
	// parents are the real paths of the folders that are being compared, which a symlink may lead back to.
	parents  [][2]string
	troubled bool
}

func (w *walker) trouble(name string, err error) error {
	if failure := cmp.Or(w.Err(), w.out.Flush()); failure != nil {
		return failure
	}
	w.Failf("%s: %s", name, command.Reason(err))
	w.troubled = true
	return nil
}

func (w *walker) stat(name string) (*operand, error) {
	o := &operand{name: name}
	var err error
	if name != "-" && w.flags.Has("no-dereference") {
		o.info, err = w.FS.Lstat(w.Path(name))
	} else if name != "-" {
		o.info, err = w.FS.Stat(w.Path(name))
	}
	o.absent = errors.Is(err, fs.ErrNotExist) && w.flags.Has("N")
	return o, err
}

func (w *walker) compare(names [2]string) error {
	var files [2]*operand
	var errs [2]error
	for side, name := range names {
		files[side], errs[side] = w.stat(name)
	}
	for side, f := range files {
		if other := files[1-side]; w.parents == nil && f.isDir() && other.info != nil && !other.isDir() {
			files[side], errs[side] = w.stat(within(f.name, path.Base(other.name)))
			break
		}
	}
	failed := false
	for side, f := range files {
		if labels := w.flags.Values("L"); side < len(labels) {
			f.label = labels[side]
		}
		if errs[side] != nil && (!f.absent || files[1-side].absent) {
			if err := w.trouble(f.name, errs[side]); err != nil {
				return err
			}
			failed = true
		}
	}
	old, now := files[0], files[1]
	switch {
	case failed:
	case (old.isDir() || old.absent) && (now.isDir() || now.absent):
		if w.parents == nil || w.flags.Has("r") {
			return w.compareFolders(files)
		}
		w.out.printf("Common subdirectories: %s and %s\n", old.name, now.name)
	case old.info != nil && now.info != nil && (old.isDir() || now.isDir() || isLink(old) != isLink(now)):
		w.out.printf("File %s is a %s while file %s is a %s\n", old.name, kindOf(old.info), now.name, kindOf(now.info))
		w.differs = true
	case isLink(old) && isLink(now):
		from, _ := w.FS.Readlink(w.Path(old.name))
		if to, _ := w.FS.Readlink(w.Path(now.name)); from != to {
			w.out.printf("Symbolic links %s and %s differ\n", old.name, now.name)
			w.differs = true
		}
	default:
		return w.compareFiles(files)
	}
	return w.Err()
}

func isLink(o *operand) bool { return o.info != nil && o.info.Mode()&fs.ModeSymlink != 0 }

func kindOf(info fs.FileInfo) string {
	switch {
	case info.IsDir():
		return "directory"
	case info.Mode()&fs.ModeSymlink != 0:
		return "symbolic link"
	case info.Size() == 0:
		return "regular empty file"
	}
	return "regular file"
}

func within(dir, name string) string { return strings.TrimRight(dir, "/") + "/" + name }

func (w *walker) compareFolders(dirs [2]*operand) error {
	var resolved [2]string
	sides := map[string]int{}
	for side, dir := range dirs {
		if dir.absent {
			continue
		}
		entries, err := workspace.ReadDir(w.FS, w.Path(dir.name))
		if err == nil {
			resolved[side], err = workspace.Resolve(w.FS, w.Path(dir.name))
		}
		if err != nil {
			return w.trouble(dir.name, err)
		}
		for _, entry := range entries {
			sides[entry.Name()] |= 1 << side
		}
	}
	if slices.Contains(w.parents, resolved) {
		return w.trouble(dirs[0].name, errors.New("recursive directory loop"))
	}
	parents := w.parents
	w.parents = append(w.parents, resolved)
	defer func() { w.parents = parents }()
	for _, name := range slices.Sorted(maps.Keys(sides)) {
		if slices.ContainsFunc(w.excluded, func(glob string) bool { return gnu.Match(glob, name) }) {
			continue
		}
		if sides[name] != 3 && !w.flags.Has("N") {
			w.out.printf("Only in %s: %s\n", dirs[sides[name]-1].name, name)
			w.differs = true
		} else if err := w.compare([2]string{within(dirs[0].name, name), within(dirs[1].name, name)}); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) compareFiles(files [2]*operand) error {
	binary := false
	for side, f := range files {
		if f.absent {
			continue
		} else if side == 1 && f.name == files[0].name {
			f.text, f.lines = files[0].text, files[0].lines
			continue
		}
		r, err := w.Open(f.name)
		if err != nil {
			return w.trouble(f.name, err)
		}
		var release func()
		f.text, f.lines, release, err = readLines(w.Call, r)
		if _ = r.Close(); err != nil {
			return w.trouble(f.name, err)
		}
		defer release()
		if bytes.IndexByte(f.text[:min(len(f.text), 4096)], 0) >= 0 && !w.flags.Has("a") {
			binary = true
		} else if w.flags.Has("strip-trailing-cr") {
			f.text = bytes.ReplaceAll(f.text, []byte("\r\n"), []byte("\n"))
			f.lines = slices.AppendSeq(f.lines[:0], bytes.Lines(f.text))
		}
	}
	differs, brief := !bytes.Equal(files[0].text, files[1].text), w.flags.Has("q")
	var changes []change
	if differs && !binary && (!brief || w.flags.Has("i", "w", "b", "Z", "E", "B", "I")) {
		var err error
		if changes, err = w.changes(files); err != nil {
			return err
		}
		differs = slices.ContainsFunc(changes, func(c change) bool { return !c.trivial })
	}
	old, now := cmp.Or(files[0].label, files[0].name), cmp.Or(files[1].label, files[1].name)
	switch w.differs = w.differs || differs; {
	case differs && brief:
		w.out.printf("Files %s and %s differ\n", old, now)
	case differs && binary:
		w.out.printf("Binary files %s and %s differ\n", old, now)
	case !brief && !binary && (differs || w.style == 'f' || w.style == 'y' && !w.flags.Has("suppress-common-lines")):
		if w.parents != nil {
			w.out.printf("diff%s %s %s\n", w.switches, quoteName(old), quoteName(now))
		}
		if err := w.print(files, changes); err != nil {
			return err
		}
	}
	if !differs && w.flags.Has("s") {
		w.out.printf("Files %s and %s are identical\n", old, now)
	}
	return w.out.Flush()
}
