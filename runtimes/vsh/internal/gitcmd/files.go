package gitcmd

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/workspace"
)

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG)
}

// lstat returns nil for a file that does not exist.
func (g *git) lstat(name string) fs.FileInfo {
	info, err := g.FS.Lstat(name)
	if isAbsent(err) {
		return nil
	}
	return must(info, err)
}

// readFile returns a file's content. It returns nil for a folder, or a file that does not exist.
func (g *git) readFile(name string) []byte {
	f, info, err := workspace.OpenRegular(g.FS, name, os.O_RDONLY, 0)
	if isAbsent(err) || errors.Is(err, workspace.ErrNotRegular) {
		return nil
	}
	check(err)
	defer f.Close()
	g.reserveInScope(int(info.Size()))
	data := make([]byte, info.Size())
	must(io.ReadFull(f, data))
	return data
}

// readDir returns a folder's entries, in the order of their names.
func (g *git) readDir(name string) (entries []fs.DirEntry) {
	f, err := g.FS.OpenFile(name, os.O_RDONLY, 0)
	if isAbsent(err) {
		return nil
	}
	check(err)
	defer f.Close()
	entries = must(f.ReadDir(-1))
	g.reserveInScope(entryBytes * len(entries))
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

func (g *git) makeDir(name string) { check(g.FS.MkdirAll(name, 0o777&^g.Umask)) }

// replace writes a file whole or not at all.
func (g *git) replace(name string, mode fs.FileMode, write func(io.Writer)) {
	g.makeDir(path.Dir(name))
	draft := path.Join(path.Dir(name), "tmp_obj_"+rand.Text()+".lock") // git passes over such a name, among objects and refs
	f := must(g.FS.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode&^g.Umask))
	defer func() { _, _ = f.Close(), g.FS.Remove(draft) }() // after a failure
	write(f)
	check(f.Close())
	check(g.FS.Rename(draft, name))
}

func (g *git) writeFile(name, text string) {
	g.replace(name, 0o666, func(w io.Writer) { must(io.WriteString(w, text)) })
}

func (g *git) appendFile(name, text string) {
	g.makeDir(path.Dir(name))
	f := must(g.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND))
	_, err := io.WriteString(f, text)
	check(cmp.Or(err, f.Close()))
}

// lock takes git's lock of a file, until the command ends or unlock is called.
func (g *git) lock(name string) (unlock func()) {
	name += ".lock"
	f, err := g.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if errors.Is(err, fs.ErrExist) {
		fatalf("Unable to create '%s': File exists.\n\nAnother git process seems to be running in this repository. If none is, remove the file.", name)
	}
	check(err)
	locked := true
	unlock = func() {
		if locked {
			locked, _ = false, g.FS.Remove(name) // the next git says if it is still there
		}
	}
	g.cleanups = append(g.cleanups, unlock)
	check(f.Close())
	return unlock
}

// removeAndPrune removes a file, and the folders below top that this leaves empty.
func (g *git) removeAndPrune(top, name string) {
	if err := g.FS.Remove(path.Join(top, name)); !isAbsent(err) {
		check(err)
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if full := path.Join(top, dir); full == g.Dir || g.FS.Remove(full) != nil {
			return
		}
	}
}

// text is a file as an editor may have saved it, without the byte order mark and carriage returns.
func text(data []byte) string {
	return strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")
}
