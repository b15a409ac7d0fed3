package pid1

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/filecall"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// FileWorkers counts the sockets for file requests that end the reply to a [Setup] with an image.
// A thread serves each. All start at once, since later the sandbox may have used up its processes.
const FileWorkers = 3

// FileRequest asks for a call on the sandbox's files, and comes with the call's open files.
type FileRequest struct {
	filecall.Call
	// As is nil for root.
	As *User `json:",omitempty"`
}

// AnsweredTwice reports whether a second, empty reply says that the init has closed its own
// copy of the file. A program cannot be run while any process has it open for writing.
func (r *FileRequest) AnsweredTwice() bool {
	return r.Op == filecall.Open && r.Flags&unix.O_ACCMODE != unix.O_RDONLY
}

// FileReply answers a [FileRequest]. It comes with the file that was opened, if any.
type FileReply struct {
	filecall.Result
	Failure *wire.Failure `json:",omitempty"`
}

// startFileWorkers returns the server's ends of their sockets. No process of the sandbox may run yet.
func startFileWorkers() (conns []int, err error) {
	ready := make(chan error)
	for range FileWorkers {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		conns = append(conns, pair[0])
		go func() {
			runtime.LockOSThread()
			// With /proc as a working directory of its own, no later change of the sandbox's files can mislead the thread.
			err := unix.Unshare(unix.CLONE_FS)
			if err == nil {
				err = unix.Chdir("/proc")
			}
			ready <- err
			if err == nil {
				serveFiles(wire.Conn(pair[1]))
			}
		}()
	}
	for range FileWorkers {
		err = errors.Join(err, <-ready)
	}
	return conns, err
}

// serveFiles answers requests until the server has gone.
func serveFiles(conn wire.Conn) {
	defer wire.Close(int(conn))
	var thread actor
	for {
		var request FileRequest
		files, err := conn.Receive(&request)
		if err != nil && !errors.Is(err, unix.EMFILE) {
			return
		}
		who, caps := User{}, uint64(rootCapabilities)
		switch {
		case request.Op == filecall.ListHeld || request.Op == filecall.ListSockets:
			caps |= 1 << unix.CAP_SYS_PTRACE
		case request.As != nil && request.As.UID != 0:
			who, caps = *request.As, 0
		case request.As != nil:
			who = *request.As
		}
		if err == nil {
			err = thread.become(who, caps)
		}
		var reply FileReply
		var opened []int
		if err == nil {
			if reply.Result, err = request.Do(".", files); err == nil && request.Op == filecall.Open {
				opened = []int{reply.File}
			}
		}
		reply.Failure = wire.NewFailure(err)
		wire.Close(files...)
		err = conn.Send(reply, opened...)
		if errors.Is(err, unix.E2BIG) || errors.Is(err, unix.ETOOMANYREFS) { // nothing was sent, and the server still waits
			err = conn.Send(FileReply{Failure: wire.NewFailure(err)})
		}
		wire.Close(opened...)
		if err == nil && request.AnsweredTwice() {
			err = conn.Send(FileReply{})
		}
		if err != nil {
			return
		}
	}
}
