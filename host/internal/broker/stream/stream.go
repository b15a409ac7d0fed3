// Package stream has the kind of handle that leads to a client: a streamed reply or a WebSocket.
// Besides the messages that a plugin sends, a stream can carry bytes that never enter the guest:
// a pipe sends a log, a feed writes messages to a process, and a [Relay] does both for an attached process.
package stream

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/rules"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/turn"
	"github.com/sandhost/sandhost/host/internal/principal"
)

// maxAffix bounds the text that a pipe or a feed has around each message.
const maxAffix = 4 << 10

var errClosed = abi.Errorf(abi.CodeClosed, "the stream's client has gone")

// Stream is a streamed reply or a WebSocket. It belongs to a scope, not to
// an instance, so it stays open through a swap or a crash.
type Stream struct {
	broker *broker.Broker
	scope  *handle.Scope
	caller principal.Principal
	origin broker.Origin
	// noteLeaving ends origin.ClientLeft.
	noteLeaving context.CancelFunc
	backlog     backlog
	// message describes the task for each message; nil unless it is a WebSocket.
	message *abi.Event
	feed    atomic.Pointer[feed]
	pacer   atomic.Pointer[pacer]
	holds   *holdNotices // nil unless the plugin has asked for them
	relay   *Relay       // nil unless a process is attached
	ctx     context.Context
	cancel  context.CancelFunc
	sends   turn.Queue

	framing   abi.Framing
	buffered  bool
	keepAlive *abi.KeepAlive
	breaks    bool        // see [abi.StreamArgs.BreakOnStop]
	silence   *time.Timer // fires when a keep-alive is due; nil without one

	pipesMu sync.Mutex
	pipes   map[*pipe]struct{}

	// These are set before the stream is served.
	node  *handle.Node
	leave func() // closes node, and ends the use of its session

	opened chan struct{} // closed when sink or err is set
	sink   broker.Sink
	err    error
}

// breaker is a [broker.Sink] on a connection.
type breaker interface {
	// Break, after Close, keeps the end of the reply from the client, who sees a broken connection.
	Break()
}

// Kind implements [handle.Resource].
func (*Stream) Kind() handle.Kind { return handle.Kind{Prefix: "stream", Noun: "stream"} }

// CloseLocked implements [handle.Resource].
func (st *Stream) CloseLocked() handle.Teardown {
	st.cancel()
	return handle.Teardown{}
}

// Options describes a stream to [Open].
type Options struct {
	// Owner is by default the sandbox. A session stays in use while it has a stream.
	Owner abi.Handle
	// These are for a streamed reply, as in [abi.StreamArgs].
	Status      int
	Headers     map[string]string
	Framing     abi.Framing
	Buffered    bool
	KeepAlive   *abi.KeepAlive
	BreakOnStop bool
	// Message makes it a WebSocket, and describes the task for each message. Relay and Holds may be nil.
	Message *abi.Event
	Relay   *Relay
	Holds   *abi.HoldNotices
}

// Open is an operation that answers the task's request with a stream. It completes when the client is connected.
func Open(c *broker.Call, opts Options) (_ abi.HandleArgs, err error) {
	if h := opts.Holds; h != nil && (opts.Relay != nil || len(h.Prefix)+len(h.Suffix)+len(h.Withdraw) > maxAffix) {
		return abi.HandleArgs{}, abi.Errorf(abi.CodeInvalid, "notices of holds need a WebSocket that is not attached, and have at most %d bytes of text", maxAffix)
	}
	st := &Stream{broker: c.Broker, scope: c.Scope, caller: c.Caller, origin: c.Origin(), message: opts.Message, relay: opts.Relay, breaks: opts.BreakOnStop, opened: make(chan struct{})}
	st.framing, st.buffered, st.keepAlive, st.pipes = opts.Framing, opts.Buffered, opts.KeepAlive, map[*pipe]struct{}{}
	st.ctx, st.cancel = context.WithCancel(context.Background())
	st.origin.ClientLeft, st.noteLeaving = context.WithCancel(st.ctx)
	if opts.Holds != nil {
		st.holds = &holdNotices{HoldNotices: *opts.Holds, stream: st}
		st.origin.WatchHold = st.holds.watch
	}
	if st.relay != nil {
		st.relay.bind(st)
	}
	if st.node, st.leave, err = c.Scope.AddUser(opts.Owner, st); err != nil {
		st.cancel()
		return abi.HandleArgs{}, err
	}
	if err := c.ReplyWith(opts.Status, opts.Headers, st); err != nil {
		st.leave()
		return abi.HandleArgs{}, err
	}
	// Nothing else would ever write to a stream that a lost task had only begun to set up.
	c.OnCrashLocked(st.cancel)
	return broker.Later(c, func() (abi.HandleArgs, error) {
		<-st.opened
		return abi.HandleArgs{Handle: st.node.Handle}, st.err
	})
}

