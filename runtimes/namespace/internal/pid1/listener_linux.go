package pid1

import (
	"errors"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// listener is a seccomp listener, from which the init reads the calls that the filter hands to it.
type listener int

// response is struct seccomp_notif_resp.
type response struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

func (l listener) ioctl(request uintptr, argument unsafe.Pointer) unix.Errno {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), request, uintptr(argument))
	return errno
}

func (l listener) answer(r response) {
	_ = l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r)) // the caller may have gone
}

// isWaiting reports whether the thread that made a call still waits for the answer.
func (l listener) isWaiting(id uint64) bool {
	for {
		if errno := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&id)); errno != unix.EINTR {
			return errno == 0
		}
	}
}

// confineWithListener is [confine] for a filter that asks the init.
func confineWithListener(rules filterRules) (listener, error) {
	return withListener(func(flags uintptr) (int, error) { return confine(rules, flags) })
}

// withListener has install install a filter with the flags for a listener.
func withListener(install func(flags uintptr) (int, error)) (listener, error) {
	// With this flag of Linux 5.19, only a fatal signal ends a call that the init has begun to serve.
	fd, err := install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errors.Is(err, unix.EINVAL) {
		fd, err = install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	}
	if err == nil { // from Linux 6.6 on, the caller and the init can then take turns on one processor
		_ = unix.IoctlSetInt(fd, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	}
	return listener(fd), err
}

// callServer serves the sandbox's chmod, chown and rename calls on a thread of its own.
type callServer struct {
	proc     int
	listener listener
	// thread is nil without an image. The thread then has the one user's rights for good.
	thread *actor
	// ownMounts and ownDevices tell an image's own files from the host's. They are empty without an image.
	ownMounts  *mountSet
	ownDevices [][2]uint32
	// lifter is nil without an overlay.
	lifter *lifter
}

// startCallServer starts the thread. It serves the listener that it is sent, if any.
func startCallServer(image *ImageSetup, own *mountSet, lifter *lifter, listeners <-chan listener) (err error) {
	s := &callServer{lifter: lifter, ownMounts: &mountSet{}}
	if s.proc, err = openPath(unix.AT_FDCWD, "/proc", unix.O_DIRECTORY, 0); err != nil {
		return err
	}
	if image != nil {
		s.thread, s.ownMounts, s.ownDevices = &actor{oneID: !image.ManyIDs}, own, systemDevices()
	}
	confined := make(chan error)
	go func() {
		runtime.LockOSThread()
		var err error
		if image == nil {
			_, err = confine(filterRules{}, 0)
		}
		confined <- err
		if l, ok := <-listeners; ok {
			s.listener = l
			s.serve()
		}
	}()
	return <-confined
}

// serve answers calls until the listener fails. They then fail with ENOSYS.
func (s *callServer) serve() {
	defer wire.Close(int(s.listener))
	for {
		var n notification
		switch errno := s.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)); {
		case errno == unix.EINTR || errno == unix.ENOENT:
		case errno != 0:
			return
		case slices.Contains(RenameCalls, n.call):
			s.handleRename(&n)
		case s.lifter != nil && s.lifter.inCell:
			s.handleRuntimeChown(&n)
		default:
			s.handleChange(&n)
		}
	}
}
