// Package process has the kinds of handle that lead to a program in a sandbox: a [Process], with
// its stdin, output and terminal, a [Socket] to a process, and an [Activity], which says what one is doing.
// It checks no grants; package ops does that first.
package process

import (
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/notify"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes"
)

// idlePoll is how often a terminal's foreground is looked at; no event tells of it.
const idlePoll = 25 * time.Millisecond

// Process is a process that a plugin has started. It implements [handle.Job].
type Process struct {
	handle         abi.Handle
	sandbox        *sandbox.Sandbox
	process        runtimes.Process
	stdin          *stdin        // nil if it has none
	stdout, stderr handle.Output // the logs that its status reports
	tees           [2]*tee       // what its stdout and stderr are written to
	resident       bool
	busyFile       string // "" if it has none
	label          string
	grace          time.Duration
	deadline       time.Time     // of its timeout, on the sandbox's clock
	cancelTimeout  func()        // nil if it has none
	ended          chan struct{} // closed when exit, endedAt and endCause are set
	endedAt        time.Time
	endCause       string // see [Process.stopCause]
	spawnerDone    <-chan struct{}
	changed        notify.Signal
	typed          typedLine
	shown          shown
	// added closes once it has its handle, or has been refused one.
	added chan struct{}

	mu        sync.Mutex
	exit      runtimes.Exit
	exited    bool
	stopping  chan struct{} // closed when a stop of the whole tree is over
	timedOut  bool
	killed    bool
	signalled syscall.Signal
	terminal  *runtimes.Size
	// resizes has those that the display has yet to draw.
	resizes     []resize
	resizeCount int

	resized notify.Signal
	display display
}

// Kind implements [handle.Resource].
func (*Process) Kind() handle.Kind { return handle.Kind{Prefix: "proc", Noun: "process"} }

// CloseLocked implements [handle.Resource].
func (p *Process) CloseLocked() handle.Teardown {
	return handle.Teardown{Kill: p.destroy, Readable: true}
}

// Handle returns the process's handle.
func (p *Process) Handle() abi.Handle { return p.handle }

// Outputs returns the process's own logs, or its session's if it has none.
func (p *Process) Outputs() (stdout, stderr handle.Output) { return p.stdout, p.stderr }

// Mark is [abi.ProcMark].
func (p *Process) Mark() abi.Mark { return abi.Mark{Mark: string(p.process.Mark())} }

// Finished implements [handle.Job]. Until the task that spawned the process has ended, that task may yet read its exit.
func (p *Process) Finished() (at time.Time, ok bool) {
	if !p.HasEnded() || !isDone(p.spawnerDone) {
		return time.Time{}, false
	}
	return p.endedAt, true
}

// Flush implements [handle.Job]. A plugin may take a resident process's message for
// the end of a piece of work, so all earlier output must then be readable.
func (p *Process) Flush() {
	// A write to a lossless log could wait for the very task that is waiting here.
	if p.resident && !p.stdout.Log.Lossless() {
		runtimes.Observe(p.process).Flush()
	}
}

// supervise publishes the exit. A process that is being stopped counts as
// running until its whole tree has gone.
func (p *Process) supervise() {
	exit := p.process.Wait()
	p.endCause = p.sandbox.StopCause()
	if p.cancelTimeout != nil {
		p.cancelTimeout()
	}
	p.mu.Lock()
	p.exit, p.exited = exit, true
	// A shell that catches a signal and dies of it reports it as an exit code.
	p.killed = p.killed || p.signalled != 0 && !p.timedOut && exit.Code == 128+int(p.signalled)
	stopping := p.stopping
	p.mu.Unlock()
	if stopping != nil {
		<-stopping
	}
	p.tees[0].awaitCaughtUp()
	p.tees[1].awaitCaughtUp()
	<-p.added
	p.endWork()
	p.sandbox.Ended()
	p.endedAt = time.Now()
	close(p.ended)
	p.changed.Notify()
}

// Ended closes when the exit has been published.
func (p *Process) Ended() <-chan struct{} { return p.ended }

// HasEnded reports whether the exit has been published.
func (p *Process) HasEnded() bool { return isDone(p.ended) }

func isDone(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// Working implements [handle.Job].
func (p *Process) Working() bool {
	return !p.HasEnded() && (!p.resident || p.saysBusy()) || p.process.HasChildren()
}

// saysBusy reports whether the process has its [abi.SpawnArgs.BusyFile] in place.
func (p *Process) saysBusy() bool {
	if p.busyFile == "" {
		return false
	}
	_, err := p.sandbox.FS.Lstat(p.busyFile)
	return err == nil
}

// Describe returns the process's status.
func (p *Process) Describe() abi.Proc {
	// The status is read first, so that an ended process's logs are complete.
	info := abi.Proc{Handle: p.handle, Running: !p.HasEnded(), PID: runtimes.Observe(p.process).PID(), StopCause: p.stopCause()}
	if !info.Running {
		p.mu.Lock()
		info.ExitCode, info.TimedOut, info.Killed = p.exit.Code, p.timedOut, p.killed
		info.Limit = p.exit.Limit
		if p.exit.Signal != 0 {
			info.Signal = unix.SignalName(p.exit.Signal)
		}
		p.mu.Unlock()
	}
	info.Stdout, info.Stderr = p.stdout.Describe(), p.stderr.Describe()
	return info
}

// DescribeFully adds the label, and asks the system whether the terminal is busy.
func (p *Process) DescribeFully() abi.Proc {
	info := p.Describe()
	info.Label, info.Busy = p.label, info.Running && p.process.Busy()
	return info
}

// Condition prepares [abi.WhenExit] or [abi.WhenIdle]: that a process has ended,
// or for the latter also that it has its terminal's foreground.
func Condition(s *handle.Scope, c abi.Condition) (handle.Condition, error) {
	n, p, err := handle.Find[*Process](s, c.Handle)
	if err != nil {
		return handle.Condition{}, err
	}
	idle := c.When == abi.WhenIdle
	condition := handle.Condition{Node: n, Signal: &p.changed, Settles: true, Holds: func(fired *abi.Fired) bool {
		if !p.HasEnded() {
			return idle && !p.process.Busy()
		}
		fired.Proc = new(p.Describe())
		return true
	}}
	if idle {
		condition.Recheck = func() time.Duration { return idlePoll }
	}
	return condition, nil
}

// Of returns the jobs that are processes.
func Of(jobs []handle.Job) []*Process {
	processes := make([]*Process, 0, len(jobs))
	for _, job := range jobs {
		if p, ok := job.(*Process); ok {
			processes = append(processes, p)
		}
	}
	return processes
}
