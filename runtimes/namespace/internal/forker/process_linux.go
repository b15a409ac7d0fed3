package forker

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// Process is one that a [Forker] has started. Whoever has it must close Conn,
// and call [Process.Wait] once.
type Process struct {
	// PID may name another process as soon as this one has ended.
	PID  int
	Conn wire.Conn

	pidfd *os.File
	raw   syscall.RawConn
}

func newProcess(pid, pidfd int, conn wire.Conn) *Process {
	// So a wait is in Go's poller, and holds no thread.
	_, _ = unix.FcntlInt(uintptr(pidfd), unix.F_SETFL, unix.O_NONBLOCK) // cannot fail on an open descriptor
	p := &Process{PID: pid, Conn: conn, pidfd: os.NewFile(uintptr(pidfd), "pidfd")}
	p.raw, _ = p.pidfd.SyscallConn() // likewise
	return p
}

// Kill kills the process, and reports whether it was still there.
func (p *Process) Kill() (found bool) {
	_ = p.raw.Control(func(fd uintptr) { // fails after a wait
		found = unix.PidfdSendSignal(int(fd), unix.SIGKILL, nil, 0) == nil
	})
	return found
}

// Wait returns when the process has ended. If it was the first of a namespace of
// process ids, so have all the rest.
func (p *Process) Wait() {
	defer p.pidfd.Close()
	ended := func(fd uintptr, timeout int) bool {
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, timeout) // when interrupted it gives -1
		return n > 0
	}
	if p.raw.Read(func(fd uintptr) bool { return ended(fd, 0) }) != nil {
		for !ended(p.pidfd.Fd(), -1) { //nolint:revive // the poller has refused it, and so a thread waits
		}
	}
}
