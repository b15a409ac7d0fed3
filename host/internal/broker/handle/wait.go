package handle

import (
	"context"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/notify"
)

// maxMillis is a century, which keeps any sum of times from overflowing.
const maxMillis = 100 * 365 * 24 * 3600 * 1000

// Millis converts a duration of the ABI. A negative one counts as 0.
func Millis(n int64) time.Duration {
	return time.Duration(max(0, min(n, maxMillis))) * time.Millisecond
}

// Condition is something to wait for. It also ends a wait by the closing of its node.
type Condition struct {
	Node *Node
	// Holds tests the condition and fills in what it found. Nil never holds.
	Holds func(*abi.Fired) bool
	// Signal fires when the answer may have changed, as [Node.Changed] does.
	Signal *notify.Signal
	// WorthWaking, if set, filters Signal: the waiter wakes only when it returns true. Any goroutine may call it.
	WorthWaking func() bool
	// Recheck says how soon the answer may change with no signal.
	Recheck func() time.Duration
	// Settles says that closing the node will soon make the condition hold by itself.
	Settles bool
}

// Test returns the first condition that holds.
func (s *Scope) Test(conditions []Condition) (abi.Fired, bool) {
	for i, c := range conditions {
		fired := abi.Fired{Index: i}
		if c.Holds != nil && c.Holds(&fired) {
			s.flushOwner(c.Node)
			return fired, true
		}
		if !c.Settles && s.IsClosed(c.Node) {
			return abi.Fired{Index: i, Closed: true}, true
		}
	}
	return abi.Fired{}, false
}

// flushOwner calls [Job.Flush] on the owner of n, if that is a job.
func (s *Scope) flushOwner(n *Node) {
	s.mu.Lock()
	parent := n.parent
	s.mu.Unlock()
	if parent == nil {
		return
	}
	if job, ok := parent.Resource.(Job); ok {
		job.Flush()
	}
}

// Await blocks until a condition holds, the timeout passes unless it is 0, or ctx ends.
// The timeout does not count the time for which the sandbox is frozen.
func (s *Scope) Await(ctx context.Context, conditions []Condition, timeout time.Duration) (abi.Fired, error) {
	wake := make(chan struct{}, 1)
	for _, c := range conditions {
		c.Node.Changed.Watch(wake)
		defer c.Node.Changed.Unwatch(wake)
		if c.Signal != nil {
			c.Signal.WatchFor(wake, c.WorthWaking)
			defer c.Signal.Unwatch(wake)
		}
	}
	clock := &s.Sandbox.Clock
	deadline := clock.Now().Add(Millis(maxMillis))
	if timeout > 0 {
		deadline = clock.Now().Add(timeout)
	}
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		if fired, ok := s.Test(conditions); ok {
			return fired, nil
		}
		pause := deadline.Sub(clock.Now())
		if pause <= 0 {
			return abi.Fired{Index: abi.TimedOut}, nil
		}
		for _, c := range conditions {
			if c.Recheck != nil {
				pause = min(pause, c.Recheck())
			}
		}
		thawed := clock.Thawed()
		if thawed == nil {
			timer.Reset(pause)
		}
		select {
		case <-wake:
		case <-thawed:
		case <-timer.C:
		case <-s.paused:
			return abi.Fired{}, ErrPaused
		case <-ctx.Done():
			return abi.Fired{}, ErrCancelled
		}
	}
}
