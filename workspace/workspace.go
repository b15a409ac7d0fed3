// Package workspace is the filesystem of a sandbox: one interface, through
// which the host does all file I/O on a plugin's behalf.
package workspace

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

// FS is a tree of files. Paths are absolute and slash-separated, as the
// sandbox's processes see them. Errors match those of package [io/fs].
type FS interface {
	// OpenFile takes the flags of [os.OpenFile]. It never waits on a FIFO.
	OpenFile(name string, flag int, perm fs.FileMode) (File, error)
	Lstat(name string) (fs.FileInfo, error)
	Readlink(name string) (string, error)
	MkdirAll(name string, perm fs.FileMode) error
	Rename(from, to string) error
	Remove(name string) error
	RemoveAll(name string) error
	// Within returns a view with the same paths that reaches nothing outside
	// dir, even if a symlink is swapped in meanwhile.
	Within(dir string) FS
}

// File is an open file or folder.
type File interface {
	io.ReaderAt
	io.WriteCloser
	Stat() (fs.FileInfo, error)
	ReadDir(n int) ([]fs.DirEntry, error)
	Chmod(fs.FileMode) error
}

// ErrNotRegular is returned for reading or writing a folder, FIFO or device.
var ErrNotRegular = errors.New("not a regular file")

// maxSymlinks is Linux's limit on the links in one path.
const maxSymlinks = 40

// Contains reports whether name is dir or below it. Both must be clean.
func Contains(dir, name string) bool {
	return dir == "/" || name == dir || strings.HasPrefix(name, dir) && name[len(dir)] == '/'
}

// Resolve returns name without symlinks, "." or "..". The part of it that does
// not exist yet is kept as it is.
func Resolve(fsys FS, name string) (string, error) {
	resolved, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		if next == resolved {
			continue
		}
		info, err := fsys.Lstat(next)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		if err != nil || info.Mode()&fs.ModeSymlink == 0 {
			resolved = next
			continue
		}
		if links++; links > maxSymlinks {
			return "", &fs.PathError{Op: "resolve", Path: name, Err: syscall.ELOOP}
		}
		target, err := fsys.Readlink(next)
		if err != nil {
			return "", err
		}
		if path.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return resolved, nil
}

// OpenRegular opens name, and fails with [ErrNotRegular] unless it is a regular file.
func OpenRegular(fsys FS, name string, flag int, perm fs.FileMode) (File, fs.FileInfo, error) {
	f, err := fsys.OpenFile(name, flag, perm)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s: %w", name, ErrNotRegular)
	}
	if err != nil {
		_ = f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

// Replace gives the resolved path name the content of r, or on any failure
// leaves it as it was. A new file gets perm, and an old one keeps its mode.
func Replace(fsys FS, name string, r io.Reader, perm fs.FileMode) error {
	old, err := fsys.Lstat(name)
	existed := err == nil
	if existed && !old.Mode().IsRegular() {
		return fmt.Errorf("%s: %w", name, ErrNotRegular)
	}
	temp := path.Join(path.Dir(name), ".sandhost-"+rand.Text()[:12])
	f, err := fsys.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	if existed {
		err = f.Chmod(old.Mode())
	}
	if err == nil {
		_, err = io.Copy(f, r)
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = fsys.Rename(temp, name)
	}
	if err != nil {
		_ = fsys.Remove(temp) // the first error is the one to report
	}
	return err
}
