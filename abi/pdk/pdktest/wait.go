package pdktest

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/sandhost/sandhost/abi"
)

const maxConditions = 16

// watch is a condition, ready to be tested.
type watch struct {
	node  *node
	holds func(*abi.Fired) bool
	due   func() int64 // nil unless time alone can make it hold
}

// waiting is a wait or a subscription that has not ended.
type waiting struct {
	host     *Host
	watches  []watch
	deadline int64
}

func (h *Host) await(conditions []abi.Condition, timeout int64) (*waiting, error) {
	if len(conditions) == 0 && timeout <= 0 {
		return nil, abi.Errorf(abi.CodeInvalid, "a wait needs a condition or a timeout")
	} else if len(conditions) > maxConditions {
		return nil, abi.Errorf(abi.CodeLimit, "a wait may have at most %d conditions", maxConditions)
	}
	w := &waiting{host: h, deadline: h.deadline(timeout)}
	for _, condition := range conditions {
		watch, err := h.watch(condition)
		if err != nil {
			return nil, err
		}
		w.watches = append(w.watches, watch)
	}
	return w, nil
}

func (h *Host) watch(c abi.Condition) (w watch, err error) {
	w.node = h.handles[c.Handle]
	switch c.When {
	case abi.WhenExit, abi.WhenIdle:
		p, err := find[*Process](h, c.Handle, "process")
		w.holds = func(fired *abi.Fired) bool {
			if p.Running() {
				return c.When == abi.WhenIdle && !p.busy
			}
			fired.Proc = new(p.describe())
			return true
		}
		return w, err
	case abi.WhenOutput:
		l, err := find[*log](h, c.Handle, "log")
		w.holds = func(*abi.Fired) bool { return l.describe().EndAs(c.As) > c.Offset }
		return w, err
	case abi.WhenEnded:
		l, err := find[*log](h, c.Handle, "log")
		w.holds = func(*abi.Fired) bool { return l.closed }
		return w, err
	case abi.WhenMatch:
		l, err := find[*log](h, c.Handle, "log")
		w.holds = func(fired *abi.Fired) bool {
			data, from := l.read(c.Offset, never)
			at := bytes.Index(data, []byte(c.Text))
			fired.Offset = from + int64(at)
			return at >= 0
		}
		return w, err
	case abi.WhenQuiet:
		l, err := find[*log](h, c.Handle, "log")
		began := h.now
		w.due = func() int64 { return max(began, l.grewAt) + c.Millis }
		w.holds = func(*abi.Fired) bool { return h.now >= w.due() }
		return w, err
	case abi.WhenChanged:
		s, err := find[*session](h, c.Handle, "session")
		w.holds = func(*abi.Fired) bool { return s.Version != c.Version }
		return w, err
	case abi.WhenMessage:
		s, err := find[*Socket](h, c.Handle, "socket")
		w.holds = func(*abi.Fired) bool { return s.has(c.Text) }
		return w, err
	case abi.WhenFiles:
		files, err := find[*fileWatch](h, c.Handle, "watch")
		w.holds = func(*abi.Fired) bool { return int64(len(files.changes)) > c.Offset }
		return w, err
	case abi.WhenClosed:
		_, err := h.open(c.Handle, nil)
		w.holds = func(*abi.Fired) bool { return false }
		return w, err
	}
	return w, malformed{fmt.Errorf("there is no condition %.64q", c.When)}
}

func (w *waiting) test() (abi.Fired, bool) {
	for i, watch := range w.watches {
		if fired := (abi.Fired{Index: i}); watch.holds(&fired) {
			return fired, true
		}
		if watch.node.closed {
			return abi.Fired{Index: i, Closed: true}, true
		}
	}
	return abi.Fired{Index: abi.TimedOut}, w.host.now >= w.deadline
}

func (w *waiting) due() int64 {
	due := w.deadline
	for _, watch := range w.watches {
		if watch.due != nil {
			due = min(due, watch.due())
		}
	}
	return due
}

func wait(c *call, args abi.WaitArgs) (abi.Fired, error) {
	w, err := c.host.await(args.For, args.Timeout)
	if err != nil {
		return abi.Fired{}, err
	}
	return later(c, w.due, func() (abi.Fired, bool, error) {
		fired, over := w.test()
		return fired, over, nil
	})
}

// workSubscription is the value of the handle of a subscription with [abi.SubscribeArgs.Work].
type workSubscription struct{}

func subscribe(c *call, args abi.SubscribeArgs) (none abi.HandleArgs, _ error) {
	h := c.host
	w, err := h.await(args.For, args.Timeout)
	if err != nil {
		return none, err
	}
	owner, err := h.open(args.Owner, h.root)
	if err == nil {
		err = checkState(args.State)
	}
	if err != nil {
		return none, err
	}
	carried := make([]*node, len(args.Carry))
	for i, handle := range args.Carry {
		if carried[i], err = h.movable(handle, owner); err != nil {
			return none, err
		}
	}
	n := h.attach(owner, "sub", nil)
	if args.Work {
		n.value = workSubscription{}
	}
	for _, child := range carried {
		child.moveTo(n)
	}
	h.schedule(func() bool {
		if fired, over := w.test(); over {
			h.handOver(n, abi.Event{Handler: args.Handler, State: args.State, Fired: &fired})
		}
		return n.closed
	}, w.due)
	return abi.HandleArgs{Handle: n.handle}, nil
}

// handOver starts a task with what a subscription carries, unless that has closed.
func (h *Host) handOver(carrier *node, event abi.Event) {
	if carrier.closed {
		return
	}
	t := h.newTask()
	for _, child := range slices.Clone(carrier.children) {
		child.moveTo(t.node)
	}
	h.close(carrier)
	t.start(event, nil)
}
