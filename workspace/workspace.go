// Package workspace is the filesystem of a sandbox: one interface, through
// which the host does all file I/O on a plugin's behalf.
package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"syscall"
	"time"
)

// FS is a tree of files. Paths are absolute and slash-separated, as the
// sandbox's processes see them. Errors match those of package [io/fs].
type FS interface {
	// OpenFile takes the flags of [os.OpenFile]. It never waits on a FIFO.
	OpenFile(name string, flag int, perm fs.FileMode) (File, error)
	Lstat(name string) (fs.FileInfo, error)
	Stat(name string) (fs.FileInfo, error)
	Readlink(name string) (string, error)
	Mkdir(name string, perm fs.FileMode) error
	MkdirAll(name string, perm fs.FileMode) error
	Symlink(target, name string) error
	Link(from, to string) error
	Chmod(name string, mode fs.FileMode) error
	// Chtimes leaves a time that is zero as it was.
	Chtimes(name string, accessed, modified time.Time) error
	Rename(from, to string) error
	Remove(name string) error
	RemoveAll(name string) error
	// Within returns a view with the same paths that reaches nothing outside
	// dir, even if a symlink is swapped in meanwhile.
	Within(dir string) FS
	// Notify has hint called for changes in the folders that are then added.
	Notify(hint func(Hint)) (Notifier, error)
}

// File is an open file or folder.
type File interface {
	io.ReadWriteSeeker
	io.ReaderAt
	io.WriterAt
	io.Closer
	Stat() (fs.FileInfo, error)
	ReadDir(n int) ([]fs.DirEntry, error)
	Chmod(fs.FileMode) error
	Chown(uid, gid int) error
	Truncate(size int64) error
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
	// Merely opening a FIFO or a device has effects, so it is looked at first.
	if info, err := fsys.Stat(name); err == nil && !info.Mode().IsRegular() {
		return nil, nil, notRegular(name, info)
	}
	f, err := fsys.OpenFile(name, flag, perm)
	// A non-blocking open fails with EAGAIN while the file is leased, which it is briefly during an edit.
	for deadline := time.Now().Add(2 * leasePatience); errors.Is(err, syscall.EAGAIN) && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
		f, err = fsys.OpenFile(name, flag, perm)
	}
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = notRegular(name, info)
	}
	if err != nil {
		_ = f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

func notRegular(name string, info fs.FileInfo) error {
	if info.IsDir() {
		return fmt.Errorf("%s %w, %w", name, syscall.EISDIR, ErrNotRegular)
	}
	return fmt.Errorf("%s is a FIFO, socket or device, %w", name, ErrNotRegular)
}
