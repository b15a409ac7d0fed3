package broker

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// maxPending bounds the operations that one task may have under way.
const maxPending = 64

// call is one operation that a task has asked for.
type call struct {
	*task
	payload []byte
	// result is the payload of the result.
	result []byte
	// deferred is the slow part of the operation; see [later].
	deferred func() (any, error)
	// number is what it is known by while it is pending.
	number uint64
}

type operation func(c *call, args json.RawMessage) (any, error)

// later makes an operation pending: work runs on a goroutine of its own,
// without the instance's lock, and gives the real result.
func later[Out any](c *call, work func() (Out, error)) (Out, error) { //nolint:unparam // it is what an operation returns
	c.deferred = func() (any, error) { return work() }
	var unused Out
	return unused, nil
}

type table map[string]operation

func add[Args, Out any](ops table, op abi.Op[Args, Out], perform func(*call, Args) (Out, error)) {
	ops[string(op)] = func(c *call, raw json.RawMessage) (any, error) {
		var args Args
		if len(raw) > 0 {
			if _, err := abi.DecodeFrame(raw, &args); err != nil {
				return nil, fmt.Errorf("the arguments of %s: %w", op, err)
			}
		}
		return perform(c, args)
	}
}

func operations() table {
	ops := table{}
	add(ops, abi.TaskDone, taskDone)
	add(ops, abi.TaskDetach, taskDetach)
	add(ops, abi.TaskLog, taskLog)
	add(ops, abi.HandleClose, handleClose)
	add(ops, abi.HandleMove, handleMove)
	add(ops, abi.Wait, wait)
	add(ops, abi.Subscribe, subscribe)
	add(ops, abi.ReplySend, replySend)
	add(ops, abi.ReplyStream, replyStream)
	add(ops, abi.ReplyWebSocket, replyWebSocket)
	add(ops, abi.StreamSend, streamSend)
	add(ops, abi.StreamPipe, streamPipe)
	add(ops, abi.StreamFeed, streamFeed)
	add(ops, abi.SessionOpen, sessionOpen)
	add(ops, abi.SessionGet, sessionGet)
	add(ops, abi.SessionList, sessionList)
	add(ops, abi.SessionUpdate, sessionUpdate)
	add(ops, abi.SessionEvict, sessionEvict)
	add(ops, abi.SessionForget, sessionForget)
	add(ops, abi.StoreGet, storeGet)
	add(ops, abi.StorePut, storePut)
	add(ops, abi.StoreDelete, storeDelete)
	add(ops, abi.StoreList, storeList)
	add(ops, abi.LockAcquire, lockAcquire)
	add(ops, abi.ProcSpawn, procSpawn)
	add(ops, abi.ProcStatus, procStatus)
	add(ops, abi.ProcList, procList)
	add(ops, abi.ProcWrite, procWrite)
	add(ops, abi.ProcResize, procResize)
	add(ops, abi.ProcSignal, procSignal)
	add(ops, abi.ProcMark, procMark)
	add(ops, abi.SockDial, sockDial)
	add(ops, abi.SockSend, sockSend)
	add(ops, abi.SockRecv, sockRecv)
	add(ops, abi.LogCreate, logCreate)
	add(ops, abi.LogAppend, logAppend)
	add(ops, abi.LogStat, logStat)
	add(ops, abi.LogRead, logRead)
	add(ops, abi.LogFind, logFind)
	add(ops, abi.LogTrim, logTrim)
	add(ops, abi.ScreenRender, screenRender)
	add(ops, abi.FSStat, fsStat)
	add(ops, abi.FSRead, fsRead)
	add(ops, abi.FSWrite, fsWrite)
	add(ops, abi.FSList, fsList)
	add(ops, abi.FSMkdir, fsMkdir)
	add(ops, abi.FSRemove, fsRemove)
	add(ops, abi.FSScratch, fsScratch)
	add(ops, abi.FSReceive, fsReceive)
	add(ops, abi.FSUnpack, fsUnpack)
	add(ops, abi.FSLines, fsLines)
	add(ops, abi.FSEdit, fsEdit)
	add(ops, abi.FSWalk, fsWalk)
	add(ops, abi.FSGrep, fsGrep)
	add(ops, abi.FSWatch, fsWatch)
	add(ops, abi.FSChanges, fsChanges)
	add(ops, abi.ReplyFile, replyFile)
	add(ops, abi.SandboxInfo, sandboxInfo)
	add(ops, abi.SandboxCreate, sandboxCreate)
	add(ops, abi.SandboxGet, sandboxGet)
	add(ops, abi.SandboxList, sandboxList)
	add(ops, abi.SandboxUpdate, sandboxUpdate)
	add(ops, abi.SandboxStop, sandboxStop)
	add(ops, abi.SandboxDelete, sandboxDelete)
	add(ops, abi.SandboxEnter, sandboxEnter)
	add(ops, abi.SnapshotCreate, snapshotCreate)
	add(ops, abi.SnapshotGet, snapshotGet)
	add(ops, abi.SnapshotList, snapshotList)
	add(ops, abi.SnapshotDelete, snapshotDelete)
	add(ops, abi.RuntimeFind, runtimeFind)
	add(ops, abi.RuntimeList, runtimeList)
	add(ops, abi.LanguageFind, languageFind)
	add(ops, abi.LanguageList, languageList)
	add(ops, abi.PluginCall, pluginCall)
	return ops
}

// dispatch answers a call frame with a result frame.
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
	op, t := b.ops[head.Op], in.tasks[head.Task]
	switch {
	case op == nil:
		return failed(abi.Errorf(abi.CodeUnsupported, "this host has no operation %.64q", head.Op))
	case t == nil:
		return failed(abi.Errorf(abi.CodeBadHandle, "task %d is not running on this instance", head.Task))
	case t.pending >= maxPending && head.Op != string(abi.TaskDone):
		return failed(abi.Errorf(abi.CodeLimit, "a task may have at most %d operations pending", maxPending))
	}
	c := &call{task: t, payload: payload}
	out, err := op(c, head.Args)
	if c.deferred == nil {
		return c.encode(out, err)
	}
	t.pending++
	if c.number = b.counter.Add(1); in.completing && in.next == nil {
		in.next = c
	} else {
		b.workers.run(func() { in.work(c) })
	}
	frame, _ = abi.EncodeFrame(abi.Result[abi.None]{Pending: c.number}, nil) // cannot fail
	return frame
}

func (c *call) encode(out any, err error) []byte {
	if err != nil {
		if abi.CodeOf(err) == "" && c.scope.sandbox.Stopped.Load() {
			err = sandbox.ErrStopped // the system's own words would be about a closed file
		}
		return failed(err)
	}
	frame, err := abi.EncodeFrame(abi.Result[any]{OK: &out}, c.result)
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
