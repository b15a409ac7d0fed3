package broker

import (
	"context"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/notify"
	"github.com/sandhost/sandhost/host/internal/splice"
	"github.com/sandhost/sandhost/runtimes"
)

const (
	maxConditions = 16
	// idlePoll is how often a terminal's foreground is looked at; no event tells of it.
	idlePoll = 25 * time.Millisecond
	// maxMillis is a century, which keeps any sum of times from overflowing.
	maxMillis = 100 * 365 * 24 * 3600 * 1000
)

func millis(n int64) time.Duration {
	return time.Duration(max(0, min(n, maxMillis))) * time.Millisecond
}

// watch is a condition, ready to be tested.
type watch struct {
	node *node
	// holds tests the condition and fills in what it found. Nil never holds.
	holds func(*abi.Fired) bool
	// signal fires when the answer may have changed, as the node's own does.
	signal *notify.Signal
	// worthWaking, if set, passes only some of those signals. Any goroutine may call it.
	worthWaking func() bool
	// recheck says how soon the answer may change with no signal.
	recheck func() time.Duration
	// settles says that closing the node will soon make it hold by itself.
	settles bool
}

func (s *scope) watches(conditions []abi.Condition) ([]watch, error) {
	if len(conditions) > maxConditions {
		return nil, abi.Errorf(abi.CodeLimit, "a wait may have at most %d conditions", maxConditions)
	}
	watches := make([]watch, len(conditions))
	for i, condition := range conditions {
		var err error
		if watches[i], err = s.watch(condition); err != nil {
			return nil, err
		}
	}
	return watches, nil
}

func (s *scope) watch(c abi.Condition) (watch, error) {
	switch c.When {
	case abi.WhenExit, abi.WhenIdle:
		n, p, err := find[*proc](s, c.Handle, "process")
		if err != nil {
			return watch{}, err
		}
		return p.watch(n, c.When == abi.WhenIdle), nil
	case abi.WhenOutput, abi.WhenMatch, abi.WhenQuiet:
		n, log, err := find[*bytelog.Log](s, c.Handle, "log")
		if err != nil {
			return watch{}, err
		}
		return s.watchLog(n, log, c)
	case abi.WhenMessage:
		n, sock, err := find[*socket](s, c.Handle, "socket")
		if err != nil {
			return watch{}, err
		}
		if c.Text != "" {
			_, err = needlesOf([]string{c.Text})
		}
		text := []byte(c.Text)
		has := func() bool { return sock.has(text) }
		return watch{node: n, signal: &sock.changed, worthWaking: has, holds: func(*abi.Fired) bool { return has() }}, err
	case abi.WhenChanged:
		n, v, err := find[*session](s, c.Handle, "session")
		return watch{node: n, holds: func(*abi.Fired) bool {
			s.mu.Lock()
			defer s.mu.Unlock()
			return v.version != c.Version
		}}, err
	case abi.WhenFiles:
		return s.watchFiles(c)
	case abi.WhenClosed:
		s.mu.Lock()
		defer s.mu.Unlock()
		n, err := s.open(c.Handle)
		return watch{node: n}, err
	}
	return watch{}, abi.Errorf(abi.CodeUnsupported, "there is no condition %.64q", c.When)
}

func (s *scope) watchLog(n *node, log *bytelog.Log, c abi.Condition) (watch, error) {
	w := watch{node: n, signal: &log.Changed}
	switch c.When {
	case abi.WhenOutput:
		w.holds = func(*abi.Fired) bool { return describeLog(n.handle, log).EndAs(c.As) > c.Offset }
		return w, splice.CheckEncoding(c.As)
	case abi.WhenMatch:
		needles, err := needlesOf([]string{c.Text})
		from := c.Offset
		w.holds = func(fired *abi.Fired) bool {
			_, end, _ := log.Span()
			index, offset := log.Find(from, end, needles, false)
			from, fired.Offset = max(from, end-int64(len(c.Text))+1), offset
			return index >= 0
		}
		return w, err
	}
	_, seen, _ := log.Span()
	clock := &s.sandbox.Clock
	grewAt := clock.Now()
	w.recheck = func() time.Duration { return millis(c.Millis) - clock.Now().Sub(grewAt) }
	w.holds = func(*abi.Fired) bool {
		if _, end, _ := log.Span(); end != seen {
			seen, grewAt = end, clock.Now()
		}
		return w.recheck() <= 0
	}
	return w, nil
}

