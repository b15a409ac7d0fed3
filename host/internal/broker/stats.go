package broker

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/tally"
)

// Stats describes a plugin in force. Its counts run on through reloads.
type Stats struct {
	Plugin Plugin
	tally.Totals

	Crashes     uint64
	LastCrash   string
	LastCrashAt time.Time

	InFlight, Instances, Sessions int
}

// counters is what a plugin has done, in all its generations.
type counters struct {
	requests tally.Counter

	mu          sync.Mutex
	crashes     uint64
	lastCrash   string
	lastCrashAt time.Time
}

// countersOfLocked returns a plugin's counters. b.mu must be held.
func (b *Broker) countersOfLocked(plugin string) *counters {
	if b.counters[plugin] == nil {
		b.counters[plugin] = &counters{}
	}
	return b.counters[plugin]
}

// count records that the task's request was answered, for its plugin and for the sandbox in which it ended up.
func (t *Task) count(status int, took time.Duration) {
	t.generation.counters.requests.Add(status, took)
	t.holder.Load().Scope.Requests.Add(status, took)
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
	return Stats{Totals: c.requests.Totals(), Crashes: c.crashes, LastCrash: c.lastCrash, LastCrashAt: c.lastCrashAt}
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
	return byName(all)
}

// Stats is [Broker.Stats] with only the requests and sessions of the sandbox, since it last started.
func (in Inspector) Stats() []Stats {
	set := in.Broker.Current()
	defer set.Release()
	var all []Stats
	scopes := in.scopes()
	for _, g := range set.plugins {
		stats := Stats{Plugin: g.Plugin}
		if i := slices.IndexFunc(scopes, func(s *handle.Scope) bool { return s.Plugin == g.Name }); i >= 0 {
			stats.Totals, stats.Sessions = scopes[i].Requests.Totals(), scopes[i].CountSessions()
		}
		all = append(all, stats)
	}
	return byName(all)
}

func byName(all []Stats) []Stats {
	slices.SortFunc(all, func(a, b Stats) int { return strings.Compare(a.Plugin.Name, b.Plugin.Name) })
	return all
}
