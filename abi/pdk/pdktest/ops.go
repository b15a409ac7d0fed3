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
		// A server would ignore a misspelt field, which is the reason to report it.
		decoder := json.NewDecoder(bytes.NewReader(raw))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&args); err != nil && len(raw) > 0 {
			return nil, malformed{err}
		}
		if c.host.refuse != nil {
			if err := c.host.refuse(string(op), c.id); err != nil {
				return nil, err
			}
		}
		return perform(c, args)
	}
}

// malformed is an error in a call's arguments that only a bug in the plugin explains.
type malformed struct{ error }

// operations lists the whole ABI. A test fails when package abi has an operation that is not here.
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
	add(ops, abi.ActivityBegin, activityBegin)
	add(ops, abi.ActivityWrite, activityWrite)
	add(ops, abi.ActivityEnd, activityEnd)
	add(ops, abi.FSStat, fsStat)
	add(ops, abi.FSRead, fsRead)
	add(ops, abi.FSWrite, fsWrite)
	add(ops, abi.FSList, fsList)
	add(ops, abi.FSMkdir, fsMkdir)
	add(ops, abi.FSRemove, fsRemove)
	add(ops, abi.FSDescribe, fsDescribe)
	add(ops, abi.FSRename, fsRename)
	add(ops, abi.FSChange, fsChange)
	add(ops, abi.FSScratch, fsScratch)
	add(ops, abi.TaskUser, taskUser)
	add(ops, abi.SandboxInfo, sandboxInfo)
	add(ops, abi.SandboxLink, sandboxLink)
	add(ops, abi.RuntimeFind, runtimeFind)
	add(ops, abi.RuntimeList, runtimeList)
	add(ops, abi.LanguageFind, languageFind)
	add(ops, abi.LanguageList, languageList)
	add(ops, abi.PluginCall, pluginCall)
	add(ops, abi.ProcMark, procMark)
	add(ops, abi.ScreenRender, screenRender)
	add(ops, abi.SockDial, sockDial)
	add(ops, abi.SockSend, sockSend)
	add(ops, abi.SockRecv, sockRecv)
	add(ops, abi.BodyMessage, bodyMessage)
	add(ops, abi.BodyPart, bodyPart)
	add(ops, abi.FSReceive, fsReceive)
	add(ops, abi.FSReceiveAs, fsReceiveAs)
	add(ops, abi.FSUnpack, fsUnpack)
	add(ops, abi.FSLines, fsLines)
	add(ops, abi.FSEdit, fsEdit)
	add(ops, abi.FSWalk, fsWalk)
	add(ops, abi.FSGrep, fsGrep)
	add(ops, abi.FSWatch, fsWatch)
	add(ops, abi.FSChanges, fsChanges)
	add(ops, abi.ReplyFile, replyFile)
	add(ops, abi.SandboxCreate, sandboxCreate)
	add(ops, abi.SandboxGet, sandboxGet)
	add(ops, abi.SandboxList, sandboxList)
	add(ops, abi.SandboxUpdate, sandboxUpdate)
	add(ops, abi.SandboxStop, sandboxStop)
	add(ops, abi.SandboxPause, sandboxPause)
	add(ops, abi.SandboxToken, sandboxToken)
	add(ops, abi.SandboxUsage, sandboxUsage)
	add(ops, abi.ServerInfo, serverInfo)
	add(ops, abi.SandboxDelete, sandboxDelete)
	add(ops, abi.SandboxEnter, sandboxEnter)
	add(ops, abi.SnapshotCreate, snapshotCreate)
	add(ops, abi.SnapshotGet, snapshotGet)
	add(ops, abi.SnapshotList, snapshotList)
	add(ops, abi.SnapshotDelete, snapshotDelete)
	addImageOperations(ops)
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

// Answer performs a call frame of the plugin's, and returns the result frame.
// A frame that breaks the ABI fails the test. See [Connect].
func (h *Host) Answer(frame []byte) []byte {
	var head abi.Call[json.RawMessage]
	payload, err := abi.DecodeFrame(frame, &head)
	c := &call{task: h.tasks[head.Task], payload: bytes.Clone(payload)}
	var out any
	switch perform := h.ops[head.Op]; {
	case len(frame) > abi.MaxFrame:
		err = h.failTest(abi.CodeLimit, "the plugin sent more than the %d bytes that a frame may have", abi.MaxFrame)
	case err != nil:
		err = h.failTest(abi.CodeInvalid, "the plugin sent %.80q; %v", frame, err)
	case perform == nil:
		err = h.failTest(abi.CodeUnsupported, "the plugin called %.64q, which is no operation of ABI %d", head.Op, abi.Version)
	case c.task == nil:
		err = h.failTest(abi.CodeBadHandle, "the plugin called %s for task %d, which is not running; a call names a task that has started and not yet called task.done", head.Op, head.Task)
	default:
		out, err = perform(c, head.Args)
		if bad, ok := errors.AsType[malformed](err); ok {
			err = h.failTest(abi.CodeInvalid, "handler %q called %s with %.120s: %v", c.handler, head.Op, head.Args, bad)
		}
	}
	if c.pending != 0 {
		frame, _ = abi.EncodeFrame(abi.Result[abi.None]{Pending: c.pending}, nil) // cannot fail
		return frame
	}
	return c.answer(out, err)
}

// failTest returns an operation's error and also fails the test, since the plugin might swallow the error.
func (h *Host) failTest(code abi.Code, format string, args ...any) error {
	h.t.Errorf("pdktest: "+format, args...)
	return abi.Errorf(code, format, args...)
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
