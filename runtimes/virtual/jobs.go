package virtual

import (
	"strconv"

	"github.com/sandhost/sandhost/runtimes"
)

// Jobs implements [runtimes.JobLister]. Virtual processes have no command lines, so all that the process has started is one job.
func (p *process) Jobs(since runtimes.Mark) []runtimes.Job {
	if since == "" {
		since = runtimes.Mark(strconv.Itoa(p.PID()))
	}
	if !p.SignalTree(0, since) {
		return nil
	}
	return []runtimes.Job{{ID: p.PID(), Foreground: p.Busy(), Mark: since}}
}
