package broker

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/guest"
)

const lanes = 64

// instance is a guest and the tasks that it is in the middle of. Whichever
// goroutine has an event for it takes the lock and runs it, and so the calls
// that the guest makes are performed under that lock too.
type instance struct {
	generation *generation
	busy       atomic.Int32 // goroutines that hold or want mu
	// A sandbox's events queue in its lane, and only the first of each lane for mu.
	// So a sandbox with a thousand events waiting takes turns with a sandbox that has one.
	lanes [lanes]sync.Mutex

	mu       sync.Mutex
	guest    eventHandler // nil once it has crashed or is closed
	tasks    map[uint64]*Task
	replies  []heldReply
	shedding *time.Timer // nil until it has had a large event
	// While [instance.complete] runs, the first operation that is made pending is left in next.
	completing bool
	next       *Call
}

// eventHandler is a [guest.Instance].
type eventHandler interface {
	Deliver(event []byte) error
	Close()
}

func newInstance(g *generation) (*instance, error) {
	in := &instance{generation: g, tasks: map[uint64]*Task{}}
	started, err := g.module.Instantiate(guest.Options{
		Memory: uint64(g.Limits.Memory), Timeout: time.Duration(g.Limits.Time), Call: in.dispatch, Log: g.log,
	})
	if err != nil {
		return nil, err
	}
	in.guest = started
	frame, err := abi.EncodeFrame(abi.Event{Type: abi.EventInit}, g.Settings)
	if err == nil {
		err = in.guest.Deliver(frame)
	}
	if err != nil {
		in.guest.Close()
		return nil, err
	}
	return in, nil
}

func (in *instance) lock() {
	in.busy.Add(1)
	in.mu.Lock()
}

// lockFor is [instance.lock] by way of a task's lane.
func (in *instance) lockFor(t *Task) {
	in.busy.Add(1)
	in.lanes[t.lane].Lock()
	in.mu.Lock()
	in.lanes[t.lane].Unlock()
}

func (in *instance) unlock() {
	in.sendRepliesLocked()
	in.mu.Unlock()
	in.busy.Add(-1)
}

// begin starts a task. It reports false if the instance was gone before the
// guest could see the task, which may then go to another.
func (in *instance) begin(t *Task, frame []byte) bool {
	in.lockFor(t)
	defer in.unlock()
	if in.guest == nil {
		return false
	}
	t.instance = in
	in.tasks[t.id] = t
	in.deliverLocked(t, frame)
	return true
}

// work runs a pending operation. If its result makes the guest start another,
// the same goroutine runs that too, which saves a wake-up.
func (in *instance) work(c *Call) {
	for c != nil {
		result := c.encode(c.deferred())
		holder := c.holder.Load()
		holder.BeginEvent()
		if err := c.checkNotPaused(holder); err != nil {
			result = failed(err)
		}
		c = in.complete(c.Task, c.number, result)
		holder.EndEvent()
	}
}

// complete delivers the result of a pending operation. It returns the first that
// the guest has made pending meanwhile, which is the caller's to do.
func (in *instance) complete(t *Task, pending uint64, result []byte) (next *Call) {
	frame, err := abi.EncodeFrame(abi.Event{Type: abi.EventResult, Task: t.id, Pending: pending, Frozen: t.frozen()}, result)
	in.lockFor(t)
	defer in.unlock()
	t.pending--
	if err == nil && in.tasks[t.id] == t {
		in.completing = true
		in.deliverLocked(t, frame)
		next, in.next, in.completing = in.next, nil, false
	}
	return next
}

// deliverLocked runs the guest on one event. in.mu must be held.
func (in *instance) deliverLocked(t *Task, frame []byte) {
	g := in.generation
	g.trace("event", t.id, frame)
	if len(frame) > largeEvent {
		defer in.noteLargeEventLocked()
	}
	if err := in.guest.Deliver(frame); err != nil {
		g.log.Error("plugin crashed", "error", err, "handler", t.handler, "tasks_lost", len(in.tasks))
		g.crashed(in, err)
		in.discardLocked(fmt.Errorf("plugin %q crashed: %w", g.Name, err))
	}
}

// discardLocked closes the guest and ends its tasks. in.mu must be held.
func (in *instance) discardLocked(cause error) {
	in.guest.Close()
	in.guest = nil
	for _, t := range in.tasks {
		t.end(cause)
		for _, undo := range t.onCrash {
			undo()
		}
	}
}

func (in *instance) close() {
	in.lock()
	defer in.unlock()
	if in.guest != nil {
		in.discardLocked(handle.ErrShuttingDown)
	}
}

// maxTrace is how much of a frame a trace shows.
const maxTrace = 512

func (g *generation) trace(what string, task uint64, frame []byte) {
	if g.Trace {
		g.log.Info("trace", "task", task, what, string(frame[:min(len(frame), maxTrace)]), "bytes", len(frame))
	}
}
