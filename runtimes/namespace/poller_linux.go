package namespace

import (
	"sync"
	"time"
)

const (
	// shortestPause and longestPause bound the time between two polls.
	shortestPause, longestPause = 10 * time.Millisecond, time.Second
	// maxMeasuring bounds the sandboxes that one watch measures at the same time.
	maxMeasuring = 4
)

// poller is the loop of the disk watch and of the memory watch. Its goroutine runs only while there is a sandbox to watch.
type poller struct {
	// mu also guards the watch that embeds the poller.
	mu      sync.Mutex
	running bool
	poke    chan struct{}
	// measuring has an element for each measurement in progress.
	measuring chan struct{}
}

// startLocked starts the loop unless it is running. The loop calls pollLocked, under p.mu,
// which returns the time until the next call, or false to end the loop. p.mu must be held.
func (p *poller) startLocked(pollLocked func() (pause time.Duration, again bool)) {
	if p.poke == nil {
		p.poke, p.measuring = make(chan struct{}, 1), make(chan struct{}, maxMeasuring)
	}
	if p.running {
		return
	}
	p.running = true
	go func() {
		for {
			p.mu.Lock()
			pause, again := pollLocked()
			p.running = again
			p.mu.Unlock()
			if !again {
				return
			}
			select {
			case <-time.After(max(pause, shortestPause)):
			case <-p.poke:
			}
		}
	}()
}

// wake ends the current pause.
func (p *poller) wake() {
	select {
	case p.poke <- struct{}{}:
	default:
	}
}
