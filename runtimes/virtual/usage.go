package virtual

import (
	"syscall"

	"github.com/sandhost/sandhost/runtimes"
)

// Flush has nothing to do, as virtual processes write straight to their logs.
func (*process) Flush() {}

// Catches knows of no handler, as the shell keeps its traps to itself.
func (*process) Catches(syscall.Signal) bool { return false }

// Usage reports no processor time, as virtual processes run on the server's own threads.
func (p *process) Usage(since runtimes.Mark) runtimes.Usage {
	return runtimes.Usage{Spawned: p.SignalTree(0, since)}
}
