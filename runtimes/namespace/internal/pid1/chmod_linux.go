package pid1

import (
	"bytes"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// A set-id bit is a danger on a program, and ordinary on a folder: chmod and
// cp -a keep the one that a folder has inherited. A seccomp filter cannot tell the
// two apart, so it hands such a call to the init, which makes it if it is for a folder.

// notification is struct seccomp_notif.
type notification struct {
	id         uint64
	thread     uint32
	_          uint32
	call       uint32
	_          uint32
	_          uint64
	parameters [6]uint64
}

// response is struct seccomp_notif_resp.
type response struct {
	id    uint64
	_     int64
	errno int32
	_     uint32
}

// startFolderModes starts a thread that has the sandbox's rights, but may set
// set-id bits. It serves the seccomp listener that it is sent, if any.
func startFolderModes(listener <-chan int) error {
	proc, err := openPath(unix.AT_FDCWD, "/proc", unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	confined := make(chan error)
	go func() {
		runtime.LockOSThread()
		_, err := confine(filterRules{}, 0)
		confined <- err
		if fd, ok := <-listener; ok {
			serveFolderModes(fd, proc)
		}
	}()
	return <-confined
}

// serveFolderModes answers calls until the listener fails. They then fail with ENOSYS.
func serveFolderModes(listener, proc int) {
	defer wire.Close(listener)
	for {
		var n notification
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&n)))
		if errno == unix.EINTR || errno == unix.ENOENT {
			continue
		} else if errno != 0 {
			return
		}
		r := response{id: n.id}
		if errno, failed := errors.AsType[unix.Errno](n.chmodFolder(proc)); failed {
			r.errno = -int32(errno)
		}
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&r))) // the caller may have gone
	}
}

// chmodFolder performs the caller's chmod if its target is a folder. It checks and
// changes one descriptor, so the caller cannot swap in a file between the two.
func (n *notification) chmodFolder(proc int) (err error) {
	p := n.parameters
	dir, name, mode, flags := int32(p[0]), "", p[2], uint64(0)
	switch n.call {
	case unix.SYS_FCHMOD:
		mode = p[1]
	case unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2:
		if name, err = n.readPath(proc, p[1]); n.call == unix.SYS_FCHMODAT2 && p[3]&unix.AT_SYMLINK_NOFOLLOW != 0 {
			flags = unix.O_NOFOLLOW
		}
	default:
		dir, mode = unix.AT_FDCWD, p[1]
		name, err = n.readPath(proc, p[0])
	}
	if err != nil {
		return unix.EPERM
	} else if name == "" && n.call != unix.SYS_FCHMOD && (n.call != unix.SYS_FCHMODAT2 || p[3]&unix.AT_EMPTY_PATH == 0) {
		return unix.ENOENT
	}
	file, err := n.open(proc, dir, name, flags)
	if err != nil {
		return err
	}
	defer wire.Close(file)
	var info unix.Stat_t
	if unix.Fstat(file, &info) != nil || info.Mode&unix.S_IFMT != unix.S_IFDIR {
		return unix.EPERM
	}
	return unix.Fchmodat(proc, "self/fd/"+strconv.Itoa(file), uint32(mode), 0)
}

func (n *notification) procFile(name string) string { return strconv.Itoa(int(n.thread)) + "/" + name }

// open finds a path as the caller would. An empty name stands for dir itself.
func (n *notification) open(proc int, dir int32, name string, flags uint64) (int, error) {
	start := "fd/" + strconv.Itoa(int(dir))
	if rest, ok := strings.CutPrefix(name, "/proc/self/fd/"); ok { // the C library implements lchmod with such a path
		fd, below, _ := strings.Cut(rest, "/")
		start, name = "fd/"+fd, below
	} else if dir == unix.AT_FDCWD || strings.HasPrefix(name, "/") {
		start = "cwd"
	}
	from, err := unix.Openat(proc, n.procFile(start), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil || name == "" {
		return from, err
	}
	defer wire.Close(from)
	return openPath(from, name, flags, 0)
}

func (n *notification) readPath(proc int, address uint64) (string, error) {
	memory, err := unix.Openat(proc, n.procFile("mem"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer wire.Close(memory)
	buf := make([]byte, unix.PathMax)
	size, err := unix.Pread(memory, buf, int64(address))
	if err != nil {
		return "", err
	}
	name, _, ended := bytes.Cut(buf[:size], []byte{0})
	if !ended {
		return "", unix.ENAMETOOLONG
	}
	return string(name), nil
}
