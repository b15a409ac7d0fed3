package filecmd

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

func isLink(info fs.FileInfo) bool { return info.Mode()&fs.ModeSymlink != 0 }

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func isFolder(r *gnu.Run, name string) bool {
	info, err := r.FS.Stat(r.Path(name))
	return err == nil && info.IsDir()
}

func statFile(r *gnu.Run, name string, follow bool) (fs.FileInfo, error) {
	if follow {
		return r.FS.Stat(r.Path(name))
	}
	return r.FS.Lstat(r.Path(name))
}

// join keeps the folder as it was written.
func join(dir, name string) string {
	if strings.HasSuffix(dir, "/") {
		return dir + name
	}
	return dir + "/" + name
}

// readFolder lists a folder, and counts that as memory until release is called.
// Walks recurse, which the limit on a path's length bounds.
func readFolder(r *gnu.Run, name string) (entries []fs.DirEntry, release func(), err error) {
	const entryCost = 200
	if err := r.Err(); err != nil {
		return nil, func() {}, err
	}
	entries, err = workspace.ReadDir(r.FS, r.Path(name))
	cost := int64(len(entries)) * entryCost
	if err == nil {
		err = r.Reserve(cost)
	}
	if err != nil {
		return nil, func() {}, err
	}
	return entries, func() { r.Release(cost) }, nil
}

// eachEntry calls visit with the path of each entry of a folder.
func eachEntry(r *gnu.Run, dir string, visit func(name string, entry fs.DirEntry)) error {
	entries, release, err := readFolder(r, dir)
	defer release()
	for _, entry := range entries {
		if err := r.Err(); err != nil {
			return err
		}
		visit(join(dir, entry.Name()), entry)
	}
	return err
}

type fileID struct{ device, inode uint64 }

func idOf(info fs.FileInfo) fileID {
	a := workspace.AttributesOf(info)
	return fileID{a.Device, a.Inode}
}

// ancestry holds the folders that a walk is in, which a symlink may lead back to.
type ancestry struct {
	info  fs.FileInfo
	above *ancestry
}

func (a *ancestry) has(info fs.FileInfo) bool {
	for ; a != nil; a = a.above {
		if workspace.SameFile(a.info, info) {
			return true
		}
	}
	return false
}

// matchesTail reports whether a pattern matches the whole name, or what follows one of its slashes.
func matchesTail(patterns []string, name string) bool {
	for more := len(patterns) > 0; more; _, name, more = strings.Cut(name, "/") {
		if slices.ContainsFunc(patterns, func(pattern string) bool { return gnu.Match(pattern, name) }) {
			return true
		}
	}
	return false
}
