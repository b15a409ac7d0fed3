package broker

import (
	"context"
	"fmt"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/savefile"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes"
)

// errPaused is the answer to a request whose sandbox was saved and ended under it.
var errPaused = abi.Errorf(abi.CodeUnavailable, "the sandbox was paused during this request; its command may have run, or may go on when the sandbox resumes, so sending it again could run it twice")

// stillTime bounds the wait for a machine to stand still, during which its requests wait too.
const stillTime = 30 * time.Second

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
	ctx, cancel := context.WithTimeout(ctx, stillTime)
	defer cancel()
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
// that are in force. The fleet calls it through ops.Restore. Its errors are [runtimes.ErrCannotRestore].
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