// test returns the first condition that holds.
func (s *scope) test(watches []watch) (abi.Fired, bool) {
	for i, w := range watches {
		fired := abi.Fired{Index: i}
		if w.holds != nil && w.holds(&fired) {
			s.flushResident(w.node)
			return fired, true
		}
		if !w.settles && s.isClosed(w.node) {
			return abi.Fired{Index: i, Closed: true}, true
		}
	}
	return abi.Fired{}, false
}

// flushResident is called when a condition on n holds. If n is a log or socket of a resident
// process, the plugin may take that for the end of a piece of work, so all earlier output must be readable.
func (s *scope) flushResident(n *node) {
	var p *proc
	s.mu.Lock()
	if n.parent != nil {
		p, _ = n.parent.value.(*proc)
	}
	s.mu.Unlock()
	// A write to a lossless log could wait for the very task that is waiting here.
	if p != nil && p.resident && !p.stdout.log.Lossless() {
		runtimes.Observe(p.process).Flush()
	}
}

// await blocks until a condition holds, the timeout passes unless it is 0, or ctx ends.
// The timeout does not count the time for which the sandbox is frozen.
func (s *scope) await(ctx context.Context, watches []watch, timeout time.Duration) (abi.Fired, error) {
	wake := make(chan struct{}, 1)
	for _, w := range watches {
		w.node.changed.Watch(wake)
		defer w.node.changed.Unwatch(wake)
		if w.signal != nil {
			w.signal.WatchFor(wake, w.worthWaking)
			defer w.signal.Unwatch(wake)
		}
	}
	clock := &s.sandbox.Clock
	deadline := clock.Now().Add(millis(maxMillis))
	if timeout > 0 {
		deadline = clock.Now().Add(timeout)
	}
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		if fired, ok := s.test(watches); ok {
			return fired, nil
		}
		pause := deadline.Sub(clock.Now())
		if pause <= 0 {
			return abi.Fired{Index: abi.TimedOut}, nil
		}
		for _, w := range watches {
			if w.recheck != nil {
				pause = min(pause, w.recheck())
			}
		}
		thawed := clock.Thawed()
		if thawed == nil {
			timer.Reset(pause)
		}
		select {
		case <-wake:
		case <-thawed:
		case <-timer.C:
		case <-ctx.Done():
			return abi.Fired{}, errCancelled
		}
	}
}

var errEndless = abi.Errorf(abi.CodeInvalid, "a wait needs a condition or a timeout")

func wait(c *call, args abi.WaitArgs) (abi.Fired, error) {
	if len(args.For) == 0 && args.Timeout <= 0 {
		return abi.Fired{}, errEndless
	}
	watches, err := c.scope.watches(args.For)
	if err != nil {
		return abi.Fired{}, err
	}
	return later(c, func() (abi.Fired, error) { return c.scope.await(c.waits, watches, millis(args.Timeout)) })
}

func subscribe(c *call, args abi.SubscribeArgs) (abi.HandleArgs, error) {
	switch {
	case len(args.For) == 0 && args.Timeout <= 0:
		return abi.HandleArgs{}, errEndless
	case len(args.State) > maxState || len(args.Handler) > maxName:
		return abi.HandleArgs{}, abi.Errorf(abi.CodeLimit, "a subscription may have %d bytes of state and %d of name", maxState, maxName)
	}
	s, caller := c.scope, c.caller
	watches, err := s.watches(args.For)
	if err != nil {
		return abi.HandleArgs{}, err
	}
	return withOwner(c, args.Owner, func(owner *node) (abi.HandleArgs, error) {
		if err := s.room(owner); err != nil {
			return abi.HandleArgs{}, err
		}
		carried := make([]*node, len(args.Carry))
		for i, h := range args.Carry {
			if carried[i], err = s.movable(h, owner); err != nil {
				return abi.HandleArgs{}, err
			}
		}
		// The state is counted as an entry of the subscription's, and so freed with it.
		state := &entry{value: args.State}
		if err := s.spend(c.generation, state.cost("")); err != nil {
			return abi.HandleArgs{}, err
		}
		n := s.attach(owner, "sub", nil)
		n.store = map[string]*entry{"": state}
		if args.Work {
			s.markWorkLocked(n)
		}
		for _, child := range carried {
			n.adopt(child)
		}
		go func() {
			defer s.close(n)
			fired, _ := s.await(context.Background(), append(watches, watch{node: n}), millis(args.Timeout)) // cannot be cancelled
			if !s.isClosed(n) {
				s.startBackground(caller, abi.Event{Handler: args.Handler, State: args.State, Fired: &fired}, nil, n)
			}
		}()
		return abi.HandleArgs{Handle: n.handle}, nil
	})
}
