package gvisor

import (
	"context"
	"sync"
	"time"

	"github.com/sandhost/sandhost/runtimes/namespace"
)

// refillAfter lets the new sandbox run its first command before the next takes the processors.
const refillAfter = 50 * time.Millisecond

// spare keeps one machine ready, once a sandbox has booted. Starting gVisor is nearly all of a boot.
type spare struct {
	mu sync.Mutex
	// next gives the machine once it has started, or nil after a failure. It is nil while none is coming.
	next chan *machine
	kind namespace.CellKind
	// hurry ends the wait before the next starts, and cancel its start.
	hurry, cancel func()
	closed        bool
}

// take returns the machine, or nil. It waits for one that is on its way.
// One of another kind is closed, so that the kind last used is the one kept ready.
func (s *spare) take(kind namespace.CellKind) *machine {
	s.mu.Lock()
	next, fits, hurry, cancel := s.next, s.kind == kind && !s.closed, s.hurry, s.cancel
	s.next = nil
	s.mu.Unlock()
	switch {
	case next == nil:
		return nil
	case fits:
		hurry()
	default:
		cancel()
	}
	m := <-next
	if m != nil && (!fits || m.hasEnded()) {
		_ = m.Close() // it has no files
		return nil
	}
	return m
}

// refillSoon has start make the next machine, unless one is coming.
func (s *spare) refillSoon(kind namespace.CellKind, start func(context.Context) (*machine, error)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || s.next != nil {
		return
	}
	next := make(chan *machine, 1)
	ctx, cancel := context.WithCancel(context.Background())
	waiting, hurry := context.WithTimeout(ctx, refillAfter)
	s.next, s.kind, s.hurry, s.cancel = next, kind, hurry, cancel
	go func() {
		defer cancel()
		var m *machine
		if <-waiting.Done(); ctx.Err() == nil {
			m, _ = start(ctx) // the next boot reports what is wrong
		}
		next <- m
	}()
}

func (s *spare) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.take(namespace.CellKind{})
}
