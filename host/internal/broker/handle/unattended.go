package handle

import (
	"maps"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
)

// unattendedTime bounds a job whose task is lost, if it has no timeout. The task may have been keeping the time.
const unattendedTime = 10 * time.Minute

// Unattended is a [Job] that may be able to finish without the task that owns it.
type Unattended interface {
	// RunsAlone reports whether it runs, and needs nobody to write to it or to read from it.
	RunsAlone() (alone, hasTimeout bool)
}

// letJobFinishLocked is for a task that a restore has lost. If the task owns a job that can finish, all that
// it owns goes to a subscription with no handler, which closes when that job has ended. The scope's lock must be held.
func (h *Holder) letJobFinishLocked() *Subscription {
	s, owned := h.Scope, oldestFirst(slices.Collect(maps.Keys(h.Node.children)))
	for _, n := range slices.Backward(owned) {
		job, ok := n.Resource.(Unattended)
		if !ok {
			continue
		}
		alone, hasTimeout := job.RunsAlone()
		if !alone {
			continue
		}
		sub := &Subscription{Scope: s, noHandler: true, asked: []abi.Condition{{When: abi.WhenExit, Handle: n.Handle}}}
		if !hasTimeout {
			sub.deadline = s.Sandbox.Clock.Now().Add(unattendedTime)
		}
		sub.Node = s.attachLocked(s.root, sub)
		for _, child := range owned {
			if l, ok := child.Resource.(*lock); !ok || l.heldLocked() {
				sub.Node.adoptLocked(child)
			}
		}
		return sub
	}
	return nil
}

// HasNoHandler reports whether the subscription is only to close when it fires.
func (sub *Subscription) HasNoHandler() bool { return sub.noHandler }
