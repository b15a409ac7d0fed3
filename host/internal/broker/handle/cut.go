package handle

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// A guest's tasks cannot be saved, so a saved tree has lost them, as in a crash. To lose as
// few as it can, and those only where they wait, a [Cut] brings them to rest in three steps:
//
//  1. For up to finishTime all goes on, until each task has ended or has waited for restTime.
//  2. No task starts and no wait ends. For up to workTime, the tasks that work go on to their next wait.
//  3. No guest gets any event.
const (
	finishTime = 300 * time.Millisecond
	restTime   = 50 * time.Millisecond
	workTime   = 3 * time.Second
	restPoll   = time.Millisecond
)

// What a [Cut] holds back, in steps 2 and 3.
const (
	holdWaits int32 = iota + 1
	holdEvents
)

// Holdable is a [Resource] that changes by itself, and must stand still to be saved.
type Holdable interface {
	Resource
	// Hold returns once no byte moves. It is called without the scope's lock. After an error nothing is held.
	Hold() (release func(), err error)
}

// Cut keeps all that plugins hold in one sandbox from changing, until [Cut.Resume] or [Cut.End].
type Cut struct {
	registry *Registry
	sandbox  *sandbox.Sandbox
	holds    atomic.Int32
	over     chan struct{}

	held     map[*Node]bool
	releases []func()
}

// Cut brings a sandbox's tasks to rest, freezes its clock, and holds its resources. Cuts of one sandbox must not overlap.
func (r *Registry) Cut(ctx context.Context, sb *sandbox.Sandbox) (*Cut, error) {
	c := &Cut{registry: r, sandbox: sb, over: make(chan struct{}), held: map[*Node]bool{}}
	r.setCut(sb, c)
	c.awaitTasks(ctx, finishTime, func(h *Holder) bool { return h.waits > 0 && time.Since(h.waitingSince) >= restTime })
	c.holds.Store(holdWaits)
	c.awaitTasks(ctx, workTime, func(h *Holder) bool { return h.waits > 0 })
	c.holds.Store(holdEvents)
	c.awaitTasks(ctx, 0, func(h *Holder) bool { return h.events == 0 }) // a guest's time limit bounds this
	c.releases = append(c.releases, sb.Clock.Freeze())
	err := context.Cause(ctx)
	if err == nil {
		err = c.holdResources()
	}
	if err != nil {
		c.Resume()
		return nil, err
	}
	return c, nil
}

// setCut gives a cut, or nil, to the sandbox's scopes and to those that it gets later.
func (r *Registry) setCut(sb *sandbox.Sandbox, c *Cut) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cuts[sb] = c; c == nil {
		delete(r.cuts, sb)
	}
	for _, p := range r.plugins {
		if s := p.scopes[sb]; s != nil {
			s.cut.Store(c)
		}
	}
}

// awaitTasks returns when all tasks are ready, when ctx ends, or after limit unless that is 0.
// Ready is called with the scope's lock held.
func (c *Cut) awaitTasks(ctx context.Context, limit time.Duration, ready func(*Holder) bool) {
	busy := func(s *Scope) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		for n := range s.root.children {
			if h, ok := n.Resource.(*Holder); ok && !ready(h) {
				return true
			}
		}
		return false
	}
	for began := time.Now(); slices.ContainsFunc(c.registry.InSandbox(c.sandbox), busy); time.Sleep(restPoll) {
		if ctx.Err() != nil || limit > 0 && time.Since(began) > limit {
			return
		}
	}
}

func (c *Cut) holdResources() error {
	var nodes []*Node
	for _, s := range c.registry.InSandbox(c.sandbox) {
		s.mu.Lock()
		for _, n := range s.handles {
			if _, ok := n.Resource.(Holdable); ok && !n.closed {
				nodes = append(nodes, n)
			}
		}
		s.mu.Unlock()
	}
	for _, n := range nodes {
		release, err := n.Resource.(Holdable).Hold()
		if err != nil {
			return err
		}
		c.held[n], c.releases = true, append(c.releases, release)
	}
	return nil
}

// Resume lets all go on, as if nothing had happened.
func (c *Cut) Resume() {
	for _, release := range slices.Backward(c.releases) {
		release()
	}
	c.registry.setCut(c.sandbox, nil)
	c.holds.Store(0) // the scopes of a paused sandbox still have this cut
	close(c.over)
}

// End is [Registry.EndSandbox] for a sandbox whose machine has been saved and closed. It leaves the sandbox's files as they are.
func (c *Cut) End() {
	var gone []<-chan struct{}
	for _, s := range c.registry.forgetSandbox(c.sandbox) {
		close(s.paused)
		gone = append(gone, s.closeAll())
	}
	// Only now, so that no stream tells its client of an exit that the saved process has not had.
	c.Resume()
	for _, done := range gone {
		if done != nil {
			<-done
		}
	}
}

// Paused reports whether the scope has ended with [Cut.End], and so may live on in another.
func (s *Scope) Paused() bool {
	select {
	case <-s.paused:
		return true
	default:
		return false
	}
}

// lockPastCut waits for the end of a cut that has reached that step, and locks s.mu.
func (s *Scope) lockPastCut(step int32) {
	for {
		s.mu.Lock()
		c := s.cut.Load()
		if c == nil || c.holds.Load() < step {
			return
		}
		s.mu.Unlock()
		<-c.over
	}
}

// BeginWait marks the task as waiting for something that may take any time. The caller must call [Holder.EndWait].
func (h *Holder) BeginWait() {
	h.Scope.mu.Lock()
	defer h.Scope.mu.Unlock()
	h.waits++
	h.waitingSince = time.Now()
}

// EndWait blocks for as long as a [Cut] keeps the task at rest.
func (h *Holder) EndWait() {
	h.Scope.lockPastCut(holdWaits)
	defer h.Scope.mu.Unlock()
	h.waits--
}

// BeginEvent blocks until the task's guest may get an event. The caller must call [Holder.EndEvent] after that event.
func (h *Holder) BeginEvent() {
	h.Scope.lockPastCut(holdEvents)
	defer h.Scope.mu.Unlock()
	h.events++
}

// EndEvent follows [Holder.BeginEvent].
func (h *Holder) EndEvent() {
	h.Scope.mu.Lock()
	defer h.Scope.mu.Unlock()
	h.events--
}
