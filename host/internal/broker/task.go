package broker

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/share"
	"github.com/sandhost/sandhost/host/internal/tracing"
)

// Task is one run of a handler. It holds a reference to its generation.
type Task struct {
	Broker *Broker
	// Plugin is the version that runs the task. It must not be changed.
	Plugin *Plugin
	Caller principal.Principal
	// Form is [Request.Form].
	Form Form

	id         uint64
	handler    string
	generation *generation
	depth      int // of plugin calls
	done       chan struct{}
	slot       share.Account // of its plugin's requests in flight
	lane       int
	lease      lease
	// These say how its request or message came, and never change once it has started.
	origin                      Origin
	isFilter, writesClientInput bool
	// passage is nil where there are no filters. [Call.Enter] replaces it with one that has also passed the filters there.
	passage atomic.Pointer[Passage]
	// span is nil for a task in the background, whose work counts as part of the request that led to it.
	span *tracing.Span
	// holder is the task's place in a sandbox, which [Call.Enter] replaces. Each [Call] has its own copy.
	holder atomic.Pointer[handle.Holder]
	// chosenUser is nil for the sandbox's own. Each [Call] has its own copy too.
	chosenUser atomic.Pointer[taskUser]
	// outlivesPause is set for a task that was acting on the server when its sandbox was paused, as the task that paused it was.
	outlivesPause atomic.Bool

	// waits ends with the task, or with its client unless the task has detached.
	waits     context.Context
	stopWaits context.CancelFunc

	// Under the instance's lock.
	instance *instance
	pending  int
	body     io.Reader // of its request, until an operation takes it
	onCrash  []func()

	mu       sync.Mutex
	answers  chan answer // room for the one answer; nil if nobody asked
	answered bool
	gone     bool
	detached bool
	// unreachable has the replicas that the task's lists have left out.
	unreachable []string
}

// newTask takes over the caller's reference to g, even if it fails.
func newTask(g *generation, s *handle.Scope, handler string, caller principal.Principal) (*Task, error) {
	t := &Task{
		Broker: g.broker, Plugin: &g.Plugin, Caller: caller,
		id: g.broker.counter.Add(1), handler: handler, generation: g, lane: s.Number % lanes, done: make(chan struct{}),
	}
	holder, err := s.Admit(t.id, caller, g.Limits.Store)
	if err != nil {
		g.release()
		return nil, err
	}
	t.holder.Store(holder)
	t.lease.retain()
	t.waits, t.stopWaits = context.WithCancel(principal.NewContext(context.Background(), caller))
	return t, nil
}

// beginSpan gives a task that has not started a span, under which its calls and processes have theirs.
func (t *Task) beginSpan(kind string) {
	if !t.Caller.Span.Recording() {
		return
	}
	t.span = t.Caller.Span.Child(kind, t.Plugin.Name+" "+t.handler)
	t.span.Set("sandhost.plugin", t.Plugin.Name)
	t.Caller.Span = t.span
	t.waits = principal.NewContext(t.waits, t.Caller)
}

// Context is for the task's waits. It ends with the task, or with its client unless the task has detached.
func (t *Task) Context() context.Context { return t.waits }

// Done closes when the task has ended.
func (t *Task) Done() <-chan struct{} { return t.done }

// Detach lets the task's waits go on after its client has gone.
func (t *Task) Detach() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.gone && !t.detached {
		return handle.ErrCancelled
	}
	t.detached = true
	return nil
}

// Log writes a line to the server's log, under the names of the plugin, the handler and the sandbox.
func (t *Task) Log(level slog.Level, message string) {
	sb := t.holder.Load().Scope.Sandbox
	// A pause, stop or delete cuts short all work in the background. A warning that names it as the cause needs no operator.
	if cause := sb.StopCause(); level == slog.LevelWarn && t.answers == nil && cause != "" && strings.Contains(message, cause) {
		level = slog.LevelDebug
	}
	t.generation.log.Log(context.Background(), level, message, "handler", t.handler, "sandbox", sb.ID, t.Caller.Span.Attr())
}

// start hands the task to an instance. If that fails, the caller must end the task.
func (t *Task) start(event abi.Event, input []byte, cancel <-chan struct{}) error {
	event.Type, event.Task, event.Handler = abi.EventTask, t.id, t.handler
	event.Frozen, event.Principal = t.frozen(), describeCaller(t.Caller)
	frame, err := abi.EncodeFrame(event, input)
	if err != nil {
		return err
	}
	if len(frame) > abi.MaxFrame {
		return abi.Errorf(abi.CodeLimit, "the input is %d bytes, and a plugin takes at most %d", len(frame), abi.MaxFrame)
	}
	for {
		in, err := t.generation.pick(cancel)
		if err != nil {
			return err
		}
		holder := t.holder.Load()
		holder.BeginEvent()
		paused := holder.Scope.Paused()
		begun := !paused && in.begin(t, frame)
		holder.EndEvent()
		if paused {
			return handle.ErrPaused
		} else if begun {
			return nil
		}
	}
}

// frozen returns [abi.Event.Frozen].
func (t *Task) frozen() int64 { return t.holder.Load().Scope.Sandbox.Clock.Frozen().Milliseconds() }

// end finishes the task. Cause is what its client is told if there is no answer yet.
// If the task has begun on an instance, that instance's lock must be held.
func (t *Task) end(cause error) {
	if t.instance != nil {
		delete(t.instance.tasks, t.id)
	}
	t.stopWaits()
	holder := t.holder.Load()
	for _, rescue := range holder.TakeRescues() {
		t.Broker.Follow(rescue)
	}
	holder.Leave()
	if t.answers != nil {
		t.slot.Give(1)
		_ = t.answer(answer{err: cause}) // fails if there was one
	}
	t.span.End()
	t.lease.release()
	close(t.done)
	t.generation.release()
}

// StartBackground runs a task that no client waits on, on the plugin's current generation.
// It returns the task once that has begun, or nil. The task takes over what carrier owns.
// While the plugin is down it keeps trying, until the carrier closes. Carrier may be nil.
func (b *Broker) StartBackground(s *handle.Scope, caller principal.Principal, event abi.Event, input []byte, carrier *handle.Node) *Task {
	return b.startBackground(s, caller, event, input, carrier, func(*Task) {})
}

// startBackground calls prepare with the task before that starts.
func (b *Broker) startBackground(s *handle.Scope, caller principal.Principal, event abi.Event, input []byte, carrier *handle.Node, prepare func(*Task)) *Task {
	for {
		g, err := b.generation(s.Plugin)
		if err != nil {
			return nil
		}
		if _, err = g.pick(nil); err != nil {
			g.release()
			if carrier == nil || s.IsClosed(carrier) {
				return nil
			}
			time.Sleep(patience)
			continue
		}
		t, err := newTask(g, s, event.Handler, caller)
		if err != nil {
			return nil
		}
		if carrier != nil && !t.holder.Load().TakeOver(carrier) {
			t.end(nil)
			return nil
		}
		prepare(t)
		if err := t.start(event, input, nil); err != nil {
			g.log.Warn("a handler could not start", "handler", event.Handler, "error", err)
			t.end(err)
			return nil
		}
		return t
	}
}
