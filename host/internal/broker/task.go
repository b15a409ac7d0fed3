package broker

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/share"
)

var errCancelled = abi.Errorf(abi.CodeCancelled, "the client has gone")

// task is one run of a handler. It holds a reference to its generation.
type task struct {
	id         uint64
	handler    string
	caller     principal.Principal
	generation *generation
	scope      *scope                        // which only [task.moveTo] changes, as it does node
	node       *node                         // owns what the task owns
	clock      atomic.Pointer[sandbox.Clock] // of the scope's sandbox
	stay       stay
	depth      int // of plugin calls
	done       chan struct{}
	slot       share.Account // of its plugin's requests in flight
	lane       int

	// waits ends with the task, or with its client unless it has detached.
	waits     context.Context
	stopWaits context.CancelFunc

	// Under the instance's lock.
	instance *instance
	pending  int
	crashed  bool
	body     io.Reader // of its request, until an operation takes it
	sessions []*session
	streams  []*stream // that it opened

	mu       sync.Mutex
	answers  chan answer // room for the one answer; nil if nobody asked
	answered bool
	gone     bool
	detached bool
	// unreachable has the replicas that its lists have left out.
	unreachable []string
}

// newTask takes over the caller's reference to g, even if it fails.
func newTask(g *generation, s *scope, handler string, caller principal.Principal) (*task, error) {
	t := &task{id: g.broker.counter.Add(1), handler: handler, caller: caller, generation: g, scope: s, lane: s.lane, done: make(chan struct{})}
	var err error
	if t.node, err = s.add(s.root, "task", nil); err != nil {
		g.release()
		return nil, err
	}
	t.clock.Store(&s.sandbox.Clock)
	t.stay.hold(1)
	t.waits, t.stopWaits = context.WithCancel(principal.NewContext(context.Background(), caller))
	return t, nil
}

// start hands the task to an instance. If that fails, the caller must end it.
func (t *task) start(event abi.Event, input []byte, cancel <-chan struct{}) error {
	event.Type, event.Task, event.Handler = abi.EventTask, t.id, t.handler
	event.Frozen = t.frozen()
	frame, err := abi.EncodeFrame(event, input)
	if err != nil {
		return err
	}
	if len(frame) > abi.MaxFrame {
		return abi.Errorf(abi.CodeLimit, "the input is %d bytes, and a plugin takes at most %d", len(frame), abi.MaxFrame)
	}
	for {
		in, err := t.generation.pick(cancel)
		if err != nil || in.begin(t, frame) {
			return err
		}
	}
}

// frozen returns [abi.Event.Frozen].
func (t *task) frozen() int64 { return t.clock.Load().Frozen().Milliseconds() }

// end finishes the task. Cause is what its client is told if it has no answer yet.
func (t *task) end(cause error) {
	if t.instance != nil {
		delete(t.instance.tasks, t.id)
	}
	t.stopWaits()
	t.startRescues()
	t.scope.close(t.node)
	if t.crashed {
		// Nothing else would ever write to a stream that it had only begun to set up.
		for _, st := range t.streams {
			st.cancel()
		}
	}
	for _, s := range t.sessions {
		t.scope.leave(s)
	}
	if t.answers != nil {
		t.slot.Give(1)
		_ = t.answer(answer{err: cause}) // fails if there was one
	}
	t.stay.hold(-1)
	close(t.done)
	t.generation.release()
}

// startBackground runs a task that nobody waits on, on the current generation,
// and returns it once it has begun. The task takes over what carrier owns.
// While the plugin is down it keeps trying, until the carrier closes.
func (s *scope) startBackground(caller principal.Principal, event abi.Event, input []byte, carrier *node) *task {
	for {
		g, err := s.broker.generation(s.plugin)
		if err != nil {
			return nil
		}
		if _, err = g.pick(nil); err != nil {
			g.release()
			if carrier == nil || s.isClosed(carrier) {
				return nil
			}
			time.Sleep(patience)
			continue
		}
		t, err := newTask(g, s, event.Handler, caller)
		if err != nil {
			return nil
		}
		if carrier != nil && !s.handOver(carrier, t.node) {
			t.end(nil)
			return nil
		}
		if err := t.start(event, input, nil); err != nil {
			g.log.Warn("a handler could not start", "handler", event.Handler, "error", err)
			t.end(err)
			return nil
		}
		return t
	}
}

func taskDone(c *call, _ abi.None) (abi.None, error) {
	c.generation.crashes.Store(0)
	var silent error
	if c.answers != nil {
		silent = fmt.Errorf("plugin %q ended handler %q without a reply", c.generation.Name, c.handler)
	}
	c.end(silent)
	return abi.None{}, nil
}

func taskDetach(c *call, _ abi.None) (abi.None, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gone && !c.detached {
		return abi.None{}, errCancelled
	}
	c.detached = true
	return abi.None{}, nil
}

// maxLogLine is how much of a plugin's line reaches the log.
const maxLogLine = 16 << 10

func taskLog(c *call, line abi.LogLine) (abi.None, error) {
	var level slog.Level
	_ = level.UnmarshalText([]byte(line.Level)) // anything else is info
	c.generation.log.Log(context.Background(), level, line.Message[:min(len(line.Message), maxLogLine)], "handler", c.handler)
	return abi.None{}, nil
}
