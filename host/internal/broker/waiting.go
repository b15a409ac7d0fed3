package broker

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
)

// Operations by how a save of their task's sandbox treats them. Any other is brief work, which a save lets finish.
var (
	// waitingOps wait for a program, a client or another task.
	waitingOps = []string{
		string(abi.Wait), string(abi.LockAcquire), string(abi.PluginCall), string(abi.SockDial),
		string(abi.BodyMessage), string(abi.BodyPart), string(abi.FSReceive), string(abi.FSUnpack),
	}
	// serverFamilies act on the server, and may be the very cause of the save.
	serverFamilies = []string{"sandbox", "snapshot", "image", "build", "upload"}
)

// withWaitsMarked returns a table whose operations tell a [handle.Cut] when their task waits.
func (ops Table) withWaitsMarked() Table {
	marked := Table{}
	for name, op := range ops {
		family, _, _ := strings.Cut(name, ".")
		onServer := slices.Contains(serverFamilies, family)
		if marked[name] = op; !onServer && !slices.Contains(waitingOps, name) {
			continue
		}
		marked[name] = func(c *Call, args json.RawMessage) (any, error) {
			out, err := op(c, args)
			if work := c.deferred; work != nil {
				c.deferred = func() (any, error) { return c.await(work, onServer) }
			}
			return out, err
		}
	}
	return marked
}

// await runs the slow part of an operation that waits.
func (c *Call) await(work func() (any, error), onServer bool) (any, error) {
	c.Holder.BeginWait()
	out, err := work()
	c.Holder.EndWait()
	if onServer && c.Scope.Paused() {
		c.outlivesPause.Store(true)
	}
	return out, err
}

// checkNotPaused answers the task's client if the task's sandbox has been paused under it. The
// guest would find its processes killed and its sessions closed, and would say so, which is not true.
func (t *Task) checkNotPaused(holder *handle.Holder) error {
	if !holder.Scope.Paused() || t.outlivesPause.Load() {
		return nil
	}
	if t.answers != nil {
		_ = t.answer(answer{err: errPaused}) // fails if there was one
	}
	return errPaused
}
