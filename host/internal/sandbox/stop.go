package sandbox

import (
	"syscall"
	"time"

	"github.com/sandhost/sandhost/runtimes"
)

// BeginStop records why the sandbox is stopping, in a sentence. No process can be started in it afterwards.
func (s *Sandbox) BeginStop(cause string) { s.stopCause.Store(&cause) }

// StopCause returns what [Sandbox.BeginStop] was given, or "" before that.
func (s *Sandbox) StopCause() string {
	if cause := s.stopCause.Load(); cause != nil {
		return *cause
	}
	return ""
}

// StopTree is [runtimes.Stop] with a grace that is measured on the sandbox's clock.
func (s *Sandbox) StopTree(p runtimes.Process, sig syscall.Signal, since runtimes.Mark, grace time.Duration) {
	if sig != syscall.SIGKILL {
		s.Clock.AwaitThaw() // the SIGCONT that follows sig must not end a freeze
	}
	runtimes.StopOnClock(p, sig, since, grace, s.Clock.Now)
}
