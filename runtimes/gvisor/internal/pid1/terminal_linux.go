package pid1

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
)

// gVisor tells a terminal's foreground job only to a process in the terminal's session, and no
// process can join one. So each terminal has a helper: a copy of the init that is forked from the
// leader before its exec, and answers that one question. Package syscall cannot fork in between.

// helperPatience bounds the wait for a helper, which the sandbox's root can stop.
const helperPatience = 5 * time.Second

// terminalHelper is the init's end of a socket to such a process, which ends when the socket is closed.
type terminalHelper struct {
	pid int

	mu     sync.Mutex
	socket *os.File
	// unanswered counts the questions whose answers have not been read.
	unanswered int
}

// foreground returns the terminal's foreground process group, or 0.
func (w *terminalHelper) foreground() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.socket.SetDeadline(time.Now().Add(helperPatience)) // the write fails too
	if _, err := w.socket.Write([]byte{0}); err != nil {
		return 0
	}
	var answer [4]byte
	for w.unanswered++; w.unanswered > 0; w.unanswered-- {
		if _, err := io.ReadFull(w.socket, answer[:]); err != nil {
			return 0
		}
	}
	return int(int32(binary.NativeEndian.Uint32(answer[:])))
}

// hangUp is for when the leader has ended. It signals the foreground job as Linux would, and ends the helper.
func (w *terminalHelper) hangUp() {
	if group := w.foreground(); group > 1 {
		_, _ = unix.Kill(-group, unix.SIGHUP), unix.Kill(-group, unix.SIGCONT) // the group may be empty
	}
	_ = w.socket.Close()
}

// plan is all that the children of [forkSession] need. It is made beforehand, since they cannot allocate.
type plan struct {
	program, dir, name *byte
	argv, env          []*byte
	tty, socket        uintptr
	// reports takes the helper's id, and an errno if the leader cannot start. Each is a [report].
	reports  uintptr
	setUser  bool
	uid, gid uintptr
	groups   []uint32
}

type report struct{ helper, errno uint32 }

func newPlan(program string, spec runtimes.Spec, user *wire.User) (*plan, error) {
	p := &plan{setUser: user != nil}
	if user != nil {
		p.uid, p.gid, p.groups = uintptr(user.UID), uintptr(user.GID), groupsOf(user)
	}
	var errs [5]error
	p.program, errs[0] = syscall.BytePtrFromString(program)
	p.dir, errs[1] = syscall.BytePtrFromString(cmp.Or(spec.Dir, "/"))
	p.name, errs[2] = syscall.BytePtrFromString("sandhost-tty")
	p.argv, errs[3] = syscall.SlicePtrFromStrings(spec.Argv)
	p.env, errs[4] = syscall.SlicePtrFromStrings(spec.Env)
	return p, cmp.Or(errs[:]...)
}

// forkOnTerminal starts a program as the leader of a terminal's session. The calling thread must be locked.
func forkOnTerminal(program string, spec runtimes.Spec, user *wire.User, tty *os.File) (pid int, _ *terminalHelper, err error) {
	p, err := newPlan(program, spec, user)
	if err != nil {
		return 0, nil, err
	}
	reports, reporting, err := os.Pipe()
	if err != nil {
		return 0, nil, err
	}
	defer reports.Close()
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, nil, errors.Join(err, reporting.Close())
	}
	_ = unix.SetNonblock(ends[0], true) // cannot fail on a new socket
	w := &terminalHelper{socket: os.NewFile(uintptr(ends[0]), "helper")}
	p.tty, p.socket, p.reports = tty.Fd(), uintptr(ends[1]), reporting.Fd()

	pid, errno := forkSession(p)
	runtime.KeepAlive(p)
	_, _ = unix.Close(ends[1]), reporting.Close()
	// The pipe ends with the leader's exec.
	for r := new(report); errno == 0; {
		if _, err := io.ReadFull(reports, unsafe.Slice((*byte)(unsafe.Pointer(r)), unsafe.Sizeof(*r))); err != nil {
			return pid, w, nil
		}
		w.pid, errno = max(w.pid, int(r.helper)), syscall.Errno(r.errno)
	}
	_ = w.socket.Close()
	return 0, nil, errno
}

