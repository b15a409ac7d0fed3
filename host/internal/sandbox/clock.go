package sandbox

import (
	"context"
	"sync"
	"time"
)

// Clock measures the time in which a sandbox's processes can run. It stands
// still while they are frozen for a snapshot or fork, so that no timeout counts
// that time. The zero value is ready, and is safe for concurrent use.
type Clock struct {
	mu       sync.Mutex
	frozen   time.Duration // the sum of the freezes that are over
	frozenAt time.Time
	freezes  int           // counts those in force
	thawed   chan struct{} // nil unless the clock is frozen
}

// Freeze stops the clock until thaw is called, and that of any other freeze.
func (c *Clock) Freeze() (thaw func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.freezes++; c.freezes == 1 {
		c.frozenAt, c.thawed = time.Now(), make(chan struct{})
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.freezes--; c.freezes == 0 {
			close(c.thawed)
			c.frozen, c.thawed = c.frozen+time.Since(c.frozenAt), nil
		}
	}
}

// Resume has a new clock go on from a saved [Clock.Now]. All the time since counts as frozen.
func (c *Clock) Resume(reading time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.frozen = max(0, time.Since(reading))
}

// Thawed returns a channel that is closed when the present freeze ends, or nil if there is none.
func (c *Clock) Thawed() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.thawed
}

// AwaitThaw returns when the clock runs.
func (c *Clock) AwaitThaw() {
	if thawed := c.Thawed(); thawed != nil {
		<-thawed
	}
}

// Now returns the real time less [Clock.Frozen]. It is only for measuring durations.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.thawed != nil {
		return c.frozenAt.Add(-c.frozen)
	}
	return time.Now().Add(-c.frozen)
}

// Frozen returns how long the clock has stood still in all.
func (c *Clock) Frozen() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.thawed != nil {
		return c.frozen + time.Since(c.frozenAt)
	}
	return c.frozen
}

// AfterFunc is [time.AfterFunc] on this clock.
func (c *Clock) AfterFunc(d time.Duration, f func()) (stop func()) {
	var (
		mu       sync.Mutex
		timer    *time.Timer // nil once it is stopped
		deadline = c.Now().Add(d)
	)
	due := func() bool {
		c.AwaitThaw()
		mu.Lock()
		defer mu.Unlock()
		left := deadline.Sub(c.Now())
		if timer != nil && left > 0 {
			timer.Reset(left)
		}
		return timer != nil && left <= 0
	}
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(d, func() {
		if due() {
			f()
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			timer.Stop()
			timer = nil
		}
	}
}

// WithTimeout is [context.WithTimeout] on this clock. Once the time is up,
// [context.Cause] returns [context.DeadlineExceeded], but Err returns [context.Canceled].
func (c *Clock) WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := c.AfterFunc(d, func() { cancel(context.DeadlineExceeded) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
