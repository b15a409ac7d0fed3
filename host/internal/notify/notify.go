// Package notify lets one goroutine wait for a change in any of several things.
package notify

import (
	"slices"
	"sync"
)

// Signal tells its watchers that something has changed. The zero Signal is ready.
type Signal struct {
	mu       sync.Mutex
	watchers []watcher
}

type watcher struct {
	wake chan<- struct{}
	when func() bool
}

// Watch has each later change leave a token in wake, which needs room for one.
func (s *Signal) Watch(wake chan<- struct{}) { s.WatchFor(wake, nil) }

// WatchFor is [Signal.Watch] for the changes after which when is true. It runs in
// [Signal.Notify], since waking a goroutine to ask costs more than most tests do.
func (s *Signal) WatchFor(wake chan<- struct{}, when func() bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers = append(s.watchers, watcher{wake, when})
}

// Unwatch undoes one [Signal.Watch].
func (s *Signal) Unwatch(wake chan<- struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.watchers, func(w watcher) bool { return w.wake == wake }); i >= 0 {
		s.watchers = slices.Delete(s.watchers, i, i+1)
	}
}

// Notify wakes the watchers. It never blocks.
func (s *Signal) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.watchers {
		if w.when != nil && !w.when() {
			continue
		}
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}
