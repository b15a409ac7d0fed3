package catalog

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// cache holds the result of a probe for as long as the layout stays the same.
// Callers share one probe, and hits take no lock, even while another is running.
type cache[T any] struct {
	now  func() time.Time
	load func(context.Context, *layout) T

	latest  atomic.Pointer[loaded[T]]
	mu      sync.Mutex
	loading chan struct{} // closed when the probe in flight ends; nil if there is none
}

type loaded[T any] struct {
	value  T
	layout *layout
	at     time.Time
}

// get returns the value for l, probing if there is none yet.
func (c *cache[T]) get(ctx context.Context, l *layout) (T, error) {
	if e := c.latest.Load(); e != nil && e.layout.generation >= l.generation {
		return e.value, nil
	}
	return c.refresh(ctx, l)
}

// refresh is like get, but takes no value older than recheckInterval.
func (c *cache[T]) refresh(ctx context.Context, l *layout) (T, error) {
	oldest := c.now().Add(-recheckInterval)
	for {
		c.mu.Lock()
		if e := c.latest.Load(); e != nil && e.layout.generation >= l.generation && e.at.After(oldest) {
			c.mu.Unlock()
			return e.value, nil
		}
		if c.loading == nil {
			c.loading = make(chan struct{})
			// One caller giving up must not leave a failed probe for the rest.
			go c.fill(context.WithoutCancel(ctx), l)
		}
		done := c.loading
		c.mu.Unlock()

		select {
		case <-done:
		case <-ctx.Done():
			var zero T
			return zero, ctx.Err()
		}
	}
}

func (c *cache[T]) fill(ctx context.Context, l *layout) {
	value := c.load(ctx, l)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.latest.Store(&loaded[T]{value: value, layout: l, at: c.now()})
	close(c.loading)
	c.loading = nil
}
