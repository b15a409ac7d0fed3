package runtimes

import "time"

// The limits of what a [JobLister] returns.
const (
	MaxJobs       = 32
	MaxJobCommand = 4 << 10
	MaxJobMark    = 4 << 10
)

// JobLister is a [Process] that can say what else runs in its tree.
type JobLister interface {
	// Jobs returns the jobs begun after a mark, oldest first.
	Jobs(since Mark) []Job
}

// Job is a program that a process has started or left behind, with its descendants. A shell's pipeline is one job.
type Job struct {
	// ID tells it from the other jobs of the tree, for as long as it runs.
	ID int
	// Command is its command line, and Age how long it has run. Each is zero where the level does not know.
	Command string
	Age     time.Duration
	// Foreground says that it has the terminal.
	Foreground bool
	// Mark narrows [Process.SignalTree] to this job.
	Mark Mark
}

// JobsOf returns a process's jobs since a mark, or none if it is no [JobLister].
func JobsOf(p Process, since Mark) []Job {
	if lister, ok := p.(JobLister); ok {
		return lister.Jobs(since)
	}
	return nil
}
