package broker

import "sync"

// lease keeps awake the sandbox that a task has entered, for as long as the task
// or the sending of its reply lasts.
type lease struct {
	mu    sync.Mutex
	refs  int
	leave func() // nil unless the task has entered a sandbox
}

func (l *lease) retain() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refs++
}

func (l *lease) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refs--
	if l.refs == 0 && l.leave != nil {
		l.leave()
		l.leave = nil
	}
}

// replace leaves the sandbox that the task had entered before, if any.
func (l *lease) replace(leave func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.leave != nil {
		l.leave()
	}
	l.leave = leave
}
