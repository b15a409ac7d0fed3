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

	"github.com/sandhost/sandhost/runtimes/namespace/internal/filecall"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
	"github.com/sandhost/sandhost/workspace"
)

// files implements [workspace.FS]. The kernel resolves each path inside the
// sandbox's root, so no symlink leads out, however it is timed.
type files struct {
	sandbox *Sandbox
	within  string
	// user is who it acts as in a sandbox with several, or nil for root.
	user *pid1.User
}

func (s *Sandbox) allFiles() files { return files{sandbox: s, within: "/"} }

// byDescriptor returns a path of what is open, for the calls that take no descriptor.
func byDescriptor(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// call makes a system call on the sandbox's files. Without an image, the caller must have the sandbox's rights.
func (f files) call(c filecall.Call, files ...int) (filecall.Result, error) {
	if image := f.sandbox.image; image != nil {
		return image.workers.call(f.user, c, files...)
	}
	return c.Do("/proc", files)
}

// do is [files.call] for a call that returns nothing.
func (f files) do(c filecall.Call, files ...int) error {
	_, err := f.call(c, files...)
	return err
}

func (f files) openIn(dir int, name string, flags int, mode uint32, resolve uint64) (int, error) {
	if flags&unix.O_CREAT == 0 {
		mode = 0
	}
	result, err := f.call(filecall.Call{Op: filecall.Open, Name: []byte(name), Flags: flags, Mode: mode, Resolve: resolve}, dir)
	return result.File, err
}

// openForServer opens a file of a sandbox with an image, for the server to read.
func (f files) openForServer(name string) (int, error) {
	fd, err := f.open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err == nil && exposesServer(fd) {
		wire.Close(fd)
		return 0, unix.EACCES
	}
	return fd, err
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
			fd, err = f.openIn(int(root), name, flags, mode, unix.RESOLVE_IN_ROOT)
			return
		}
		var dir int
		if dir, err = f.openIn(int(root), f.within, unix.O_PATH|unix.O_DIRECTORY, 0, unix.RESOLVE_IN_ROOT); err == nil {
			defer wire.Close(dir)
			if fd, err = f.openIn(dir, "."+strings.TrimPrefix(path.Clean(name), f.within), flags, mode, unix.RESOLVE_BENEATH); errors.Is(err, unix.EXDEV) {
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
	var err error
	if f.sandbox.image == nil {
		err = f.sandbox.host.asSandbox(do)
	} else {
		err = do() // the init takes on the rights for each call
	}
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
// Set-id bits are harmless on a folder.
func (f files) bits(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	for flag, bit := range specialBits {
		if mode&flag != 0 && (flag == fs.ModeSticky || mode.IsDir() || f.sandbox.opts.Shared == "") {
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
		if fd, err = f.open(name, flag|unix.O_NONBLOCK|unix.O_NOCTTY, f.bits(perm&^fs.ModeDir)); err == nil && (exposesServer(fd) || f.mayExposeInit(fd)) {
			wire.Close(fd)
			return unix.EACCES
		}
		return err
	}); err != nil {
		return nil, err
	}
	opened := os.NewFile(uintptr(fd), name)
	return &file{readOnly: opened, file: opened, files: f, counted: s.countsTowardsDisk(name), appends: flag&os.O_APPEND != 0}, nil
}

func (s *Sandbox) countsTowardsDisk(name string) bool {
	uncounted := s.opts.Shared != "" && !s.opts.CountShared && workspace.Contains(s.opts.Workspace, name)
	return !uncounted && !workspace.Contains(s.inMemory(), name) && !workspace.Contains("/dev", name)
}

// exposesServer reports whether a file would give the server more than it
// gives the sandbox: one in /proc, or /dev/tty, which would be the server's terminal.
func exposesServer(fd int) bool {
	var info unix.Stat_t
	var on unix.Statfs_t
	if unix.Fstat(fd, &info) != nil || unix.Fstatfs(fd, &on) != nil {
		return true
	}
	kind := info.Mode & unix.S_IFMT
	return on.Type == unix.PROC_SUPER_MAGIC && kind != unix.S_IFDIR || kind == unix.S_IFCHR && info.Rdev == unix.Mkdev(5, 0)
}

// mayExposeInit reports whether a folder lies below /proc in a sandbox with an image. The init makes
// the file calls there, and Linux shows it its own descriptors and mappings, which the sandbox cannot see.
func (f files) mayExposeInit(dir int) bool {
	const procRootInode = 1
	if f.sandbox.image == nil {
		return false
	}
	var info unix.Stat_t
	var on unix.Statfs_t
	return unix.Fstat(dir, &info) != nil || unix.Fstatfs(dir, &on) != nil || on.Type == unix.PROC_SUPER_MAGIC && info.Ino != procRootInode
}

func (f files) stat(op, name string, flags int) (info fs.FileInfo, err error) {
	err = f.as(op, name, func() error {
		fd, err := f.open(name, flags|unix.O_PATH, 0)
		if err != nil {
			return err
		}
		pointer := os.NewFile(uintptr(fd), name)
		defer pointer.Close()
		info, err = f.sandbox.withOwnIDs(pointer.Stat())
		return err
	})
	return info, err
}

func (f files) Lstat(name string) (fs.FileInfo, error) { return f.stat("lstat", name, unix.O_NOFOLLOW) }
func (f files) Stat(name string) (fs.FileInfo, error)  { return f.stat("stat", name, 0) }

func (f files) Readlink(name string) (target string, err error) {
	err = f.in("readlink", name, func(dir int, base string) error {
		if f.mayExposeInit(dir) {
			return unix.EACCES
		}
		result, err := f.call(filecall.Call{Op: filecall.Readlink, Name: []byte(base)}, dir)
		target = string(result.Target)
		return err
	})
	return target, err
}

func (f files) Mkdir(name string, perm fs.FileMode) error {
	defer f.changing()()
	return f.in("mkdir", name, func(dir int, base string) error {
		return f.do(filecall.Call{Op: filecall.Mkdir, Name: []byte(base), Mode: f.bits(perm)}, dir)
	})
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
	return f.in("symlink", name, func(dir int, base string) error {
		return f.do(filecall.Call{Op: filecall.Symlink, Name: []byte(base), To: []byte(target)}, dir)
	})
}

func (f files) Link(from, to string) error {
	return f.between("link", from, to, func(fromDir int, from string, toDir int, to string) error {
		return f.do(filecall.Call{Op: filecall.Link, Name: []byte(from), To: []byte(to)}, fromDir, toDir)
	})
}

func (f files) Rename(from, to string) error {
	same := path.Clean(from) == path.Clean(to)
	return f.between("rename", from, to, func(fromDir int, from string, toDir int, to string) error {
		if isMountPoint(fromDir, from) || isMountPoint(toDir, to) {
			return unix.EBUSY
		}
		dirs := []int{fromDir, toDir}
		if same {
			dirs = dirs[:1]
		}
		call := filecall.Call{Op: filecall.Rename, Name: []byte(from), To: []byte(to)}
		return f.renameOrLift(fromDir, from, toDir, func() error { return f.do(call, dirs...) })
	})
}

func (f files) Chmod(name string, mode fs.FileMode) error {
	return f.at("chmod", name, func(fd int) error {
		var info unix.Stat_t
		if err := unix.Fstat(fd, &info); err != nil {
			return err
		}
		return f.do(filecall.Call{Op: filecall.Chmod, Mode: f.bits(mode&^fs.ModeDir | fileKinds[info.Mode&unix.S_IFMT])}, fd)
	})
}

func (f files) Chtimes(name string, accessed, modified time.Time) error {
	call := filecall.Call{Op: filecall.Chtimes}
	for _, t := range []time.Time{accessed, modified} {
		if t.IsZero() {
			call.Times = append(call.Times, unix.Timespec{Nsec: unix.UTIME_OMIT})
		} else {
			call.Times = append(call.Times, unix.NsecToTimespec(t.UnixNano()))
		}
	}
	return f.at("chtimes", name, func(fd int) error { return f.do(call, fd) })
}

func (f files) Remove(name string) error {
	defer f.changing()()
	return f.removing(name, func(dir int, base string) error {
		return f.do(filecall.Call{Op: filecall.Remove, Name: []byte(base)}, dir)
	})
}

func (f files) RemoveAll(name string) error {
	defer f.changing()()
	err := f.removing(name, func(dir int, base string) error {
		return f.do(filecall.Call{Op: filecall.RemoveAll, Name: []byte(base)}, dir)
	})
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
