// Package wire is the protocol between the server and the init inside gVisor. Over one pair of
// pipes it carries calls, which ops.go lists, and byte streams, each with a window of its own.
//
// Neither end's reader ever waits, so a stream that stalls holds up nothing else. The server
// trusts nothing that it reads: a frame that breaks a rule or a limit ends the link.
//
// Before a checkpoint both ends stop sending (see [Conn.Cut]). The pipes are then empty,
// so a restored init can go on over new ones, and no byte is ever sent twice.
package wire

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
)

// Version is that of the protocol, and OldestVersion that of the oldest init that this server can talk to.
//
// A memory image keeps its init, so a server must go on speaking to old ones. Never change a frame, an operation's
// code or a type in ops.go. Add an operation and raise Version: an older init answers it with [errors.ErrUnsupported].
const (
	Version       = 1
	OldestVersion = 1
)

const (
	// MaxCall bounds a call, which may hold a command line and an environment.
	MaxCall = 8 << 20
	// MaxReply bounds its answer.
	MaxReply = 1 << 20
	// Calls and streams wait while roomyQueue bytes are unsent. Only frames that cannot
	// wait go beyond that, and at maxQueue the other end counts as broken.
	roomyQueue, maxQueue = 2 << 20, 64 << 20
	// maxUnread bounds what the server holds of all streams together. It takes a thousand stalled streams to reach it.
	maxUnread = 256 << 20
	headSize  = 14
)

// kind says what a frame is.
type kind byte

const (
	// kindMessage is a call or a reply.
	kindMessage kind = iota + 1
	// kindData and kindEnd go with a stream. The end may hold an errno.
	kindData
	kindEnd
	// kindCredit and kindRefuse go against a stream. The credit holds the count of all bytes consumed.
	kindCredit
	kindRefuse
	// kindCut is the last frame that an end sends until the server's kindResume.
	kindCut
	kindResume
)

// Key names a stream or a message. For a message, Slot is the code of its operation.
type Key struct {
	ID   uint64
	Slot byte
}

// Side is one of the two ends.
type Side bool

// The sides.
const (
	Server Side = true
	Init   Side = false
)

// ErrProtocol ends a link on which the other end has broken a rule.
var ErrProtocol = errors.New("the sandbox's init has broken the protocol")

// Conn is one end of a link. It is safe for concurrent use.
type Conn struct {
	side    Side
	in, out *os.File
	done    chan struct{}

	mu sync.Mutex // also guards every stream
	// changed tells of room in the queue, the answer to a cut, and the end of a delivery.
	changed sync.Cond
	err     error
	// queue waits for room in the pipe, and unsent also counts what is being written. heldBack waits for the end of a cut.
	queue, heldBack []byte
	unsent          int
	scratch         []byte
	isCut           bool
	cuts, cutsDone  uint64
	// holds counts the holds in force, and delivering the writes of [Inbound.Deliver] in progress.
	holds, delivering int
	// unread counts the bytes that have arrived on all streams, and have not been consumed.
	unread   int
	inbound  map[Key]*Inbound
	outbound map[Key]*Outbound
}

// New takes over two pipes, which must be non-blocking. The caller must call [Conn.Run].
func New(side Side, in, out *os.File) *Conn {
	c := &Conn{side: side, in: in, out: out, done: make(chan struct{}), inbound: map[Key]*Inbound{}, outbound: map[Key]*Outbound{}}
	c.changed.L = &c.mu
	return c
}

// Done is closed once the link has ended.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err says why the link has ended, or is nil.
func (c *Conn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// Close ends the link for a cause, unless it has ended.
func (c *Conn) Close(cause error) {
	c.mu.Lock()
	c.failLocked(cause)
	c.mu.Unlock()
	_, _ = c.in.Close(), c.out.Close() // they may be closed already
}

// failLocked ends the link. c.mu must be held.
func (c *Conn) failLocked(cause error) {
	if c.err != nil {
		return
	}
	c.err, c.queue, c.heldBack = cause, nil, nil
	close(c.done)
	if c.holds > 0 { // what a hold has kept back belongs to the checkpoint
		for _, in := range c.inbound {
			in.dropLocked()
		}
	}
	c.wakeAllLocked()
}

// wakeAllLocked has all who wait look again. c.mu must be held.
func (c *Conn) wakeAllLocked() {
	c.changed.Broadcast()
	for _, in := range c.inbound {
		in.changed.Broadcast()
	}
	for _, out := range c.outbound {
		out.changed.Broadcast()
	}
}

// awaitLocked waits until ready, or the end of the link or of ctx. c.mu must be held.
func (c *Conn) awaitLocked(ctx context.Context, ready func() bool) error {
	if c.err != nil || ready() {
		return c.err
	}
	defer context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.changed.Broadcast()
	})()
	for c.err == nil && !ready() {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		c.changed.Wait()
	}
	return c.err
}

