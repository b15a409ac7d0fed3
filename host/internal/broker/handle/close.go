package handle

import (
	"sync"

	"github.com/sandhost/sandhost/abi"
)

// Close closes a node and all below it. Processes and folders go in the background:
// if there are any, the channel closes when they are gone, and otherwise it is nil.
func (s *Scope) Close(n *Node) (gone <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closeLocked(n)
}

// CloseHandle is [Scope.Close] for a handle that a plugin names.
func (s *Scope) CloseHandle(h abi.Handle) (gone <-chan struct{}, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.lookupLocked(h)
	if err != nil {
		return nil, err
	}
	if n == s.root {
		return nil, abi.Errorf(abi.CodeDenied, "the sandbox's handle cannot be closed")
	}
	return s.closeLocked(n), nil
}

// IsClosed reports whether a node has closed.
func (s *Scope) IsClosed(n *Node) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return n.closed
}

// shutDown closes the whole tree, and returns when its processes and folders are gone.
func (s *Scope) shutDown() {
	if gone := s.closeAll(); gone != nil {
		<-gone
	}
}

// closeAll is [Scope.Close] for the root.
func (s *Scope) closeAll() (gone <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeKeptLocked()
	return s.closeLocked(s.root)
}

// closeLocked is [Scope.Close]. s.mu must be held.
func (s *Scope) closeLocked(n *Node) (gone <-chan struct{}) {
	if n.closed {
		return nil
	}
	if n.parent != nil {
		delete(n.parent.children, n)
	}
	var slow slowWork
	s.closeTreeLocked(n, nil, &slow)
	if len(slow.kills)+len(slow.removals) == 0 {
		return nil
	}
	return slow.start(&s.registry.cleanups)
}

// closeTreeLocked closes n and its descendants. inUse is the closing session above n,
// if that still has users. s.mu must be held.
func (s *Scope) closeTreeLocked(n *Node, inUse *Session, slow *slowWork) {
	n.closed = true
	if n.work {
		s.work--
	}
	for key, e := range n.store {
		s.storeBytes -= e.cost(key)
	}
	n.store = nil

	left := n.Resource.CloseLocked()
	if left.Kill != nil {
		slow.kills = append(slow.kills, left.Kill)
	}
	if left.Remove != nil && !s.Paused() {
		slow.removals = append(slow.removals, left.Remove)
	}
	if closed := (closedHandle{n.Handle, left.Release}); left.Readable && inUse != nil {
		inUse.remains = append(inUse.remains, closed)
	} else {
		s.forgetLocked(closed)
	}

	if session := n.Session(); session != nil && session.users > 0 {
		inUse = session
	}
	for child := range n.children {
		s.closeTreeLocked(child, inUse, slow)
	}
	n.children = nil
	n.Changed.Notify()
}

// closedHandle is a handle that has closed but is still valid.
type closedHandle struct {
	handle  abi.Handle
	release func() // may be nil
}

// forgetLocked makes a closed handle invalid. s.mu must be held.
func (s *Scope) forgetLocked(closed closedHandle) {
	delete(s.handles, closed.handle)
	if closed.release != nil {
		closed.release()
	}
}

// slowWork gathers the parts of a subtree's teardowns that run in the background.
type slowWork struct{ kills, removals []func() }

func (w slowWork) start(cleanups *sync.WaitGroup) <-chan struct{} {
	done := make(chan struct{})
	cleanups.Go(func() {
		defer close(done)
		var killed sync.WaitGroup
		for _, kill := range w.kills {
			killed.Go(kill)
		}
		killed.Wait()
		for _, remove := range w.removals {
			remove()
		}
	})
	return done
}
