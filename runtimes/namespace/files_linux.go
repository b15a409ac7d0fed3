package namespace

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
	"github.com/sandhost/sandhost/workspace"
)

// files implements [workspace.FS]. The kernel resolves each path inside the
// sandbox's root, so no symlink leads out, however it is timed.
type files struct {
	sandbox *Sandbox
	within  string
}

func (s *Sandbox) allFiles() files { return files{sandbox: s, within: "/"} }

// byDescriptor returns a path of what is open, for the calls that take no descriptor.
func byDescriptor(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func openIn(dir int, name string, flags int, mode uint32, resolve uint64) (int, error) {
	how := &unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: resolve | unix.RESOLVE_NO_MAGICLINKS}
	if flags&unix.O_CREAT != 0 {
		how.Mode = uint64(mode)
	}
	// Any rename or mount on the machine can make a lookup of ".." ask for another try.
	for range 1000 {
		if fd, err := unix.Openat2(dir, name, how); !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
	return 0, unix.EAGAIN
}

func (f files) open(name string, flags int, mode uint32) (fd int, err error) {
	if !path.IsAbs(name) || !workspace.Contains(f.within, path.Clean(name)) {
		return 0, unix.EACCES
	}
	root, err := f.sandbox.root.SyscallConn()
	if err != nil {
		return 0, errGone
	}
	if root.Control(func(root uintptr) {
		if f.within == "/" {
			fd, err = openIn(int(root), name, flags, mode, unix.RESOLVE_IN_ROOT)
			return
		}
		var dir int
		if dir, err = openIn(int(root), f.within, unix.O_PATH|unix.O_DIRECTORY, 0, unix.RESOLVE_IN_ROOT); err == nil {
			defer wire.Close(dir)
			if fd, err = openIn(dir, "."+strings.TrimPrefix(path.Clean(name), f.within), flags, mode, unix.RESOLVE_BENEATH); errors.Is(err, unix.EXDEV) {
				err = unix.EACCES
			}
		}
	}) != nil {
		return 0, errGone
	}
	return fd, err
}

// as calls do with the sandbox's rights, and names the path in its error.
func (f files) as(op, name string, do func() error) error {
	err := f.sandbox.host.asSandbox(do)
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return nil
}

// at calls do with a path's file, which is only pointed to.
func (f files) at(op, name string, do func(fd int) error) error {
	return f.as(op, name, func() error {
		fd, err := f.open(name, unix.O_PATH, 0)
		if err != nil {
			return err
		}
		defer wire.Close(fd)
		return do(fd)
	})
}

// beside calls do with a path's folder and last name. The caller has the sandbox's rights.
func (f files) beside(name string, do func(dir int, base string) error) error {
	parent, base := path.Split(path.Clean(name))
	if path.Clean(name) == f.within {
		parent, base = f.within, "."
	}
	dir, err := f.open(parent, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer wire.Close(dir)
	return do(dir, base)
}

func (f files) in(op, name string, do func(dir int, base string) error) error {
	return f.as(op, name, func() error { return f.beside(name, do) })
}

// changing waits while the sandbox's files are being copied, and blocks the next copy until done is called.
func (f files) changing() (done func()) {
	f.sandbox.changing.RLock()
	return f.sandbox.changing.RUnlock
}

func (f files) between(op, from, to string, do func(fromDir int, from string, toDir int, to string) error) error {
	defer f.changing()()
	return f.in(op, from, func(fromDir int, from string) error {
		return f.beside(to, func(toDir int, to string) error { return do(fromDir, from, toDir, to) })
	})
}

// bits returns a mode as the kernel has it, without what the sandbox's processes may not set.
func (f files) bits(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	for flag, bit := range map[fs.FileMode]uint32{fs.ModeSetuid: unix.S_ISUID, fs.ModeSetgid: unix.S_ISGID, fs.ModeSticky: unix.S_ISVTX} {
		if mode&flag != 0 && (flag == fs.ModeSticky || f.sandbox.opts.Shared == "") {
			bits |= bit
		}
	}
	return bits
}

func (f files) OpenFile(name string, flag int, perm fs.FileMode) (workspace.File, error) {
	s := f.sandbox
	if err := s.restoreMasks(); err != nil {
		return nil, err
	}
	if flag&(os.O_CREATE|os.O_TRUNC) != 0 {
		defer f.changing()()
	}
	s.viewMu.RLock() // so that no file is opened after a mount is made and before its masks are
	defer s.viewMu.RUnlock()
	var fd int
	if err := f.as("open", name, func() (err error) {
		if fd, err = f.open(name, flag|unix.O_NONBLOCK|unix.O_NOCTTY, f.bits(perm)); err == nil && answersToReader(fd) {
			wire.Close(fd)
			return unix.EACCES
		}
		return err
	}); err != nil {
		return nil, err
	}
	opts := f.sandbox.opts
	free := workspace.Contains("/run", name) || workspace.Contains("/dev", name) || opts.Shared != "" && !opts.CountShared && workspace.Contains(opts.Workspace, name)
	opened := os.NewFile(uintptr(fd), name)
	return &file{readOnly: opened, file: opened, files: f, counted: !free, appends: flag&os.O_APPEND != 0}, nil
}

// answersToReader reports whether a file would give the server more than it
// gives the sandbox: one in /proc, or /dev/tty, which would be the server's terminal.
func answersToReader(fd int) bool {
	var info unix.Stat_t
	var on unix.Statfs_t
	if unix.Fstat(fd, &info) != nil || unix.Fstatfs(fd, &on) != nil {
		return true
	}
	kind := info.Mode & unix.S_IFMT
	return on.Type == unix.PROC_SUPER_MAGIC && kind != unix.S_IFDIR || kind == unix.S_IFCHR && info.Rdev == unix.Mkdev(5, 0)
}

func (f files) stat(op, name string, flags int) (info fs.FileInfo, err error) {
	err = f.as(op, name, func() error {
		fd, err := f.open(name, flags|unix.O_PATH, 0)
		if err != nil {
			return err
		}
		pointer := os.NewFile(uintptr(fd), name)
		defer pointer.Close()
		info, err = pointer.Stat()
		return err
	})
	return info, err
}

func (f files) Lstat(name string) (fs.FileInfo, error) { return f.stat("lstat", name, unix.O_NOFOLLOW) }
func (f files) Stat(name string) (fs.FileInfo, error)  { return f.stat("stat", name, 0) }

func (f files) Readlink(name string) (target string, err error) {
	err = f.in("readlink", name, func(dir int, base string) error {
		target, err = os.Readlink(byDescriptor(dir) + "/" + base)
		return err
	})
	return target, err
}

func (f files) Mkdir(name string, perm fs.FileMode) error {
	defer f.changing()()
	return f.in("mkdir", name, func(dir int, base string) error { return unix.Mkdirat(dir, base, f.bits(perm)) })
}

func (f files) MkdirAll(name string, perm fs.FileMode) error {
	name = path.Clean(name)
	if info, err := f.Stat(name); err == nil && info.IsDir() {
		return nil
	} else if err == nil {
		return &fs.PathError{Op: "mkdir", Path: name, Err: unix.ENOTDIR}
	} else if name == f.within || !path.IsAbs(name) || !workspace.Contains(f.within, name) {
		return err
	}
	if err := f.MkdirAll(path.Dir(name), perm); err != nil {
		return err
	}
	err := f.Mkdir(name, perm)
	if info, _ := f.Lstat(name); info != nil && info.IsDir() {
		return nil
	}
	return err
}

func (f files) Symlink(target, name string) error {
	defer f.changing()()
	return f.in("symlink", name, func(dir int, base string) error { return unix.Symlinkat(target, dir, base) })
}

func (f files) Link(from, to string) error {
	return f.between("link", from, to, func(fromDir int, from string, toDir int, to string) error {
		return unix.Linkat(fromDir, from, toDir, to, 0)
	})
}

func (f files) Rename(from, to string) error {
	same := path.Clean(from) == path.Clean(to)
	return f.between("rename", from, to, func(fromDir int, from string, toDir int, to string) error {
		if same {
			toDir = fromDir // package os tells by the names
		}
		return errors.Unwrap(os.Rename(byDescriptor(fromDir)+"/"+from, byDescriptor(toDir)+"/"+to))
	})
}

func (f files) Chmod(name string, mode fs.FileMode) error {
	return f.at("chmod", name, func(fd int) error {
		var info unix.Stat_t
		if err := unix.Fstat(fd, &info); err != nil {
			return err
		} else if info.Mode&unix.S_IFMT == unix.S_IFDIR {
			return os.Chmod(byDescriptor(fd), mode) // set-id bits are harmless on a folder
		}
		return unix.Chmod(byDescriptor(fd), f.bits(mode))
	})
}

func (f files) Chtimes(name string, accessed, modified time.Time) error {
	return f.at("chtimes", name, func(fd int) error { return os.Chtimes(byDescriptor(fd), accessed, modified) })
}

func (f files) Remove(name string) error {
	defer f.changing()()
	return f.in("remove", name, func(dir int, base string) error { return os.Remove(byDescriptor(dir) + "/" + base) })
}

func (f files) RemoveAll(name string) error {
	defer f.changing()()
	err := f.in("remove", name, func(dir int, base string) error { return os.RemoveAll(byDescriptor(dir) + "/" + base) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (f files) Within(dir string) workspace.FS {
	if dir = path.Clean(dir); workspace.Contains(f.within, dir) {
		f.within = dir
	}
	return f
}