// Send sends a message, once the queue has room.
func (c *Conn) Send(ctx context.Context, key Key, payload []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.awaitLocked(ctx, c.hasRoomLocked); err != nil {
		return err
	}
	c.sendLocked(kindMessage, key, payload)
	return c.err
}

// Post sends a small message, and never waits.
func (c *Conn) Post(key Key, payload []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sendLocked(kindMessage, key, payload)
}

func (c *Conn) hasRoomLocked() bool { return c.unsent+len(c.heldBack) < roomyQueue }

// sendLocked writes or queues a frame. c.mu must be held.
func (c *Conn) sendLocked(k kind, key Key, payload []byte) {
	if c.unsent+len(c.heldBack) > maxQueue {
		c.failLocked(fmt.Errorf("%w: it has left %d MiB unread", ErrProtocol, maxQueue>>20))
	}
	if c.err != nil {
		return
	}
	frame := binary.LittleEndian.AppendUint32(c.scratch[:0], uint32(len(payload)))
	frame = binary.LittleEndian.AppendUint64(append(frame, byte(k), key.Slot), key.ID)
	if c.isCut {
		c.heldBack = append(append(c.heldBack, frame...), payload...)
		return
	}
	const worthCopying = 4 << 10
	if len(payload) <= worthCopying {
		frame, payload = append(frame, payload...), nil
	}
	c.scratch = frame
	c.writeLocked(frame)
	c.writeLocked(payload)
}

// writeLocked writes what the pipe takes at once, and queues the rest. c.mu must be held.
func (c *Conn) writeLocked(data []byte) {
	if len(data) > 0 && c.unsent == 0 {
		if raw, err := c.out.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { // flush meets any error again
				n, _ := syscall.Write(int(fd), data)
				data = data[max(n, 0):]
			})
		}
		if len(data) > 0 {
			go c.flush()
		}
	}
	c.queue, c.unsent = append(c.queue, data...), c.unsent+len(data)
}

// flush writes the queue until it is empty.
func (c *Conn) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queue) > 0 {
		data := c.queue
		c.queue = nil
		c.mu.Unlock()
		_, err := c.out.Write(data)
		c.mu.Lock()
		wasFull := !c.hasRoomLocked()
		c.unsent -= len(data)
		if err != nil {
			c.failLocked(err)
		} else if wasFull {
			c.wakeAllLocked()
		}
	}
}

// Run reads frames until the link ends. It gives each message to receive, which may keep it and must not wait.
func (c *Conn) Run(receive func(Key, []byte)) {
	c.Close(c.read(receive))
}

func (c *Conn) read(receive func(Key, []byte)) error {
	limit := uint32(MaxCall)
	if c.side == Server {
		limit = MaxReply
	}
	in := bufio.NewReaderSize(c.in, 4<<10)
	for head := make([]byte, headSize); ; {
		if _, err := io.ReadFull(in, head); err != nil {
			return err
		}
		size, k, key := binary.LittleEndian.Uint32(head), kind(head[4]), Key{binary.LittleEndian.Uint64(head[6:]), head[5]}
		if size > limit || k != kindMessage && size > chunkSize {
			return fmt.Errorf("%w: a frame has %d bytes", ErrProtocol, size)
		}
		if k == kindMessage {
			payload := make([]byte, size)
			if _, err := io.ReadFull(in, payload); err != nil {
				return err
			}
			receive(key, payload)
			continue
		}
		buf := chunks.Get().(*chunk)
		_, err := io.ReadFull(in, buf[:size])
		if err == nil {
			err = c.handle(k, key, buf[:size])
		}
		chunks.Put(buf)
		if err != nil {
			return err
		}
	}
}

// handle acts on a frame that is no message. One for an unknown stream has crossed the stream's close.
func (c *Conn) handle(k kind, key Key, payload []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	number, _ := binary.Uvarint(payload) // 0 if there is none
	in, out := c.inbound[key], c.outbound[key]
	switch {
	case k == kindData && in != nil:
		return in.receiveLocked(payload)
	case k == kindEnd && in != nil:
		in.endLocked(syscall.Errno(number))
	case k == kindCredit && out != nil:
		return out.creditLocked(number)
	case k == kindRefuse && out != nil:
		out.Refused = true
		out.changed.Broadcast()
	case k == kindCut && c.side == Server:
		c.cutsDone = key.ID
		c.changed.Broadcast()
	case k == kindCut:
		c.sendLocked(kindCut, key, nil)
		c.isCut = true
	case k == kindResume && c.side == Init:
		c.uncutLocked()
	case k < kindData || k > kindRefuse:
		return fmt.Errorf("%w: a frame has the kind %d", ErrProtocol, k)
	}
	return nil
}
