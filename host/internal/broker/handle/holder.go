package handle

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
)

// Holder is one task's presence in a scope. It owns the handles for which the task
// names no other owner, and keeps in use the sessions that the task has opened.
type Holder struct {
	Scope *Scope
	Node  *Node

	task uint64
	// storeLimit is that of the plugin's version that runs the task.
	storeLimit config.Size
	sessions   []*Session // under the scope's lock
}

// Kind implements [Resource].
func (*Holder) Kind() Kind { return Kind{Prefix: "task", Noun: "task"} }

// CloseLocked implements [Resource]. The sessions stay in use until [Holder.Leave].
func (*Holder) CloseLocked() Teardown { return Teardown{} }

// NewHolder brings a task into the scope. The caller must call [Holder.Leave].
func (s *Scope) NewHolder(task uint64, storeLimit config.Size) (*Holder, error) {
	h := &Holder{Scope: s, task: task, storeLimit: storeLimit}
	var err error
	if h.Node, err = s.Add(s.root, h); err != nil {
		return nil, err
	}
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
