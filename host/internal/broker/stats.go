package broker

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// recentRequests is how many of a plugin's latest requests its percentiles cover.
const recentRequests = 512

// latencyBounds are the upper ends, in seconds, of the buckets of [Stats.Buckets].
var latencyBounds = [...]float64{0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300}

// Stats describes a plugin in force. Its counts run on through reloads.
type Stats struct {
	Plugin Plugin
	// Requests counts the answered ones by HTTP status.
	Requests map[int]uint64
	// Seconds sums their times to the start of the reply, and Buckets counts
	// those that took at most so many seconds.
	Seconds float64
	Buckets map[float64]uint64
	// Median and P95 cover the latest requests.
	Median, P95 time.Duration

	Crashes     uint64
	LastCrash   string
	LastCrashAt time.Time

	InFlight, Instances, Sessions int
}

// counters is what a plugin has done, in all its generations.
type counters struct {
	mu          sync.Mutex
	requests    map[int]uint64
	seconds     float64
	buckets     [len(latencyBounds)]uint64
	recent      []time.Duration
	total       uint64
	crashes     uint64
	lastCrash   string
	lastCrashAt time.Time
}

// countersOfLocked returns a plugin's counters. b.mu must be held.
func (b *Broker) countersOfLocked(plugin string) *counters {
	if b.counters[plugin] == nil {
		b.counters[plugin] = &counters{requests: map[int]uint64{}}
	}
	return b.counters[plugin]
}

func (c *counters) answered(status int, took time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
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

func (c *counters) crashed(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.crashes++
	c.lastCrash, c.lastCrashAt = cause.Error(), time.Now()
}

func (c *counters) snapshot() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := Stats{
		Requests: maps.Clone(c.requests), Seconds: c.seconds, Buckets: map[float64]uint64{},
		Crashes: c.crashes, LastCrash: c.lastCrash, LastCrashAt: c.lastCrashAt,
	}
	var within uint64
	for i, bound := range latencyBounds {
		within += c.buckets[i]
		s.Buckets[bound] = within
	}
	if times := slices.Sorted(slices.Values(c.recent)); len(times) > 0 {
		s.Median, s.P95 = times[len(times)/2], times[len(times)*95/100]
	}
	return s
}

// Stats describes the plugins in force, by name.
func (b *Broker) Stats() []Stats {
	set := b.Current()
	defer set.Release()
	var all []Stats
	for _, g := range set.plugins {
		stats := g.counters.snapshot()
		stats.Plugin, stats.InFlight = g.Plugin, int(g.requests.Used())
		g.mu.Lock()
		stats.Instances = len(g.instances)
		g.mu.Unlock()
		for _, s := range b.scopes.OfPlugin(g.Name) {
			stats.Sessions += s.CountSessions()
		}
		all = append(all, stats)
	}
	slices.SortFunc(all, func(a, b Stats) int { return strings.Compare(a.Plugin.Name, b.Plugin.Name) })
	return all
}
