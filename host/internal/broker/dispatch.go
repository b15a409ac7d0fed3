package broker

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/workspace"
)

// maxPending bounds the operations that one task may have under way.
const maxPending = 64

// Table has the operations that handlers can call, by name.
type Table map[string]func(c *Call, args json.RawMessage) (any, error)

// Register adds an operation to a table.
func Register[Args, Out any](ops Table, op abi.Op[Args, Out], perform func(*Call, Args) (Out, error)) {
	ops[string(op)] = func(c *Call, raw json.RawMessage) (any, error) {
		var args Args
		if len(raw) > 0 {
			if _, err := abi.DecodeFrame(raw, &args); err != nil {
				return nil, fmt.Errorf("the arguments of %s: %w", op, err)
			}
		}
		return perform(c, args)
	}
}

// dispatch answers a call frame with a result frame. The guest calls it, so in.mu is held.
func (in *instance) dispatch(frame []byte) []byte {
	var head abi.Call[json.RawMessage]
	result := in.perform(frame, &head)
	in.generation.trace("call", head.Task, frame)
	in.generation.trace("result", head.Task, result)
	return result
}

func (in *instance) perform(frame []byte, head *abi.Call[json.RawMessage]) []byte {
	if len(frame) > abi.MaxFrame {
		return failed(abi.Errorf(abi.CodeLimit, "a frame may have at most %d bytes", abi.MaxFrame))
	}
	payload, err := abi.DecodeFrame(frame, head)
	if err != nil {
		return failed(err)
	}
	b := in.generation.broker
	op, t := b.Operations[head.Op], in.tasks[head.Task]
	switch {
	case op == nil:
		return failed(abi.Errorf(abi.CodeUnsupported, "this host has no operation %.64q", head.Op))
	case t == nil:
		return failed(abi.Errorf(abi.CodeBadHandle, "task %d is not running on this instance", head.Task))
	case t.pending >= maxPending && head.Op != string(abi.TaskDone):
		return failed(abi.Errorf(abi.CodeLimit, "a task may have at most %d operations pending", maxPending))
	}
	c := t.newCall(payload)
	out, err := op(c, head.Args)
	if c.deferred == nil {
		return c.encode(out, err)
	}
	t.pending++
	c.number = b.counter.Add(1)
	if in.completing && in.next == nil {
		in.next = c
	} else {
		go in.work(c)
	}
	frame, _ = abi.EncodeFrame(abi.Result[abi.None]{Pending: c.number}, nil) // cannot fail
	return frame
}

func (c *Call) encode(out any, err error) []byte {
	if err != nil {
		if abi.CodeOf(err) == "" && c.Scope.Sandbox.Stopped.Load() {
			err = sandbox.ErrStopped // the system's own words would be about a closed file
		}
		return failed(err)
	}
	frame, err := abi.EncodeFrame(abi.Result[any]{OK: &out}, c.Result)
	if err != nil {
		return failed(err)
	}
	if len(frame) > abi.MaxFrame {
		return failed(abi.Errorf(abi.CodeLimit, "the result would be more than %d bytes", abi.MaxFrame))
	}
	return frame
}

func failed(err error) []byte {
	code := abi.CodeOf(err)
	switch {
	case code != "":
	case errors.Is(err, fs.ErrNotExist):
		code = abi.CodeNotFound
	case errors.Is(err, syscall.E2BIG), errors.Is(err, syscall.EINVAL), errors.Is(err, syscall.ENAMETOOLONG):
		code = abi.CodeInvalid
	default:
		code = abi.CodeIO
	}
	frame, _ := abi.EncodeFrame(abi.Result[abi.None]{Error: withErrno(&abi.Error{Code: code, Message: err.Error()}, err)}, nil) // cannot fail
	return frame
}

// withErrno adds the system's own reason for a failure, if there is one.
func withErrno(e *abi.Error, cause error) *abi.Error {
	errno, _ := errors.AsType[syscall.Errno](cause)
	if errno == 0 && errors.Is(cause, workspace.ErrNotRegular) {
		errno = syscall.EINVAL // as the system calls that need a regular file say
	}
	e.Errno, e.ErrnoName = int(errno), unix.ErrnoName(errno)
	return e
}
