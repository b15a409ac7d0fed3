package process

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/termtext"
	"github.com/sandhost/sandhost/host/internal/timeline"
	"github.com/sandhost/sandhost/runtimes"
)

// shown is what an operator is told of a process, beyond its status.
type shown struct {
	// commandLine stands for the label of a process that has none and is not resident.
	commandLine string
	kind        string
	startedAt   time.Time

	mu sync.Mutex
	// work is its own event on the timeline, while it runs.
	work *timeline.Work
	// activities are the open ones that name it, and latest is the label of the last to begin.
	activities []*Activity
	latest     string
	// firstWork is the moment of its first activity. What it started before, such as an interpreter's helpers, is no job.
	firstWork runtimes.Mark
}

func (p *Process) isOnTimeline() bool { return p.label != "" && !p.resident }

// commandLineOf returns the text for [shown.commandLine].
func commandLineOf(args abi.SpawnArgs, argv []string) string {
	if args.Label != "" || args.Resident {
		return ""
	}
	return termtext.Shorten(strings.Join(argv, " "), maxLabel)
}

// keepTails gives the process buffers for the output that its own logs do not keep, as its
// reader trims them or it has none. It must be called before the process starts.
func (p *Process) keepTails() {
	for _, w := range p.tees {
		if w.own == nil || w.own.Lossless() {
			w.tail.Store(new(timeline.Buffer))
		}
	}
}

// beginWork puts the process on the timeline, until [Process.endWork].
func (p *Process) beginWork(e timeline.Event) {
	var sources [2]timeline.Source
	for i, w := range p.tees {
		if sources[i].Buffer = w.tail.Load(); sources[i].Buffer == nil {
			sources[i].Log = w.own
		}
	}
	p.shown.mu.Lock()
	defer p.shown.mu.Unlock()
	p.shown.work = p.sandbox.Timeline.Begin(e, sources[0], sources[1])
}

// endWork records how the process has ended, once its output is complete.
func (p *Process) endWork() {
	p.mu.Lock()
	code, outcome := p.exit.Code, abi.OutcomeOK
	switch {
	case p.timedOut:
		outcome = abi.OutcomeTimeout
	case p.killed:
		outcome = abi.OutcomeKilled
	case code != 0:
		outcome = abi.OutcomeError
	}
	p.mu.Unlock()
	p.shown.mu.Lock()
	work := p.shown.work
	p.shown.work = nil
	p.shown.mu.Unlock()
	work.End(timeline.Status(outcome), &code)
	for _, w := range p.tees {
		w.tail.Store(nil)
	}
}

func (p *Process) markFirstWork() {
	p.shown.mu.Lock()
	marked := p.shown.firstWork != ""
	p.shown.mu.Unlock()
	if !marked {
		mark := p.process.Mark()
		p.shown.mu.Lock()
		defer p.shown.mu.Unlock()
		p.shown.firstWork = mark
	}
}

func (p *Process) wasKilled() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.killed
}

// outputAt returns when the process's tree last wrote, in milliseconds since the epoch, or 0.
func (p *Process) outputAt() int64 { return max(p.tees[0].wroteAt.Load(), p.tees[1].wroteAt.Load()) }

// jobs returns what runs beside the process that is not simply a part of it: all that a
// terminal's shell has started, what an interpreter's work has, and what an ended process has left.
func (p *Process) jobs() []runtimes.Job {
	p.shown.mu.Lock()
	since := p.shown.firstWork
	p.shown.mu.Unlock()
	switch {
	case p.HasEnded() || p.HasTerminal():
		return runtimes.JobsOf(p.process, "")
	case p.resident && since != "":
		return runtimes.JobsOf(p.process, since)
	}
	return nil
}

// View describes a process to an operator. Its texts are not masked.
type View struct {
	abi.Proc
	Kind               string
	Resident, Terminal bool
	// SaysBusy is set while it has its [abi.SpawnArgs.BusyFile].
	SaysBusy bool
	// OutputAt is when its tree last wrote, or else StartedAt.
	StartedAt, OutputAt time.Time
	// Latest is the label of its latest activity.
	Latest     string
	Activities []ActivityView
	Jobs       []runtimes.Job
}

// View describes the process. It asks the system what runs in its tree.
func (p *Process) View() View {
	v := View{Proc: p.DescribeFully(), Kind: p.shown.kind, Resident: p.resident, Terminal: p.HasTerminal(), StartedAt: p.shown.startedAt, Jobs: p.jobs()}
	v.Label, v.SaysBusy = cmp.Or(v.Label, p.shown.commandLine), v.Running && p.saysBusy()
	if v.OutputAt = v.StartedAt; p.outputAt() > 0 {
		v.OutputAt = time.UnixMilli(p.outputAt())
	}
	p.shown.mu.Lock()
	activities := slices.Clone(p.shown.activities)
	v.Latest = p.shown.latest
	p.shown.mu.Unlock()
	for _, a := range activities {
		v.Activities = append(v.Activities, a.View())
	}
	return v
}

// Gone reports whether the process has ended, and has left nothing running.
func (p *Process) Gone() bool { return p.HasEnded() && !p.process.HasChildren() }

// LiveOutput returns the end of the output of a running process that is on the timeline.
func (p *Process) LiveOutput() (stdout, stderr timeline.Tail, ok bool) {
	p.shown.mu.Lock()
	work := p.shown.work
	p.shown.mu.Unlock()
	stdout, stderr = work.Output()
	return stdout, stderr, work != nil
}

// KillJob stops one of the process's jobs for an operator, and returns when it is gone.
func (p *Process) KillJob(id int) error {
	for _, job := range p.jobs() {
		if job.ID == id {
			p.sandbox.StopTree(p.process, syscall.SIGTERM, job.Mark, p.grace)
			return nil
		}
	}
	return abi.Errorf(abi.CodeNotFound, "the process has no job %d; it may have ended", id)
}

type savedShown struct {
	CommandLine, Kind, Latest string          `json:",omitempty"`
	StartedAt                 time.Time       `json:",omitzero"`
	FirstWork                 runtimes.Mark   `json:",omitempty"`
	Event                     *timeline.Event `json:",omitempty"`
}

func (s *shown) save() savedShown {
	s.mu.Lock()
	defer s.mu.Unlock()
	saved := savedShown{CommandLine: s.commandLine, Kind: s.kind, Latest: s.latest, StartedAt: s.startedAt, FirstWork: s.firstWork}
	if s.work != nil {
		saved.Event = new(s.work.Event())
	}
	return saved
}

// restore undoes [shown.save], but for the event. An older server has saved no start.
func (s *shown) restore(saved savedShown) {
	s.commandLine, s.kind, s.latest, s.firstWork = saved.CommandLine, saved.Kind, saved.Latest, saved.FirstWork
	s.startedAt = cmp.Or(saved.StartedAt, time.Now())
}