// Serve connects the stream to its client, and returns when either has ended.
func (st *Stream) Serve(ctx context.Context, client broker.Client, status int, headers map[string]string) error {
	defer st.leave()
	var socket broker.Socket
	if st.message == nil {
		st.sink, st.err = client.Stream(status, headers)
	} else {
		socket, st.err = client.WebSocket()
		st.sink = socket
	}
	if connection, ok := st.sink.(breaker); ok && st.breaks {
		defer func() {
			if st.scope.Sandbox.StopCause() != "" {
				connection.Break()
			}
		}()
	}
	if st.err == nil && st.buffered {
		st.sink = newBufferedSink(st.sink, st.scope.Logs.NewLossless())
	}
	if st.err == nil && st.keepAlive != nil {
		st.silence = time.AfterFunc(handle.Millis(st.keepAlive.After), st.sendKeepAlive)
		defer st.silence.Stop()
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
func (st *Stream) receive(socket broker.Socket) {
	defer st.endReading()
	for {
		_, reader, err := socket.Receive()
		if err != nil {
			return
		}
		// Once the stream has ended, the client's goodbye is still to come.
		if message, err := io.ReadAll(reader); err == nil && st.isOpen() && !st.pacer.Load().takeAnswer(message) {
			number := st.holds.receive(message)
			st.backlog.handle(st.filtered(), len(message), func() {
				if st.ctx.Err() == nil && st.holds.takeTurn(number) && !st.feedProcess(message) {
					st.deliver(message)
				}
			})
		}
	}
}

// deliver runs the task of one message.
func (st *Stream) deliver(message []byte) {
	message, passage, err := st.broker.ScreenMessage(st.asCaller(), st.scope.Sandbox, st.origin, message)
	if err != nil {
		st.refuse(err)
		return
	}
	event := *st.message
	event.Stream = st.node.Handle
	t := st.broker.StartMessage(st.scope, st.caller, event, message, st.origin, passage)
	if t == nil {
		st.cancel()
		return
	}
	select {
	case <-t.Done():
	case <-st.ctx.Done():
	}
}

// Queue takes a message's place among the stream's sends. The caller must call send,
// which waits for that place and delivers what render writes.
func (st *Stream) Queue(binary bool, render func(io.Writer) error) (send func() error) {
	return st.QueueWith(binary, 0, render)
}

// QueueWith is [Stream.Queue] for a message with [abi.SendArgs.Flags].
func (st *Stream) QueueWith(binary bool, flags int, render func(io.Writer) error) (send func() error) {
	inTurn := st.sends.Take()
	return func() (err error) {
		inTurn(func() {
			<-st.opened
			if err = st.send(binary, flags, render); err != nil && !errors.Is(err, rules.ErrLongMessage) {
				st.cancel()
				err = errClosed
			}
		})
		return err
	}
}

// send delivers a message whose turn it is.
func (st *Stream) send(binary bool, flags int, render func(io.Writer) error) error {
	if st.err != nil || st.relay != nil && st.relay.flush() != nil {
		return errClosed
	}
	if st.silence != nil && st.ctx.Err() == nil {
		// A keep-alive that queued up behind a slow send would serve nothing.
		st.silence.Stop()
		defer st.silence.Reset(handle.Millis(st.keepAlive.After))
	}
	if st.framing == abi.FramingPrefixed {
		return sendPrefixed(st.sink, flags, render)
	}
	return st.sink.Send(binary, render)
}

func (st *Stream) sendKeepAlive() {
	_ = st.queueText(st.keepAlive.Text)() // a failure ends the stream
}

// queueText is [Stream.Queue] for a text message.
func (st *Stream) queueText(text string) (send func() error) {
	return st.Queue(false, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
}

// Framing returns [abi.StreamArgs.Framing].
func (st *Stream) Framing() abi.Framing { return st.framing }
