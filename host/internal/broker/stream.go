package broker

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/notify"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/splice"
)

const (
	// After a message of floodSize that is not full, a pipe lets more gather for gatherTime.
	// A terminal gives 4 KiB at a time, and a message for each would be most of a flood's cost.
	floodSize  = 1 << 10
	gatherTime = time.Millisecond
	maxAffix   = 4 << 10
)

var errStreamClosed = abi.Errorf(abi.CodeClosed, "the stream's client has gone")

// turns runs pieces of work one at a time, in the order in which they queued.
type turns struct {
	mu   sync.Mutex
	last chan struct{}
}

// queue takes a place at once. The function that it returns waits for that
// place, and must be called.
func (t *turns) queue() func(work func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before, mine := t.last, make(chan struct{})
	t.last = mine
	return func(work func()) {
		defer close(mine)
		if before != nil {
			<-before
		}
		work()
	}
}

// stream is a streamed reply or a WebSocket. It belongs to the scope, not to
// an instance, so it stays open through a swap or a crash.
type stream struct {
	scope   *scope
	node    *node
	caller  principal.Principal
	session *session // which it keeps in use, if any
	// message describes the task for each message; nil unless it is a WebSocket.
	message *abi.Event
	feed    atomic.Pointer[feed]
	relay   *relay // nil unless a process is attached
	ctx     context.Context
	cancel  context.CancelFunc
	sends   turns

	opened chan struct{} // closed when sink or err is set
	sink   Sink
	err    error
}

func replyStream(c *call, args abi.StreamArgs) (abi.HandleArgs, error) {
	status, err := checkHead(args.Status, args.Headers)
	if err != nil {
		return abi.HandleArgs{}, err
	}
	return c.openStream(args.Owner, nil, nil, answer{status: status, headers: args.Headers})
}

func replyWebSocket(c *call, args abi.WebSocketArgs) (abi.HandleArgs, error) {
	if len(args.State) > maxState {
		return abi.HandleArgs{}, abi.Errorf(abi.CodeLimit, "a WebSocket may have at most %d bytes of state", maxState)
	}
	var attached *relay
	if args.Attach != nil {
		var err error
		if attached, err = c.scope.newRelay(*args.Attach); err != nil {
			return abi.HandleArgs{}, err
		}
	}
	return c.openStream(args.Owner, &abi.Event{Handler: args.Handler, State: args.State}, attached, answer{})
}

func (c *call) openStream(owner abi.Handle, message *abi.Event, attached *relay, a answer) (abi.HandleArgs, error) {
	s := c.scope
	st, err := withOwner(c, owner, func(owner *node) (*stream, error) {
		if err := s.room(owner); err != nil {
			return nil, err
		}
		st := &stream{scope: s, caller: c.caller, message: message, relay: attached, opened: make(chan struct{})}
		st.ctx, st.cancel = context.WithCancel(context.Background())
		if attached != nil {
			attached.bind(st)
		}
		st.node = s.attach(owner, "stream", st)
		if v, ok := owner.value.(*session); ok {
			st.session = v
			v.users++
		}
		return st, nil
	})
	if err != nil {
		return abi.HandleArgs{}, err
	}
	a.stream = st
	if err := c.answer(a); err != nil {
		st.end()
		return abi.HandleArgs{}, err
	}
	c.streams = append(c.streams, st)
	return later(c, func() (abi.HandleArgs, error) {
		<-st.opened
		return abi.HandleArgs{Handle: st.node.handle}, st.err
	})
}

func (st *stream) end() {
	st.scope.close(st.node)
	if st.session != nil {
		st.scope.leave(st.session)
	}
}

// serve connects the stream to its client, and returns when either has ended.
func (st *stream) serve(ctx context.Context, client Client, a answer) error {
	defer st.end()
	var socket Socket
	if st.message == nil {
		st.sink, st.err = client.Stream(a.status, a.headers)
	} else {
		socket, st.err = client.WebSocket()
		st.sink = socket
	}
	close(st.opened)
	if st.err != nil {
		return st.err
	}
	defer st.sink.Close()
	if st.relay != nil {
		go st.relay.receive(socket)
	} else if socket != nil {
		go st.receive(socket)
	}
	select {
	case <-st.ctx.Done():
	case <-ctx.Done():
	}
	return nil
}

