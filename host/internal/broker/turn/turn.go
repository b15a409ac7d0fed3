// Package turn runs pieces of work one at a time, in the order in which they asked.
// A mutex would not do: the place is taken by one goroutine, and waited for by another.
package turn

import "sync"

// Queue hands out turns. The zero Queue is ready.
type Queue struct {
	mu   sync.Mutex
	last chan struct{}
}

// Turn waits until all earlier turns are over, and then runs work. It must be called exactly once.
type Turn func(work func())

// Take returns the next turn, without waiting.
func (q *Queue) Take() Turn {
	q.mu.Lock()
	defer q.mu.Unlock()
	before, mine := q.last, make(chan struct{})
	q.last = mine
	return func(work func()) {
		defer close(mine)
		if before != nil {
			<-before
		}
		work()
	}
}
