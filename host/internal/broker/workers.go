package broker

import (
	"sync"
	"time"
)

const (
	maxIdleWorkers = 32
	workerIdleTime = time.Second
)

// workers runs each function on a goroutine of its own, and keeps a few of those
// for a moment: a new one grows its stack several times on the way to a spawn.
type workers struct {
	mu   sync.Mutex
	idle []chan func()
	// sweep is set while some are idle.
	sweep *time.Timer
}

func (w *workers) run(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if last := len(w.idle) - 1; last >= 0 {
		w.idle[last] <- f
		w.idle = w.idle[:last]
		return
	}
	go func() {
		for next := make(chan func(), 1); f != nil; f = w.await(next) {
			f()
		}
	}()
}

// await returns nil if the worker is to end.
func (w *workers) await(next chan func()) func() {
	w.mu.Lock()
	if len(w.idle) == maxIdleWorkers {
		w.mu.Unlock()
		return nil
	}
	if w.idle = append(w.idle, next); w.sweep == nil {
		w.sweep = time.AfterFunc(workerIdleTime, w.dismiss)
	}
	w.mu.Unlock()
	return <-next
}

func (w *workers) dismiss() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, next := range w.idle {
		close(next)
	}
	w.idle, w.sweep = nil, nil
}
