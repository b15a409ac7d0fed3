// Package supervise has what it takes to keep a program of sandbox.toml running
// in a sandbox: starting and stopping it, its last lines, and the pause before a restart.
package supervise

import (
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes"
)

// Process is a program that has been started.
type Process struct {
	runtimes.Process
	sandbox *sandbox.Sandbox
	grace   time.Duration
}

// Start starts a program as a command would be, with env over the sandbox's
// variables. The folder of spec is relative to the workspace, and its Env is not used.
func Start(b *broker.Broker, sb *sandbox.Sandbox, spec runtimes.Spec, env map[string]string) (*Process, error) {
	set := b.Current()
	path := sb.Runtimes(set.Catalog).Path()
	set.Release()
	spec.Dir = sb.Abs(spec.Dir)
	spec.Env = sb.Environ(map[string]string{"PATH": path, "PWD": spec.Dir}, env)
	p, err := sb.Start(spec)
	if err != nil {
		return nil, err
	}
	return &Process{Process: p, sandbox: sb, grace: b.KillGrace}, nil
}

// Release ends the program's whole tree, and frees what it holds. It is called once.
func (p *Process) Release() {
	p.sandbox.StopTree(p.Process, syscall.SIGTERM, "", p.grace)
	p.Close()
	p.sandbox.Ended()
}

const firstPause, lastPause = 250 * time.Millisecond, 30 * time.Second

// Backoff gives pauses that double from 0.25 s to 30 s. They start over once a
// program has run for that long.
type Backoff struct {
	// Count is the number of pauses since then.
	Count int
}

// Next returns the pause after a run.
func (b *Backoff) Next(ranFor time.Duration) time.Duration {
	if ranFor >= lastPause {
		b.Count = 0
	}
	b.Count++
	return min(firstPause<<min(b.Count-1, 16), lastPause)
}

// Tail keeps the last Lines lines. It is safe for concurrent use.
type Tail struct {
	Lines int

	mu   sync.Mutex
	kept []string
}

// Add appends a line.
func (t *Tail) Add(line string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept[max(0, len(t.kept)-t.Lines+1):], line)
}

func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.Join(t.kept, "\n")
}
