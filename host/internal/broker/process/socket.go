package process

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/turn"
	"github.com/sandhost/sandhost/host/internal/framing"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/notify"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes"
)

const (
	// maxQueued is how much a socket reads ahead of its plugin.
	maxQueued = 32 << 20
	// frameOverhead is counted for each frame, so that empty ones count too.
	frameOverhead = 64
	// One sock.recv takes messages until it has maxBatch, or they reach maxBatchSize.
	maxBatch     = 64
	maxBatchSize = 4 << 20
	dialTimeout  = 30 * time.Second
	dialPoll     = 5 * time.Millisecond
)

// Socket is a connection to a spawned process, and the messages that it has sent.
type Socket struct {
	// Received masks the messages that its plugin takes.
	Received mask.Messages

	conn    net.Conn
	framed  *framing.Conn
	sends   turn.Queue
	changed notify.Signal
	clock   *sandbox.Clock

	reading, writing valve
	unsent           []byte // the rest of the message that is being sent; within the valve writing

	mu     sync.Mutex
	room   sync.Cond
	queue  [][]framing.Frame
	queued int
	err    error // why there will be no more
}

func newSocket(clock *sandbox.Clock) *Socket {
	k := &Socket{clock: clock}
	k.room.L = &k.mu
	return k
}

// Kind implements [handle.Resource].
func (*Socket) Kind() handle.Kind { return handle.Kind{Prefix: "sock", Noun: "socket"} }

// CloseLocked implements [handle.Resource].
func (k *Socket) CloseLocked() handle.Teardown {
	k.close()
	return handle.Teardown{}
}

func weight(message []framing.Frame) (total int) {
	for _, frame := range message {
		total += len(frame.Data) + frameOverhead
	}
	return total
}

func (k *Socket) receive() {
	for k.awaitRoom() {
		k.receiveOne()
		k.changed.Notify()
	}
}

// awaitRoom waits until the queue may grow. It reports false if there will be no more messages.
func (k *Socket) awaitRoom() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for k.err == nil && k.queued > maxQueued {
		k.room.Wait()
	}
	return k.err == nil
}

// receiveOne queues the next message, unless the valve is shut first.
func (k *Socket) receiveOne() {
	k.reading.enter()
	defer k.reading.leave()
	message, err := k.framed.Receive()
	if errors.Is(err, os.ErrDeadlineExceeded) { // only the valve sets one
		if err = k.conn.SetReadDeadline(time.Time{}); err == nil {
			return
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if err == nil {
		k.queue, k.queued = append(k.queue, message), k.queued+weight(message)
	}
	k.err = cmp.Or(k.err, err)
}

// MessageCondition prepares [abi.WhenMessage].
func MessageCondition(s *handle.Scope, c abi.Condition) (handle.Condition, error) {
	n, k, err := handle.Find[*Socket](s, c.Handle)
	if err != nil {
		return handle.Condition{}, err
	}
	if c.Text != "" {
		_, err = handle.Needles([]string{c.Text})
	}
	text := []byte(c.Text)
	has := func() bool { return k.has(text) }
	return handle.Condition{Node: n, Signal: &k.changed, WorthWaking: has, Holds: func(*abi.Fired) bool { return has() }}, err
}

// has reports whether a message with the text waits, or a full batch, or the socket has closed.
func (k *Socket) has(text []byte) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.err != nil || len(k.queue) >= maxBatch || k.queued >= maxBatchSize {
		return true
	}
	hasText := func(f framing.Frame) bool { return len(f.Data) <= abi.InlineFrame && bytes.Contains(f.Data, text) }
	return slices.ContainsFunc(k.queue, func(message []framing.Frame) bool { return len(text) == 0 || slices.ContainsFunc(message, hasText) })
}

// Take returns the next batch of messages, which may be empty.
func (k *Socket) Take() ([][]framing.Frame, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.queue) == 0 && k.err != nil {
		return nil, abi.Errorf(abi.CodeClosed, "the socket's peer has gone: %v", k.err)
	}
	count, size := 0, 0
	for ; count < min(len(k.queue), maxBatch) && size < maxBatchSize; count++ {
		size += weight(k.queue[count])
	}
	batch := slices.Clone(k.queue[:count])
	clear(k.queue[:count])
	k.queue, k.queued = k.queue[count:], k.queued-size
	k.room.Signal()
	return batch, nil
}

func (k *Socket) close() {
	_ = k.conn.Close()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.queue, k.err = nil, net.ErrClosed
	k.room.Signal()
}

