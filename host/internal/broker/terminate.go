package broker

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes"
)

const (
	// shellSettle is how long a shell must have been without jobs before it is hung up on.
	// It may be about to run a trap, or be between two commands of one.
	shellSettle = 100 * time.Millisecond
	// reportTime bounds the wait for tasks to tell their clients how the processes ended.
	reportTime = 500 * time.Millisecond
	stopPoll   = 10 * time.Millisecond
)

// Terminate ends the process trees of all plugins in a sandbox that is
// stopping: with SIGTERM, and with SIGKILL for what is left after the grace.
// Sessions and tasks stay, so a request that waits for a process sees it exit.
func (b *Broker) Terminate(sb *sandbox.Sandbox) {
	var (
		wg          sync.WaitGroup
		interrupted atomic.Bool
	)
	scopes := b.scopesIn(sb)
	for _, s := range scopes {
		_, procs := s.gather()
		for _, p := range slices.Concat(procs...) {
			wg.Go(func() {
				if !p.hasEnded() {
					interrupted.Store(true)
				}
				p.terminate()
			})
		}
	}
	wg.Wait()
	if interrupted.Load() {
		awaitQuiet(reportTime, 2*stopPoll, func() bool { return slices.ContainsFunc(scopes, (*scope).hasTasks) })
	}
}

// terminate ends the tree because its sandbox is stopping.
func (p *proc) terminate() {
	p.mu.Lock()
	shell := p.resident && p.terminal != nil && !p.exited
	p.mu.Unlock()
	if !shell {
		p.stop(syscall.SIGTERM, p.grace, false)
		return
	}
	// An interactive shell ignores SIGTERM. SIGINT makes it drop the rest of its command list,
	// but also a trap for SIGTERM. SIGHUP ends it, and is passed on to its jobs, so that comes last.
	began := time.Now()
	if !runtimes.Observe(p.process).Catches(syscall.SIGTERM) {
		p.process.Signal(syscall.SIGINT)
	}
	p.process.SignalTree(syscall.SIGTERM, "")
	p.process.SignalTree(syscall.SIGCONT, "")
	awaitQuiet(p.grace, shellSettle, p.process.HasChildren)
	p.stop(syscall.SIGHUP, max(0, p.grace-time.Since(began)), false)
}

// stopCause says why the sandbox is stopping, if the process still ran when that began.
func (p *proc) stopCause() string {
	if p.hasEnded() {
		return p.endCause
	}
	return p.sandbox.StopCause()
}

// awaitQuiet returns once busy has been false for the time quiet, or after limit.
func awaitQuiet(limit, quiet time.Duration, busy func() bool) {
	began := time.Now()
	for busyAt := began; time.Since(began) < limit; time.Sleep(stopPoll) {
		if busy() {
			busyAt = time.Now()
		} else if time.Since(busyAt) >= quiet {
			return
		}
	}
}

// hasTasks reports whether a handler is running in the scope.
func (s *scope) hasTasks() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for n := range s.root.children {
		if strings.HasPrefix(string(n.handle), "task-") {
			return true
		}
	}
	return false
}
