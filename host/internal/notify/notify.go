// Package notify lets one goroutine wait for a change in any of several things.
package notify

import (
	"slices"
	"sync"
)

// Signal tells its watchers that something has changed. The zero Signal is ready.
type Signal struct {
	mu       sync.Mutex
	watchers []chan<- struct{}
}

// Watch has each later change leave a token in wake, which needs room for one.
func (s *Signal) Watch(wake chan<- struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers = append(s.watchers, wake)
}

// Unwatch undoes one [Signal.Watch].
func (s *Signal) Unwatch(wake chan<- struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.watchers, wake); i >= 0 {
		s.watchers = slices.Delete(s.watchers, i, i+1)
	}
}

// Notify wakes the watchers. It never blocks.
func (s *Signal) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, wake := range s.watchers {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}
