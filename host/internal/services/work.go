package services

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes"
)

const (
	// busyShare is the part of a core above which a service counts as working.
	busyShare = 0.02
	// leastCPU is two ticks of the kernel's accounting, since a single one can be a timer's.
	leastCPU = 20 * time.Millisecond
)

// Working reports whether a service in the sandbox does more than wait for requests.
func (m *Manager) Working(sb *sandbox.Sandbox) bool {
	m.mu.Lock()
	runs := slices.Collect(maps.Values(m.runs[sb]))
	m.mu.Unlock()
	return slices.ContainsFunc(runs, func(r *run) bool {
		a := r.activity.Load()
		return a != nil && a.working()
	})
}

// activity watches a service's process tree from the moment when it listens.
type activity struct {
	id        runtimes.ID
	process   runtimes.Observer
	listening runtimes.Mark

	mu       sync.Mutex
	lookedAt time.Time
	cpu      time.Duration
}

func watchActivity(p runtimes.Process) *activity {
	mark, observer := p.Mark(), runtimes.Observe(p)
	return &activity{id: runtimes.IDOf(p), process: observer, listening: mark, lookedAt: time.Now(), cpu: observer.Usage(mark).CPU}
}

// working reports whether the tree has a process that began after it listened,
// such as a kernel or a build, or has computed since the last call.
func (a *activity) working() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	usage := a.process.Usage(a.listening)
	used, passed := usage.CPU-a.cpu, time.Since(a.lookedAt)
	a.cpu, a.lookedAt = usage.CPU, time.Now()
	return usage.Spawned || used >= leastCPU && used.Seconds() > busyShare*passed.Seconds()
}
