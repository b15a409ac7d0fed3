package workspace

import (
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// LinkTimer is an [FS] that can set the times of a symlink itself.
type LinkTimer interface {
	// Lchtimes is [FS.Chtimes], but does not follow a symlink at the end of name.
	Lchtimes(name string, accessed, modified time.Time) error
}

// Lchtimes calls [LinkTimer.Lchtimes], or fails with ENOTSUP if fsys lacks it.
func Lchtimes(fsys FS, name string, accessed, modified time.Time) error {
	if timer, ok := fsys.(LinkTimer); ok {
		return timer.Lchtimes(name, accessed, modified)
	}
	return &fs.PathError{Op: "chtimes", Path: name, Err: syscall.ENOTSUP}
}

func (t *table) Lchtimes(name string, accessed, modified time.Time) error {
	return t.existing("chtimes", name, followWithSlash, func(r route) error { return Lchtimes(r.fsys, r.inner, accessed, modified) })
}

// Lchtimes implements [LinkTimer].
func (f *Folder) Lchtimes(name string, accessed, modified time.Time) error {
	return Lchtimes(f.FS, name, accessed, modified)
}

// Lchtimes implements [LinkTimer].
func (s *Stack) Lchtimes(name string, accessed, modified time.Time) error {
	return Lchtimes(s.FS, name, accessed, modified)
}

func (s *stack) Lchtimes(name string, accessed, modified time.Time) error {
	return s.Chtimes(name, accessed, modified) // a stack follows no symlink
}

func (r rooted) Lchtimes(name string, accessed, modified time.Time) error {
	return r.at(name, func(root *os.Root, name string) error { return setLinkTimes(root, name, accessed, modified) })
}

func (d disk) Lchtimes(name string, accessed, modified time.Time) error {
	return d.at(name, func(f folder, name string) error { return setLinkTimes(f, name, accessed, modified) })
}

func setLinkTimes(f folder, name string, accessed, modified time.Time) error {
	info, err := f.Lstat(name)
	if err != nil {
		return err
	} else if info.Mode().Type() != fs.ModeSymlink {
		return f.Chtimes(name, accessed, modified)
	}
	if accessed.IsZero() {
		accessed = AttributesOf(info).Accessed
	}
	if modified.IsZero() {
		modified = info.ModTime()
	}
	var times [2]unix.Timespec
	for i, t := range []time.Time{accessed, modified} {
		if times[i], err = unix.TimeToTimespec(t); err != nil {
			return err
		}
	}
	dir, err := f.OpenFile(path.Dir(name), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	return setTimes(int(dir.Fd()), path.Base(name), times[0], times[1])
}
