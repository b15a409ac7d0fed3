package namespace

import (
	"syscall"

	"github.com/sandhost/sandhost/runtimes"
)

var _ runtimes.Observer = (*process)(nil)

func (p *process) Flush() { runtimes.Observe(p.Process).Flush() }

// ID is [runtimes.Identified].
func (p *process) ID() runtimes.ID { return runtimes.IDOf(p.Process) }

func (p *process) PID() int { return runtimes.Observe(p.Process).PID() }

func (p *process) Catches(sig syscall.Signal) bool { return runtimes.Observe(p.Process).Catches(sig) }

func (p *process) Usage(since runtimes.Mark) runtimes.Usage {
	return runtimes.Observe(p.Process).Usage(since)
}
