package broker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/framing"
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
	maxBatchSize = maxRead / 2
	dialTimeout  = 30 * time.Second
	dialPoll     = 5 * time.Millisecond
)

// socket is a connection to a spawned process, and the messages that it has sent.
type socket struct {
	conn    net.Conn
	framed  *framing.Conn
	sends   turns
	changed notify.Signal

	mu     sync.Mutex
	room   sync.Cond
	queue  [][]framing.Frame
	queued int
	err    error // why there will be no more
}

func weight(message []framing.Frame) (total int) {
	for _, frame := range message {
		total += len(frame.Data) + frameOverhead
	}
	return total
}

func (k *socket) receive() {
	for {
		message, err := k.framed.Receive()
		k.mu.Lock()
		if err == nil {
			k.queue, k.queued = append(k.queue, message), k.queued+weight(message)
		}
		k.err = cmp.Or(k.err, err)
		k.mu.Unlock()
		k.changed.Notify()
		k.mu.Lock()
		for k.err == nil && k.queued > maxQueued {
			k.room.Wait()
		}
		err = k.err
		k.mu.Unlock()
		if err != nil {
			return
		}
	}
}

// has is [abi.WhenMessage].
func (k *socket) has(text []byte) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.err != nil || len(k.queue) >= maxBatch || k.queued >= maxBatchSize {
		return true
	}
	hasText := func(f framing.Frame) bool { return len(f.Data) <= abi.InlineFrame && bytes.Contains(f.Data, text) }
	return slices.ContainsFunc(k.queue, func(message []framing.Frame) bool { return len(text) == 0 || slices.ContainsFunc(message, hasText) })
}

func (k *socket) take() ([][]framing.Frame, error) {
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

func (k *socket) close() {
	_ = k.conn.Close()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.queue, k.err = nil, net.ErrClosed
	k.room.Signal()
}

func sockDial(c *call, args abi.DialArgs) (abi.HandleArgs, error) {
	owner, p, err := find[*proc](c.scope, args.Proc, "process")
	if err == nil {
		err = framing.Check(args.Protocol)
	}
	if err == nil && (args.Port < 0 || args.Port > math.MaxUint16 || args.Port != 0 && args.Path != "") {
		err = abi.Errorf(abi.CodeInvalid, "name either a path, or a port from 1 to %d", math.MaxUint16)
	}
	if err != nil {
		return abi.HandleArgs{}, err
	}
	address, connect := p.dialer(c.scope.sandbox, args)
	return later(c, func() (abi.HandleArgs, error) {
		timeout := cmp.Or(millis(args.Timeout), dialTimeout)
		ctx, cancel := c.scope.sandbox.Clock.WithTimeout(c.waits, timeout)
		defer cancel()
		k := &socket{}
		k.room.L = &k.mu
		if k.conn, err = p.dial(ctx, address, connect); err != nil {
			if c.waits.Err() != nil {
				err = errCancelled
			} else if ctx.Err() != nil {
				err = abi.Errorf(abi.CodeTimeout, "nothing listened on %s within %v", address, timeout)
			}
			return abi.HandleArgs{}, err
		}
		_ = k.conn.SetDeadline(time.Now().Add(timeout)) // the handshake fails too
		var n *node
		if k.framed, err = framing.Open(k.conn, args.Protocol, string(c.scope.broker.newHandle("peer"))); err == nil {
			_ = k.conn.SetDeadline(time.Time{})
			n, err = c.scope.add(owner, "sock", k)
		}
		if err != nil {
			k.close()
			return abi.HandleArgs{}, err
		}
		go k.receive()
		return abi.HandleArgs{Handle: n.handle}, nil
	})
}

// dialer returns the address that args names, and a function that tries once to
// connect to it. That fails with EPERM if the listener is not of the process's tree.
func (p *proc) dialer(sb *sandbox.Sandbox, args abi.DialArgs) (string, func(context.Context) (net.Conn, error)) {
	if args.Port == 0 {
		path := sb.Abs(args.Path)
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
		return sb.Dial(ctx, port)
	}
}

// dial waits for the process to listen.
func (p *proc) dial(ctx context.Context, address string, connect func(context.Context) (net.Conn, error)) (net.Conn, error) {
	for {
		conn, err := connect(ctx)
		if errors.Is(err, syscall.EPERM) && !p.hasEnded() {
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

func sockSend(c *call, args abi.SockSendArgs) (abi.None, error) {
	_, k, err := find[*socket](c.scope, args.Sock, "socket")
	if err != nil {
		return abi.None{}, err
	}
	var frames [][]byte
	rest := c.payload
	for _, size := range args.Frames {
		if size < 0 || size > len(rest) || len(frames) == framing.MaxFrames {
			return abi.None{}, abi.Errorf(abi.CodeInvalid, "frames must be up to %d lengths that fit the payload", framing.MaxFrames)
		}
		frames, rest = append(frames, rest[:size]), rest[size:]
	}
	if len(rest) > 0 || len(frames) == 0 {
		frames = append(frames, rest)
	}
	turn := k.sends.queue()
	return later(c, func() (_ abi.None, err error) {
		turn(func() {
			_ = k.conn.SetWriteDeadline(time.Now().Add(writePatience)) // the write fails too
			if err = k.framed.Send(frames); err != nil {
				_ = k.conn.Close() // half a message may have gone
				err = abi.Errorf(abi.CodeClosed, "the socket's peer has gone, or does not read: %v", err)
			}
		})
		return abi.None{}, err
	})
}

func sockRecv(c *call, args abi.HandleArgs) (abi.Messages, error) {
	_, k, err := find[*socket](c.scope, args.Handle, "socket")
	if err != nil {
		return abi.Messages{}, err
	}
	batch, err := k.take()
	out := abi.Messages{Messages: make([][]abi.Frame, len(batch))}
	for i, message := range batch {
		for _, frame := range message {
			info := abi.Frame{Size: frame.Size, Dropped: frame.Dropped()}
			if len(frame.Data) <= abi.InlineFrame {
				c.result = append(c.result, frame.Data...)
			} else {
				log, err := c.scope.addLog(c.node, c.scope.logs.Of(frame.Data))
				if err != nil {
					return abi.Messages{}, err
				}
				info.Log = log.Handle
			}
			out.Messages[i] = append(out.Messages[i], info)
		}
	}
	return out, err
}
