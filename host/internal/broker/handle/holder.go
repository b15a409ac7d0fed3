package handle

import (
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/principal"
)

// Holder is one task's presence in a scope. It owns the handles for which the task
// names no other owner, and keeps in use the sessions that the task has opened.
type Holder struct {
	Scope *Scope
	Node  *Node

	task   uint64
	caller principal.Principal
	// storeLimit is that of the plugin's version that runs the task.
	storeLimit config.Size

	// Under the scope's lock.
	sessions []*Session
	// These tell a [Cut] what the task is doing.
	waits, events int
	waitingSince  time.Time
}

// Kind implements [Resource].
func (*Holder) Kind() Kind { return Kind{Prefix: "task", Noun: "task"} }

// CloseLocked implements [Resource]. The sessions stay in use until [Holder.Leave].
func (*Holder) CloseLocked() Teardown { return Teardown{} }

// SaveLocked implements [Resource]. The task is lost, but a restore needs to know who its rescues run for.
func (h *Holder) SaveLocked(*Saver) any { return savedHolder{Caller: h.caller} }

type savedHolder struct{ Caller principal.Principal }

func restoreHolder(r *Restoring, n *Node, saved savedHolder) (Resource, error) {
	return &Holder{Scope: r.Scope, Node: n, task: restoredTask, caller: r.callerFor(saved.Caller)}, nil
}

// restoredTask is the number of every task in a restored tree. No real one has it.
const restoredTask = 0

// NewHolder brings a task that is running into the scope. The caller must call [Holder.Leave].
func (s *Scope) NewHolder(task uint64, caller principal.Principal, storeLimit config.Size) (*Holder, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.newHolderLocked(task, caller, storeLimit)
}

// Admit is [Scope.NewHolder] for a new task, which waits while the sandbox is being saved.
func (s *Scope) Admit(task uint64, caller principal.Principal, storeLimit config.Size) (*Holder, error) {
	s.lockPastCut(holdWaits)
	defer s.mu.Unlock()
	return s.newHolderLocked(task, caller, storeLimit)
}

// newHolderLocked is [Scope.NewHolder]. s.mu must be held.
func (s *Scope) newHolderLocked(task uint64, caller principal.Principal, storeLimit config.Size) (*Holder, error) {
	if err := s.checkRoomLocked(s.root); err != nil {
		return nil, err
	}
	h := &Holder{Scope: s, task: task, caller: caller, storeLimit: storeLimit}
	h.Node = s.attachLocked(s.root, h)
	return h, nil
}

// Owner looks up an owner, which by default is the task itself.
func (h *Holder) Owner(owner abi.Handle) (*Node, error) {
	if owner == "" {
		return h.Node, nil
	}
	return h.Scope.Lookup(owner)
}

// Leave closes all that the task owns, and ends its use of sessions.
func (h *Holder) Leave() {
	s := h.Scope
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeLocked(h.Node)
	for _, session := range h.sessions {
		session.leaveLocked()
	}
	h.sessions = nil
}

// TakeOver moves all that carrier owns to the task, and closes carrier. It
// reports false if either was closed already.
func (h *Holder) TakeOver(carrier *Node) bool {
	s := h.Scope
	s.mu.Lock()
	defer s.mu.Unlock()
	if carrier.closed || h.Node.closed {
		return false
	}
	for child := range carrier.children {
		h.Node.adoptLocked(child)
	}
	if carrier.work {
		s.markWorkLocked(h.Node)
	}
	s.closeLocked(carrier)
	return true
}

// HasTasks reports whether a handler is running in the scope.
func (s *Scope) HasTasks() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for n := range s.root.children {
		if _, ok := n.Resource.(*Holder); ok {
			return true
		}
	}
	return false
}
