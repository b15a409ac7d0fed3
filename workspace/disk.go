package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"
)

// Disk returns the machine's own filesystem.
func Disk() FS { return disk{root: "/"} }

type disk struct{ root string }

// machine gives package os the methods of an [os.Root], for the view that is
// not confined and so need not pay for opening each folder on the way.
type machine struct{}

func (machine) OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error) {
	return os.OpenFile(name, flag, perm)
}
func (machine) Lstat(name string) (fs.FileInfo, error)       { return os.Lstat(name) }
func (machine) Stat(name string) (fs.FileInfo, error)        { return os.Stat(name) }
func (machine) Readlink(name string) (string, error)         { return os.Readlink(name) }
func (machine) MkdirAll(name string, perm fs.FileMode) error { return os.MkdirAll(name, perm) }
func (machine) Mkdir(name string, perm fs.FileMode) error    { return os.Mkdir(name, perm) }
func (machine) Symlink(target, name string) error            { return os.Symlink(target, name) }
func (machine) Link(from, to string) error                   { return os.Link(from, to) }
func (machine) Chmod(name string, mode fs.FileMode) error    { return os.Chmod(name, mode) }
func (machine) Chtimes(name string, a, m time.Time) error    { return os.Chtimes(name, a, m) }
func (machine) Rename(from, to string) error                 { return os.Rename(from, to) }
func (machine) Remove(name string) error                     { return os.Remove(name) }
func (machine) RemoveAll(name string) error                  { return os.RemoveAll(name) }

type folder interface {
	OpenFile(name string, flag int, perm fs.FileMode) (*os.File, error)
	Lstat(name string) (fs.FileInfo, error)
	Stat(name string) (fs.FileInfo, error)
	Readlink(name string) (string, error)
	MkdirAll(name string, perm fs.FileMode) error
	Mkdir(name string, perm fs.FileMode) error
	Symlink(target, name string) error
	Link(from, to string) error
	Chmod(name string, mode fs.FileMode) error
	Chtimes(name string, accessed, modified time.Time) error
	Rename(from, to string) error
	Remove(name string) error
	RemoveAll(name string) error
}

// local returns name as the view's folder knows it.
func (d disk) local(name string) (string, error) {
	name = path.Clean(name)
	if !path.IsAbs(name) || !Contains(d.root, name) {
		return "", &fs.PathError{Op: "open", Path: name, Err: fs.ErrPermission}
	}
	if d.root == "/" {
		return name, nil
	}
	return "." + strings.TrimPrefix(name, d.root), nil
}

func (d disk) at(name string, do func(f folder, name string) error) error {
	local, err := d.local(name)
	if err != nil {
		return err
	}
	if d.root == "/" {
		return do(machine{}, local)
	}
	root, err := os.OpenRoot(d.root)
	if err != nil {
		return err
	}
	defer root.Close()
	err = do(root, local)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		pathErr.Path = name
	}
	return err
}

// inOwnProc reports whether a path is in the server's own folder under /proc,
// or that of one of its threads. Its environment and memory hold credentials.
func inOwnProc(name string) bool {
	rest, ok := strings.CutPrefix(path.Clean(name), "/proc/")
	if !ok {
		return false
	}
	id, _, _ := strings.Cut(rest, "/")
	_, err := os.Lstat("/proc/self/task/" + id)
	return err == nil
}

func (d disk) OpenFile(name string, flag int, perm fs.FileMode) (File, error) {
	if inOwnProc(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: syscall.EACCES}
	}
	var file *os.File
	err := d.at(name, func(f folder, name string) (err error) {
		file, err = f.OpenFile(name, flag|syscall.O_NONBLOCK|syscall.O_NOCTTY, perm)
		return err
	})
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (d disk) Lstat(name string) (info fs.FileInfo, err error) {
	err = d.at(name, func(f folder, name string) (err error) {
		info, err = f.Lstat(name)
		return err
	})
	return info, err
}

func (d disk) Stat(name string) (info fs.FileInfo, err error) {
	err = d.at(name, func(f folder, name string) (err error) {
		info, err = f.Stat(name)
		return err
	})
	return info, err
}

func (d disk) Readlink(name string) (target string, err error) {
	err = d.at(name, func(f folder, name string) (err error) {
		target, err = f.Readlink(name)
		return err
	})
	return target, err
}

func (d disk) MkdirAll(name string, perm fs.FileMode) error {
	return d.at(name, func(f folder, name string) error { return f.MkdirAll(name, perm) })
}

func (d disk) Mkdir(name string, perm fs.FileMode) error {
	return d.at(name, func(f folder, name string) error { return f.Mkdir(name, perm) })
}

func (d disk) Symlink(target, name string) error {
	return d.at(name, func(f folder, name string) error { return f.Symlink(target, name) })
}

func (d disk) Link(from, to string) error {
	to, err := d.local(to)
	if err != nil {
		return err
	}
	return d.at(from, func(f folder, from string) error { return f.Link(from, to) })
}

func (d disk) Chmod(name string, mode fs.FileMode) error {
	return d.at(name, func(f folder, name string) error { return f.Chmod(name, mode) })
}

func (d disk) Chtimes(name string, accessed, modified time.Time) error {
	return d.at(name, func(f folder, name string) error { return f.Chtimes(name, accessed, modified) })
}

func (d disk) Rename(from, to string) error {
	to, err := d.local(to)
	if err != nil {
		return err
	}
	return d.at(from, func(f folder, from string) error { return f.Rename(from, to) })
}

func (d disk) Remove(name string) error { return d.at(name, folder.Remove) }

func (d disk) RemoveAll(name string) error { return d.at(name, folder.RemoveAll) }

func (d disk) Within(dir string) FS {
	if dir = path.Clean(dir); Contains(d.root, dir) {
		return disk{root: dir}
	}
	return d
}
