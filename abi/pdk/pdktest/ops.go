package pdktest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"

	"github.com/sandhost/sandhost/abi"
)

// call is one operation that a task has asked for.
type call struct {
	*task
	payload, result []byte
	pending         uint64
}

type operation func(*call, json.RawMessage) (any, error)

func add[Args, Out any](ops map[string]operation, op abi.Op[Args, Out], perform func(*call, Args) (Out, error)) {
	ops[string(op)] = func(c *call, raw json.RawMessage) (any, error) {
		var args Args
		if err := json.Unmarshal(raw, &args); err != nil {
			return nil, abi.Errorf(abi.CodeInvalid, "the arguments of %s: %v", op, err)
		}
		return perform(c, args)
	}
}

// omit lists an operation that is left to [Override], as what it does depends
// on the program at the other end, or on a real filesystem, client or sandbox.
func omit[Args, Out any](ops map[string]operation, op abi.Op[Args, Out]) { ops[string(op)] = nil }

func operations() map[string]operation {
	ops := map[string]operation{}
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
	add(ops, abi.LogCreate, logCreate)
	add(ops, abi.LogAppend, logAppend)
	add(ops, abi.LogStat, logStat)
	add(ops, abi.LogRead, logRead)
	add(ops, abi.LogFind, logFind)
	add(ops, abi.LogTrim, logTrim)
	add(ops, abi.FSStat, fsStat)
	add(ops, abi.FSRead, fsRead)
	add(ops, abi.FSWrite, fsWrite)
	add(ops, abi.FSList, fsList)
	add(ops, abi.FSMkdir, fsMkdir)
	add(ops, abi.FSRemove, fsRemove)
	add(ops, abi.FSScratch, fsScratch)
	add(ops, abi.SandboxInfo, sandboxInfo)
	add(ops, abi.RuntimeFind, runtimeFind)
	add(ops, abi.RuntimeList, runtimeList)
	add(ops, abi.LanguageFind, languageFind)
	add(ops, abi.LanguageList, languageList)
	add(ops, abi.PluginCall, pluginCall)
	omit(ops, abi.ProcMark)
	omit(ops, abi.ScreenRender)
	omit(ops, abi.SockDial)
	omit(ops, abi.SockSend)
	omit(ops, abi.SockRecv)
	omit(ops, abi.FSReceive)
	omit(ops, abi.FSUnpack)
	omit(ops, abi.FSLines)
	omit(ops, abi.FSEdit)
	omit(ops, abi.FSWalk)
	omit(ops, abi.FSGrep)
	omit(ops, abi.FSWatch)
	omit(ops, abi.FSChanges)
	omit(ops, abi.ReplyFile)
	omit(ops, abi.SandboxCreate)
	omit(ops, abi.SandboxGet)
	omit(ops, abi.SandboxList)
	omit(ops, abi.SandboxUpdate)
	omit(ops, abi.SandboxStop)
	omit(ops, abi.SandboxDelete)
	omit(ops, abi.SandboxEnter)
	omit(ops, abi.SnapshotCreate)
	omit(ops, abi.SnapshotGet)
	omit(ops, abi.SnapshotList)
	omit(ops, abi.SnapshotDelete)
	return ops
}

// Override has perform answer an operation, with a result and its payload,
// until restore is called.
func Override[Args, Out any](h *Host, op abi.Op[Args, Out], perform func(args Args, payload []byte) (Out, []byte, error)) (restore func()) {
	before := h.ops[string(op)]
	add(h.ops, op, func(c *call, args Args) (out Out, err error) {
		out, c.result, err = perform(args, c.payload)
		return out, err
	})
	return func() { h.ops[string(op)] = before }
}

// Fail makes an operation fail until restore is called.
func Fail[Args, Out any](h *Host, op abi.Op[Args, Out], code abi.Code, message string) (restore func()) {
	return Override(h, op, func(Args, []byte) (none Out, _ []byte, _ error) {
		return none, nil, &abi.Error{Code: code, Message: message}
	})
}

func (h *Host) dispatch(frame []byte) []byte {
	var head abi.Call[json.RawMessage]
	payload, err := abi.DecodeFrame(frame, &head)
	c := &call{task: h.tasks[head.Task], payload: bytes.Clone(payload)}
	var out any
	switch perform := h.ops[head.Op]; {
	case err != nil:
	case c.task == nil:
		err = abi.Errorf(abi.CodeBadHandle, "task %d is not running on this instance", head.Task)
	case perform == nil:
		err = h.unmodelled("the operation %q is not modelled; supply it with pdktest.Override", head.Op)
	default:
		out, err = perform(c, head.Args)
	}
	if c.pending != 0 {
		frame, _ = abi.EncodeFrame(abi.Result[abi.None]{Pending: c.pending}, nil) // cannot fail
		return frame
	}
	return c.answer(out, err)
}

// unmodelled fails the test, since the plugin might swallow the error.
func (h *Host) unmodelled(format string, args ...any) error {
	h.t.Errorf("pdktest: "+format, args...)
	return abi.Errorf(abi.CodeUnsupported, format, args...)
}

// answer encodes the operation's result.
func (c *call) answer(out any, err error) (frame []byte) {
	if err == nil {
		frame, err = abi.EncodeFrame(abi.Result[any]{OK: &out}, c.result)
	}
	if err != nil {
		failure := &abi.Error{Code: cmp.Or(abi.CodeOf(err), abi.CodeIO), Message: err.Error()}
		if given, ok := errors.AsType[*abi.Error](err); ok {
			failure.Errno, failure.ErrnoName = given.Errno, given.ErrnoName
		}
		frame, _ = abi.EncodeFrame(abi.Result[abi.None]{Error: failure}, nil) // cannot fail
	}
	return frame
}