// forkSession forks the leader, which forks the helper and then runs the program.
//
// A child has only this thread, so it must not enter Go's runtime: it blocks all signals, allocates
// nothing, and calls only [syscall.RawSyscall] and [syscall.RawSyscall6], which never grow the stack.
//
//go:norace
//go:nocheckptr
//go:noinline
func forkSession(p *plan) (leader int, errno syscall.Errno) {
	const maskSize = 8
	var (
		all, empty, before = uint64(math.MaxUint64), uint64(0), uint64(0)
		byDefault          [4]uint64 // a struct sigaction with SIG_DFL
		said               report
		answer             int32
		pid, n             uintptr
	)
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&all)), uintptr(unsafe.Pointer(&before)), maskSize, 0, 0)
	if pid, _, errno = syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0); pid != 0 || errno != 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&before)), 0, maskSize, 0, 0)
		return int(pid), errno
	}

	// This is the leader.
	for sig := uintptr(1); sig <= 8*maskSize; sig++ {
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGACTION, sig, uintptr(unsafe.Pointer(&byDefault)), 0, maskSize, 0, 0) // two cannot be changed
	}
	if _, _, errno = syscall.RawSyscall(unix.SYS_SETSID, 0, 0, 0); errno == 0 {
		_, _, errno = syscall.RawSyscall(unix.SYS_IOCTL, p.tty, unix.TIOCSCTTY, 0)
	}
	for fd := uintptr(0); fd < 3 && errno == 0; fd++ {
		_, _, errno = syscall.RawSyscall(unix.SYS_DUP3, p.tty, fd, 0)
	}
	if errno == 0 {
		pid, _, errno = syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	}
	if errno == 0 && pid == 0 {
		// This process ends at once, so that the helper is no child of the program's.
		if pid, _, errno = syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0); pid != 0 || errno != 0 {
			said = report{errno: uint32(errno)}
			if errno == 0 {
				said.helper = uint32(pid)
			}
			_, _, _ = syscall.RawSyscall(unix.SYS_WRITE, p.reports, uintptr(unsafe.Pointer(&said)), unsafe.Sizeof(said))
			_, _, _ = syscall.RawSyscall(unix.SYS_EXIT_GROUP, uintptr(errno), 0, 0)
		}

		// This is the helper. It has a group of its own, its socket as 0, and the terminal as 1.
		_, _, _ = syscall.RawSyscall(unix.SYS_SETPGID, 0, 0, 0)
		_, _, _ = syscall.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(p.name)), 0)
		_, _, _ = syscall.RawSyscall(unix.SYS_DUP3, p.socket, 0, 0)
		_, _, _ = syscall.RawSyscall(unix.SYS_CLOSE_RANGE, 2, math.MaxUint32, 0)
		for {
			if n, _, _ = syscall.RawSyscall(unix.SYS_READ, 0, uintptr(unsafe.Pointer(&answer)), 1); n != 1 {
				_, _, _ = syscall.RawSyscall(unix.SYS_EXIT_GROUP, 0, 0, 0)
			}
			answer = 0
			_, _, _ = syscall.RawSyscall(unix.SYS_IOCTL, 1, unix.TIOCGPGRP, uintptr(unsafe.Pointer(&answer)))
			_, _, _ = syscall.RawSyscall(unix.SYS_WRITE, 0, uintptr(unsafe.Pointer(&answer)), unsafe.Sizeof(answer))
		}
	}
	if errno == 0 {
		if _, _, errno = syscall.RawSyscall6(unix.SYS_WAIT4, pid, uintptr(unsafe.Pointer(&answer)), 0, 0, 0, 0); answer != 0 {
			errno = unix.EAGAIN // the helper could not be forked
		}
	}
	if errno == 0 && p.setUser {
		_, _, errno = syscall.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(p.groups)), uintptr(unsafe.Pointer(unsafe.SliceData(p.groups))), 0)
	}
	if errno == 0 && p.setUser {
		_, _, errno = syscall.RawSyscall(unix.SYS_SETGID, p.gid, 0, 0)
	}
	if errno == 0 && p.setUser {
		_, _, errno = syscall.RawSyscall(unix.SYS_SETUID, p.uid, 0, 0)
	}
	if errno == 0 {
		_, _, errno = syscall.RawSyscall(unix.SYS_CHDIR, uintptr(unsafe.Pointer(p.dir)), 0, 0)
	}
	if errno == 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&empty)), 0, maskSize, 0, 0)
		_, _, errno = syscall.RawSyscall(unix.SYS_EXECVE, uintptr(unsafe.Pointer(p.program)), uintptr(unsafe.Pointer(unsafe.SliceData(p.argv))), uintptr(unsafe.Pointer(unsafe.SliceData(p.env))))
	}
	said = report{errno: uint32(errno)}
	_, _, _ = syscall.RawSyscall(unix.SYS_WRITE, p.reports, uintptr(unsafe.Pointer(&said)), unsafe.Sizeof(said))
	for {
		_, _, _ = syscall.RawSyscall(unix.SYS_EXIT_GROUP, 1, 0, 0)
	}
}
