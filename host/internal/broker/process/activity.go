package process

import (
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/timeline"
)

const (
	maxKind = 32
	// maxActivities bounds those that are open in a sandbox.
	maxActivities = 1000
)

// Activity is a piece of work that a plugin has described with [abi.ActivityBegin]. It implements
// [handle.Job] only so that it is listed with its session: it counts as no work.
type Activity struct {
	handle        abi.Handle
	scope         *handle.Scope
	sandbox       *sandbox.Sandbox
	process       *Process // nil if it has none
	interruptible bool
	spans         [2]timeline.Span
	written       timeline.Buffer
	work          *timeline.Work

	wroteAt             atomic.Int64 // in milliseconds since the epoch, or 0
	interrupted, closed atomic.Bool
}

// Kind implements [handle.Resource].
func (*Activity) Kind() handle.Kind { return handle.Kind{Prefix: "activity", Noun: "activity"} }

// Working implements [handle.Job].
func (*Activity) Working() bool { return false }

// Finished implements [handle.Job].
func (*Activity) Finished() (time.Time, bool) { return time.Time{}, false }

// Flush implements [handle.Job].
func (*Activity) Flush() {}

// CloseLocked implements [handle.Resource].
func (a *Activity) CloseLocked() handle.Teardown {
	a.finish()
	return handle.Teardown{}
}

func (a *Activity) finish() {
	a.closed.Store(true)
	a.End(timeline.Lost, nil)
	a.sandbox.Activities.Add(-1)
	if p := a.process; p != nil {
		p.shown.mu.Lock()
		defer p.shown.mu.Unlock()
		p.shown.activities = slices.DeleteFunc(p.shown.activities, func(other *Activity) bool { return other == a })
	}
}

// BeginActivity is [abi.ActivityBegin].
func BeginActivity(s *handle.Scope, owner *handle.Node, args abi.NewActivity) (abi.Handle, error) {
	if len(args.Kind) > maxKind || args.Interruptible && args.Proc == "" {
		return "", abi.Errorf(abi.CodeInvalid, "a kind has at most %d bytes, and only an activity with a process can be interruptible", maxKind)
	} else if s.Sandbox.Activities.Load() >= maxActivities {
		return "", abi.Errorf(abi.CodeLimit, "%d activities are running in the sandbox, which is the limit", maxActivities)
	}
	a, place := &Activity{scope: s, sandbox: s.Sandbox, interruptible: args.Interruptible}, owner
	if args.Proc != "" {
		var err error
		if place, a.process, err = handle.Find[*Process](s, args.Proc); err != nil {
			return "", err
		}
	}
	for i, part := range []*abi.ActivityOutput{args.Stdout, args.Stderr} {
		if part == nil {
			continue
		}
		if _, err := handle.Needles(slices.DeleteFunc([]string{part.After, part.Until}, func(marker string) bool { return marker == "" })); err != nil {
			return "", err
		}
		log, err := s.RetainLog(part.Log)
		if err != nil {
			return "", err
		}
		defer log.Release()
		_, end, _ := log.Span()
		a.spans[i] = timeline.Span{Log: log, From: min(max(part.From, 0), end), After: part.After, Until: part.Until}
	}
	a.begin(timeline.Event{Kind: args.Kind, Plugin: s.Plugin, Session: s.SessionName(place), Process: string(args.Proc), Label: args.Label})
	err := s.AddBound(owner, a, func(self abi.Handle) { a.handle = self })
	if err != nil {
		a.finish()
		return "", err
	}
	a.joinProcess()
	return a.handle, nil
}

func (a *Activity) begin(e timeline.Event) {
	a.sandbox.Activities.Add(1)
	a.work = a.sandbox.Timeline.Begin(e, timeline.Source{Span: a.spans[0], Buffer: &a.written}, timeline.Source{Span: a.spans[1]})
}

