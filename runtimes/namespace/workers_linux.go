package namespace

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/filecall"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// fileWorkers holds the idle sockets to the init's threads that make file calls. It is closed with the sandbox.
type fileWorkers chan wire.Conn

func newFileWorkers(sockets []int) fileWorkers {
	w := make(fileWorkers, len(sockets))
	for _, fd := range sockets {
		w <- wire.Conn(fd)
	}
	return w
}

// call makes a call as a user, or with nil as root.
func (w fileWorkers) call(as *pid1.User, c filecall.Call, files ...int) (filecall.Result, error) {
	conn, open := <-w
	if !open {
		return filecall.Result{}, errGone
	}
	defer func() { w <- conn }()
	var reply pid1.FileReply
	var opened []int
	request := pid1.FileRequest{Call: c, As: as}
	err := conn.Send(request, files...)
	if err == nil {
		if opened, err = conn.Receive(&reply); request.AnsweredTwice() {
			_, _ = conn.Receive(&pid1.FileReply{}) // if the init has ended, it has closed the file too
		}
	}
	switch {
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ETOOMANYREFS):
		return reply.Result, err
	case err != nil:
		return reply.Result, fmt.Errorf("%w: %w", errGone, err)
	case reply.Failure != nil && reply.Failure.Errno != 0:
		return reply.Result, reply.Failure.Errno
	case reply.Failure != nil:
		return reply.Result, reply.Failure
	case len(opened) > 0:
		reply.File = opened[0]
	}
	return reply.Result, nil
}

// close waits for the calls under way, which end with the init.
func (w fileWorkers) close() {
	for range cap(w) {
		wire.Close(int(<-w))
	}
	if w != nil {
		close(w)
	}
}
