package namespace

import "github.com/sandhost/sandhost/runtimes"

// Jobs implements [runtimes.JobLister].
func (p *process) Jobs(since runtimes.Mark) []runtimes.Job { return runtimes.JobsOf(p.Process, since) }