// CheckDial finds the mistakes in the arguments of [Process.Dial].
func CheckDial(args abi.DialArgs) error {
	if err := framing.Check(args.Protocol); err != nil {
		return err
	}
	if args.Port < 0 || args.Port > math.MaxUint16 || args.Port != 0 && args.Path != "" {
		return abi.Errorf(abi.CodeInvalid, "name either a path, or a port from 1 to %d", math.MaxUint16)
	}
	return nil
}

// Dial waits for the process to listen, connects, and gives the socket a handle under an owner.
func (p *Process) Dial(ctx context.Context, s *handle.Scope, owner *handle.Node, args abi.DialArgs) (n *handle.Node, err error) {
	address, connect := p.dialer(args)
	timeout := cmp.Or(handle.Millis(args.Timeout), dialTimeout)
	dialing, cancel := p.sandbox.Clock.WithTimeout(ctx, timeout)
	defer cancel()
	k := newSocket(&p.sandbox.Clock)
	if k.conn, err = p.awaitListener(dialing, address, connect); err != nil {
		if ctx.Err() != nil {
			return nil, handle.ErrCancelled
		} else if dialing.Err() != nil {
			return nil, abi.Errorf(abi.CodeTimeout, "nothing listened on %s within %v", address, timeout)
		}
		return nil, err
	}
	_ = k.conn.SetDeadline(time.Now().Add(timeout)) // the handshake fails too
	if k.framed, err = framing.Open(k.conn, args.Protocol, s.UniqueName("peer")); err == nil {
		_ = k.conn.SetDeadline(time.Time{})
		n, err = s.Add(owner, k)
	}
	if err != nil {
		k.close()
		return nil, err
	}
	go k.receive()
	return n, nil
}

// dialer returns the address that args names, and a function that tries once to
// connect to it. The function fails with EPERM if the listener is not of the process's tree.
func (p *Process) dialer(args abi.DialArgs) (string, func(context.Context) (net.Conn, error)) {
	if args.Port == 0 {
		path := p.sandbox.Abs(args.Path)
		return path, func(ctx context.Context) (net.Conn, error) { return p.process.Dial(ctx, path) }
	}
	port := uint16(args.Port)
	return fmt.Sprintf("port %d", port), func(ctx context.Context) (net.Conn, error) {
		owner, ok := p.process.(runtimes.PortOwner)
		if !ok {
			return nil, abi.Errorf(abi.CodeUnsupported, "this sandbox's processes have no TCP ports")
		}
		if err := owner.CheckListener(port); err != nil {
			return nil, err
		}
		return p.sandbox.Dial(ctx, port)
	}
}

// awaitListener calls connect until the process listens.
func (p *Process) awaitListener(ctx context.Context, address string, connect func(context.Context) (net.Conn, error)) (net.Conn, error) {
	for {
		conn, err := connect(ctx)
		if errors.Is(err, syscall.EPERM) && !p.HasEnded() {
			return nil, abi.Errorf(abi.CodeDenied, "%v", err)
		}
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, syscall.EPERM) {
			return conn, err
		}
		select {
		case <-time.After(dialPoll):
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-p.ended:
			return nil, abi.Errorf(abi.CodeClosed, "the process ended before it listened on %s", address)
		}
	}
}

// Queue cuts a payload into frames of these sizes and the rest, and takes the message's place
// among the socket's sends. The caller must call send, which waits.
func (k *Socket) Queue(payload []byte, sizes []int) (send func() error, err error) {
	var frames [][]byte
	rest := payload
	for _, size := range sizes {
		if size < 0 || size > len(rest) || len(frames) == framing.MaxFrames {
			return nil, abi.Errorf(abi.CodeInvalid, "frames must be up to %d lengths that fit the payload", framing.MaxFrames)
		}
		frames, rest = append(frames, rest[:size]), rest[size:]
	}
	if len(rest) > 0 || len(frames) == 0 {
		frames = append(frames, rest)
	}
	inTurn := k.sends.Take()
	return func() (err error) {
		inTurn(func() { err = k.send(k.framed.Encode(frames)) })
		return err
	}, nil
}

// send writes an encoded message whose turn it is.
func (k *Socket) send(message []byte) error {
	deadline := k.clock.Now().Add(writePatience)
	for {
		k.writing.enter()
		_ = k.conn.SetWriteDeadline(time.Now().Add(deadline.Sub(k.clock.Now()))) // the write fails too
		n, err := k.conn.Write(message)
		message, k.unsent = message[n:], nil
		interrupted := errors.Is(err, os.ErrDeadlineExceeded) && k.clock.Now().Before(deadline)
		if interrupted {
			k.unsent = message
		} else if err != nil {
			_ = k.conn.Close() // half a message may have gone
			err = abi.Errorf(abi.CodeClosed, "the socket's peer has gone, or does not read: %v", err)
		}
		k.writing.leave()
		if !interrupted {
			return err
		}
	}
}
