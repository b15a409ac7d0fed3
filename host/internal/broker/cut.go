package broker

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/savefile"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes"
)

// errPaused is the answer to a request whose sandbox was saved and ended under it.
var errPaused = abi.Errorf(abi.CodeUnavailable, "the sandbox was paused during this request; what the request had started goes on when the sandbox resumes, so look before you send it again")

// Saved is a sandbox whose handles are saved, and which stands still: no task, timeout or byte
// of input and output moves. The caller checkpoints the machine, and then calls Resume or End.
type Saved struct {
	cut            *handle.Cut
	sandbox        *sandbox.Sandbox
	releaseMachine func()
}

// Save brings a sandbox's tasks to rest, holds its machine, and writes all that plugins hold in it
// to a file in dir. After an error the sandbox runs on. Saves of one sandbox must not overlap.
func (b *Broker) Save(ctx context.Context, sb *sandbox.Sandbox, dir string) (*Saved, error) {
	machine, ok := sb.Machine.(runtimes.Checkpointer)
	if !ok {
		return nil, abi.Errorf(abi.CodeUnsupported, "a sandbox with isolation %q cannot save its memory", sb.Level.Name)
	}
	file, err := savefile.Create(dir)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	saved := &Saved{sandbox: sb}
	if saved.cut, err = b.scopes.Cut(ctx, sb); err != nil {
		return nil, err
	}
	if saved.releaseMachine, err = machine.Hold(ctx); err != nil {
		saved.cut.Resume()
		return nil, err
	}
	if err := saved.cut.Save(file); err != nil {
		saved.Resume()
		return nil, err
	}
	return saved, nil
}

// Resume lets the sandbox go on, with all its tasks and streams.
func (s *Saved) Resume() {
	s.releaseMachine()
	s.cut.Resume()
}

// End takes the place of [Broker.Terminate] and [Broker.EndSandbox], once the machine is closed. Requests
// in flight are told that the sandbox was paused, streams are closed, and nothing of the sandbox stays in memory.
func (s *Saved) End() {
	s.sandbox.BeginStop("the sandbox was paused")
	s.cut.End()
}

// Restore is [handle.Registry.Restore] from a folder that [Broker.Save] has written to, for the plugins
// that are in force. Package ops has the whole of it. Its errors are [runtimes.ErrCannotRestore].
func (b *Broker) Restore(sb *sandbox.Sandbox, dir string, opts handle.RestoreOptions) error {
	file, err := savefile.Open(dir)
	if err == nil {
		defer file.Close()
		opts.Follow = b.Follow
		err = b.scopes.Restore(sb, file, opts)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", runtimes.ErrCannotRestore, err)
	}
	return nil
}

// Follow starts a subscription's handler when it fires, and then closes the subscription.
func (b *Broker) Follow(sub *handle.Subscription) {
	go func() {
		defer sub.Scope.Close(sub.Node)
		if event, fired := sub.Await(); fired {
			b.StartBackground(sub.Scope, sub.Caller, event, nil, sub.Node)
		}
	}()
}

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
