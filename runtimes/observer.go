package runtimes

import (
	"syscall"
	"time"
)

// Observer is what a [Process] may also offer, as those of the operating system do.
type Observer interface {
	// Flush returns when all that the tree has written so far is delivered.
	Flush()
	// Catches reports whether the process has a handler for a signal.
	Catches(syscall.Signal) bool
	Usage(since Mark) Usage
	// PID is the id by which the sandbox's processes know the process.
	PID() int
}

// Usage is what a process tree has been doing.
type Usage struct {
	// Spawned says that a process which started after a given mark still runs.
	Spawned bool
	// CPU is the processor time of the tree's processes, and of the children that they have reaped.
	CPU time.Duration
}

// Observe returns the process as an [Observer], or else one that knows of nothing.
func Observe(p Process) Observer {
	if o, ok := p.(Observer); ok {
		return o
	}
	return unobserved{}
}

type unobserved struct{}

func (unobserved) PID() int                    { return 0 }
func (unobserved) Flush()                      {}
func (unobserved) Catches(syscall.Signal) bool { return false }
func (unobserved) Usage(Mark) Usage            { return Usage{} }