// joinProcess has the activity's process, if it has one, list it.
func (a *Activity) joinProcess() {
	p := a.process
	if p == nil {
		return
	}
	p.markFirstWork()
	p.shown.mu.Lock()
	defer p.shown.mu.Unlock()
	if !a.closed.Load() { // its owner may have closed meanwhile
		p.shown.activities, p.shown.latest = append(p.shown.activities, a), a.work.Event().Label
	}
}

// Write is [abi.ActivityWrite].
func (a *Activity) Write(output []byte) {
	if len(output) > 0 {
		a.written.Append(output, a.scope.Masks())
		a.wroteAt.Store(time.Now().UnixMilli())
	}
}

// End records the result. A failure that the host has brought about is recorded as a kill.
func (a *Activity) End(status timeline.Status, exitCode *int) {
	failed := status == timeline.Status(abi.OutcomeError) || status == timeline.Lost
	if failed && (a.interrupted.Load() || a.sandbox.StopCause() != "" || a.process != nil && a.process.wasKilled()) {
		status = timeline.Status(abi.OutcomeKilled)
	}
	a.work.End(status, exitCode)
}

// Interrupt ends the work for an operator, and spares its process.
func (a *Activity) Interrupt() error {
	if !a.interruptible {
		return abi.Errorf(abi.CodeUnsupported, "this work cannot be interrupted; kill its process instead")
	}
	a.interrupted.Store(true)
	a.process.process.SignalForeground(syscall.SIGINT)
	return nil
}

// ActivityView describes an [Activity] to an operator.
type ActivityView struct {
	Handle abi.Handle
	timeline.Event
	Interruptible bool
	// OutputAt is when it last had output, or else when it began.
	OutputAt time.Time
}

// View describes the activity.
func (a *Activity) View() ActivityView {
	e := a.work.Event()
	outputAt := max(e.StartedAt, a.wroteAt.Load())
	if a.process != nil {
		outputAt = max(outputAt, a.process.outputAt())
	}
	return ActivityView{Handle: a.handle, Event: e, Interruptible: a.interruptible, OutputAt: time.UnixMilli(outputAt)}
}

// HasProcess reports whether the activity is shown with a process.
func (a *Activity) HasProcess() bool { return a.process != nil }

// Output returns the end of the output so far.
func (a *Activity) Output() (stdout, stderr timeline.Tail) { return a.work.Output() }

type savedActivity struct {
	Event         timeline.Event
	Interruptible bool `json:",omitempty"`
	Spans         [2]savedSpan
	Written       []byte `json:",omitempty"`
}

type savedSpan struct {
	Log          handle.LogRef `json:",omitempty"`
	From         int64         `json:",omitempty"`
	After, Until string        `json:",omitempty"`
}

// SaveLocked implements [handle.Resource].
func (a *Activity) SaveLocked(sv *handle.Saver) any {
	saved := savedActivity{Event: a.work.Event(), Interruptible: a.interruptible}
	saved.Written, _ = a.written.Last(timeline.MaxTail)
	for i, span := range a.spans {
		saved.Spans[i] = savedSpan{Log: sv.Log(span.Log), From: span.From, After: span.After, Until: span.Until}
	}
	return saved
}

func restoreActivity(r *handle.Restoring, n *handle.Node, saved savedActivity) (handle.Resource, error) {
	a := &Activity{handle: n.Handle, scope: r.Scope, sandbox: r.Scope.Sandbox}
	_, a.process, _ = handle.Find[*Process](r.Scope, abi.Handle(saved.Event.Process)) // it may have none
	a.interruptible = saved.Interruptible && a.process != nil
	for i, span := range saved.Spans {
		a.spans[i] = timeline.Span{Log: r.Log(span.Log), From: span.From, After: span.After, Until: span.Until}
	}
	a.written.Append(saved.Written, nil)
	a.begin(saved.Event)
	a.joinProcess()
	return a, nil
}
