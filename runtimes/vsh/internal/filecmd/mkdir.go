package filecmd

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

func mkdirTool() gnu.Tool {
	return gnu.Tool{Name: "mkdir", Usage: "[OPTION]... DIRECTORY...", About: "Make folders.", Flags: "m|mode= p|parents v|verbose", MinOperands: 1, Run: mkdir}
}

func mkdir(r *gnu.Run) error {
	const announcement = "mkdir: created directory %s\n"
	bits, ok := gnu.ChangeMode(r.Get("m", "777"), 0o777, true, r.Umask)
	if !ok {
		return fmt.Errorf("invalid mode ‘%s’", r.Get("m", ""))
	}
	return r.Each(r.Operands, func(name string) (err error) {
		made := true
		if r.Has("p") {
			made, err = makeFolders(r, name, 0o777&^r.Umask, announcement)
		} else {
			err = makeFolder(r, name, 0o777&^r.Umask, announcement)
		}
		if err == nil && made && r.Has("m") {
			err = r.FS.Chmod(r.Path(name), bits.Mode())
		}
		return err
	})
}

func makeFolder(r *gnu.Run, name string, perm fs.FileMode, announcement string) error {
	err := r.FS.Mkdir(r.Path(name), perm)
	if err == nil && r.Has("v") {
		r.Printf(announcement, gnu.Quote(name))
	}
	return gnu.Failed(err, "cannot create directory ‘%s’", gnu.Escape(name, ""))
}

// makeFolders is mkdir -p. It returns whether the last folder is new.
func makeFolders(r *gnu.Run, name string, perm fs.FileMode, announcement string) (bool, error) {
	for end := 1; end < len(strings.TrimRight(name, "/")); end++ {
		if dir := name[:end]; name[end] == '/' && !isFolder(r, dir) {
			err := makeFolder(r, dir, perm|0o300, announcement)
			if errors.Is(err, fs.ErrExist) && !isFolder(r, dir) {
				return false, gnu.Failed(syscall.ENOTDIR, "cannot create directory ‘%s’", dir)
			} else if err != nil && !errors.Is(err, fs.ErrExist) {
				return false, err
			}
		}
	}
	err := makeFolder(r, name, perm, announcement)
	if err != nil && isFolder(r, name) {
		return false, nil
	}
	return true, err
}