// receive runs one task a message, each after the last, which keeps input in
// order and slows a client that sends faster than the plugin can act.
func (st *stream) receive(socket Socket) {
	defer st.cancel()
	for {
		_, reader, err := socket.Receive()
		if err != nil {
			return
		}
		// Once the stream has ended, the client's goodbye is still to come.
		if message, err := io.ReadAll(reader); err == nil && st.ctx.Err() == nil && !st.feedProcess(message) {
			st.deliver(message)
		}
	}
}

// deliver runs the task of one message.
func (st *stream) deliver(message []byte) {
	event := *st.message
	event.Stream = st.node.handle
	t := st.scope.startBackground(st.caller, event, message, nil)
	if t == nil {
		st.cancel()
		return
	}
	select {
	case <-t.done:
	case <-st.ctx.Done():
	}
}

// send waits its turn, and delivers what render writes.
func (st *stream) send(turn func(func()), binary bool, render func(io.Writer) error) (err error) {
	turn(func() {
		if <-st.opened; st.err != nil || st.relay != nil && st.relay.flush() != nil || st.sink.Send(binary, render) != nil {
			st.cancel()
			err = errStreamClosed
		}
	})
	return err
}

func streamSend(c *call, args abi.SendArgs) (abi.None, error) {
	_, st, err := find[*stream](c.scope, args.Stream, "stream")
	if err != nil {
		return abi.None{}, err
	}
	body, err := splice.New(c.payload, args.Splices, c.scope.retainLog)
	if err != nil {
		return abi.None{}, err
	}
	turn := st.sends.queue()
	return later(c, func() (abi.None, error) {
		defer body.Release()
		return abi.None{}, st.send(turn, args.Binary, body.Render)
	})
}

func streamPipe(c *call, args abi.PipeArgs) (abi.None, error) {
	s := c.scope
	if err := splice.CheckEncoding(args.As); err != nil {
		return abi.None{}, err
	}
	if len(args.Prefix)+len(args.Suffix) > maxAffix || args.From < 0 {
		return abi.None{}, abi.Errorf(abi.CodeInvalid, "a pipe needs an offset from 0, and at most %d bytes of prefix and suffix", maxAffix)
	}
	_, st, err := find[*stream](s, args.Stream, "stream")
	if err != nil {
		return abi.None{}, err
	}
	logNode, log, err := find[*bytelog.Log](s, args.Log, "log")
	if err != nil {
		return abi.None{}, err
	}
	var until []watch
	if args.Until != "" {
		if until, err = s.watches([]abi.Condition{{When: abi.WhenExit, Handle: args.Until}}); err != nil {
			return abi.None{}, err
		}
	}
	// The handle only makes the pipe count against the plugin's limit.
	n, err := s.add(st.node, "pipe", nil)
	if err != nil {
		return abi.None{}, err
	}
	go func() {
		defer s.close(n)
		st.pipe(args, logNode, log, until)
	}()
	return abi.None{}, nil
}

func (st *stream) pipe(args abi.PipeArgs, logNode *node, log *bytelog.Log, until []watch) {
	wake := make(chan struct{}, 1)
	signals := []*notify.Signal{&log.Changed, &logNode.changed}
	for _, w := range until {
		signals = append(signals, w.signal)
	}
	for _, signal := range signals {
		signal.Watch(wake)
		defer signal.Unwatch(wake)
	}
	follower := splice.Follower{Log: log, As: args.As, Prefix: []byte(args.Prefix), Suffix: []byte(args.Suffix), From: args.From}
	send := func(render func(io.Writer) error) error {
		return st.send(st.sends.queue(), args.As == abi.AsRaw, render)
	}
	for {
		// These are tested first, so that all the output before them is sent.
		_, exited := st.scope.test(until)
		closed := st.scope.isClosed(logNode)
		_, end, _ := log.Span()
		var size int64
		for more := follower.From < end; more; more = size > 0 && follower.From < end {
			var err error
			if size, err = follower.Next(send); err != nil {
				return
			}
		}
		if exited {
			st.cancel()
		}
		if exited || closed {
			return
		}
		if size >= floodSize && size < splice.Piece/2 {
			time.Sleep(gatherTime)
		}
		select {
		case <-wake:
		case <-st.ctx.Done():
			return
		}
	}
}
