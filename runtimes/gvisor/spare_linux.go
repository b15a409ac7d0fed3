package gvisor

import (
	"context"
	"sync"
	"time"
)

// refillAfter lets the new sandbox run its first command before the next takes the processors.
const refillAfter = 50 * time.Millisecond

// spare keeps one machine ready, once a sandbox of its kind has booted. Starting gVisor is nearly all of a boot.
type spare struct {
	mu sync.Mutex
	// next gives the machine once it has started, or nil after a failure. It is nil while none is coming.
	next chan *machine
	// hurry ends the wait before the next starts, and cancel its start.
	hurry, cancel func()
	closed        bool
}

// take returns the machine, or nil. It waits for one that is on its way.
func (s *spare) take() *machine {
	s.mu.Lock()
	next, hurry := s.next, s.hurry
	s.next = nil
	s.mu.Unlock()
	if next == nil {
		return nil
	}
	hurry()
	m := <-next
	if m != nil && m.hasEnded() {
		_ = m.Close() // it has no files
		return nil
	}
	return m
}

// refillSoon has start make the next machine, unless one is coming.
func (s *spare) refillSoon(start func(context.Context) (*machine, error)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || s.next != nil {
		return
	}
	next := make(chan *machine, 1)
	ctx, cancel := context.WithCancel(context.Background())
	waiting, hurry := context.WithTimeout(ctx, refillAfter)
	s.next, s.hurry, s.cancel = next, hurry, cancel
	go func() {
		defer cancel()
		var m *machine
		if <-waiting.Done(); ctx.Err() == nil {
			m, _ = start(ctx) // the next boot reports what is wrong
		}
		next <- m
	}()
}

func (s *spare) close() error {
	s.mu.Lock()
	if s.closed = true; s.next != nil {
		s.cancel()
	}
	s.mu.Unlock()
	if m := s.take(); m != nil {
		return m.Close()
	}
	return nil
}
