package broker

import (
	"fmt"
	"io"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// Call is one operation that a task has asked for.
//
// An operation begins under its instance's lock, which the methods that end in Locked need.
// The work that it passes to [Later] runs without that lock.
type Call struct {
	*Task
	// Holder is the task's place in a sandbox when it made the call, and Scope is the holder's.
	// They never change, even if the task enters another sandbox.
	Holder *handle.Holder
	Scope  *handle.Scope
	// Payload is that of the call's frame. An operation sets Result to that of its result.
	Payload, Result []byte

	user *taskUser
	// deferred is the slow part of the operation; see [Later].
	deferred func() (any, error)
	// number is what the call is known by while it is pending.
	number uint64
}

func (t *Task) newCall(payload []byte) *Call {
	holder := t.holder.Load()
	return &Call{Task: t, Holder: holder, Scope: holder.Scope, Payload: payload, user: t.chosenUser.Load()}
}

// Later makes an operation pending: work runs on a goroutine of its own,
// without the instance's lock, and gives the real result.
func Later[Out any](c *Call, work func() (Out, error)) (Out, error) {
	c.deferred = func() (any, error) { return work() }
	var unused Out
	return unused, nil
}

// EndTaskLocked ends the task because its handler has returned. The instance's lock must be held.
func (c *Call) EndTaskLocked() {
	c.generation.crashes.Store(0)
	var silent error
	if c.answers != nil {
		silent = fmt.Errorf("plugin %q ended handler %q without a reply", c.Plugin.Name, c.handler)
	}
	c.end(silent)
}

// BodyLocked returns [Request.Body], or nil if there is none left. The instance's lock must be held.
func (c *Call) BodyLocked() io.Reader { return c.body }

// TakeBodyLocked is [Call.BodyLocked], and leaves none for later operations. The instance's lock must be held.
func (c *Call) TakeBodyLocked() io.Reader {
	body := c.body
	c.body = nil
	return body
}

// PutBody leaves a body for later operations. It is for the work of [Later].
func (c *Call) PutBody(body io.Reader) {
	c.instance.lock()
	defer c.instance.unlock()
	c.body = body
}

// OnCrashLocked has undo called if the task is lost with its instance. The instance's lock must be held.
func (c *Call) OnCrashLocked(undo func()) { c.onCrash = append(c.onCrash, undo) }

// StartCallee starts another plugin's handler in the task's sandbox, with the call's payload as its input.
func (c *Call) StartCallee(args abi.CallArgs) (*Pending, error) {
	set := c.Broker.Current()
	defer set.Release()
	return set.Start(c.waits, Request{
		Sandbox: c.Scope.Sandbox, Target: callee{args.Plugin, args.Handler}, Input: Input{JSON: c.Payload},
		Request: abi.Request{Caller: c.Plugin.Name, Stream: args.Stream}, depth: c.depth + 1, caller: c.passage.Load(),
	})
}

// Depth counts the plugin calls that led to the task.
func (t *Task) Depth() int { return t.depth }

var errBusyTask = abi.Errorf(abi.CodeInvalid, "a task cannot enter a sandbox while another of its operations is pending")

// CheckIdleLocked fails if the task has a pending operation, and so cannot [Call.Enter]. The instance's lock must be held.
func (c *Call) CheckIdleLocked() error {
	if c.pending > 0 {
		return errBusyTask
	}
	return nil
}

// Enter moves the task into another sandbox, and closes what it owned. The task's later calls belong to
// that sandbox. On success, leave is called when the task and its reply are over. It is for the work of [Later].
func (c *Call) Enter(sb *sandbox.Sandbox, leave func()) error {
	if err := c.admitEntry(sb); err != nil {
		return err
	}
	s, err := c.Broker.scopes.Scope(c.Plugin.Name, sb)
	if err != nil {
		return err
	}
	c.instance.lock()
	defer c.instance.unlock()
	if c.instance.tasks[c.id] != c.Task {
		return handle.ErrCancelled
	} else if c.pending > 1 {
		return errBusyTask
	}
	holder, err := s.NewHolder(c.id, c.Caller, c.Plugin.Limits.Store)
	if err != nil {
		return err
	}
	c.holder.Swap(holder).Leave()
	c.lease.replace(leave)
	return nil
}
