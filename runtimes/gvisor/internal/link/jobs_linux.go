package link

import (
	"time"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
)

// Jobs implements [runtimes.JobLister]. An init that was saved by an older server knows of none.
func (p *Process) Jobs(since runtimes.Mark) (jobs []runtimes.Job) {
	for _, job := range callOnTree(p, wire.Jobs, string(since)) {
		// The empty mark would stand for the whole tree.
		if len(jobs) < runtimes.MaxJobs && job.Mark != "" && len(job.Mark) <= runtimes.MaxJobMark && len(job.Command) <= runtimes.MaxJobCommand {
			jobs = append(jobs, runtimes.Job{
				ID: job.ID, Command: job.Command, Age: time.Duration(max(job.AgeNanos, 0)), Foreground: job.Foreground, Mark: runtimes.Mark(job.Mark),
			})
		}
	}
	return jobs
}
