// Package tally counts answered requests, and the times that they took.
package tally

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// recentRequests is how many of the latest requests the percentiles cover.
const recentRequests = 512

// latencyBounds are the upper ends, in seconds, of the buckets of [Totals.Buckets].
var latencyBounds = [...]float64{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300}

// Totals is what a [Counter] has counted.
type Totals struct {
	// Requests counts the answered ones by HTTP status.
	Requests map[int]uint64
	// Seconds sums their times to the start of the reply, and Buckets counts
	// those that took at most so many seconds.
	Seconds float64
	Buckets map[float64]uint64
	// Median and P95 cover the latest requests.
	Median, P95 time.Duration
}

// Counter counts requests. The zero value has none. It is safe for concurrent use.
type Counter struct {
	mu       sync.Mutex
	requests map[int]uint64
	seconds  float64
	buckets  [len(latencyBounds)]uint64
	recent   []time.Duration
	total    uint64
}

// Add counts one request.
func (c *Counter) Add(status int, took time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.requests == nil {
		c.requests = map[int]uint64{}
	}
	c.requests[status]++
	c.seconds += took.Seconds()
	if i, _ := slices.BinarySearch(latencyBounds[:], took.Seconds()); i < len(c.buckets) {
		c.buckets[i]++
	}
	if len(c.recent) < recentRequests {
		c.recent = append(c.recent, 0)
	}
	c.recent[c.total%recentRequests] = took
	c.total++
}

// Totals returns the counts so far.
func (c *Counter) Totals() Totals {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := Totals{Requests: maps.Clone(c.requests), Seconds: c.seconds, Buckets: map[float64]uint64{}}
	var within uint64
	for i, bound := range latencyBounds {
		within += c.buckets[i]
		t.Buckets[bound] = within
	}
	if times := slices.Sorted(slices.Values(c.recent)); len(times) > 0 {
		t.Median, t.P95 = times[len(times)/2], times[len(times)*95/100]
	}
	return t
}
