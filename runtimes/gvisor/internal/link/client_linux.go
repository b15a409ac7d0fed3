// Package link is the server's end of the link to the init inside gVisor. A [Client] starts the
// sandbox's processes, connects to its ports and uses its files, and all of that outlasts a checkpoint.
//
// The sandbox's root can take over the init. So every reply is checked, and no call that
// has no context waits for ever.
package link

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
)

const (
	// maxObjects bounds a sandbox's processes, connections, open files and watchers together.
	maxObjects = 16384
	// pipeSize lets a file's block pass with few waits. The kernel uses memory only for what is in a pipe.
	pipeSize = 1 << 20

	// These bound the wait for an answer about a process, about a file, and for the removal of a tree.
	processPatience, filePatience, removePatience = 30 * time.Second, 5 * time.Minute, time.Hour
	// stalledPatience replaces processPatience from when that has run out until the next answer.
	stalledPatience = time.Second
)

// errSilent is the error of a call that has run out of patience.
var errSilent = fmt.Errorf("the sandbox does not answer: %w", syscall.ETIMEDOUT)

// User is who a process or a file call is. Nil stands for the init's own user.
type User = wire.User

// Transport is the server's end of the init's stdin and stdout.
type Transport struct{ in, out *os.File }

// Pipes returns a transport, and the init's stdin and stdout. The caller closes those two once the init has them.
func Pipes() (ours *Transport, stdin, stdout *os.File, err error) {
	var toInit, fromInit [2]int
	if err := unix.Pipe2(toInit[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, nil, nil, fmt.Errorf("making a pipe: %w", err)
	}
	stdin, out := os.NewFile(uintptr(toInit[0]), "stdin"), os.NewFile(uintptr(toInit[1]), "link")
	if err := unix.Pipe2(fromInit[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, nil, nil, errors.Join(fmt.Errorf("making a pipe: %w", err), stdin.Close(), out.Close())
	}
	for _, fd := range []int{toInit[0], fromInit[0]} {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, pipeSize) // past the user's allowance it stays small, which only costs speed
	}
	// Go would give a stdin that does not block to its poller for os.Stdin, and then refuse the init's own file for it.
	for _, fd := range []int{toInit[0], fromInit[1]} {
		_ = unix.SetNonblock(fd, false) // cannot fail
	}
	return &Transport{os.NewFile(uintptr(fromInit[0]), "link"), out}, stdin, os.NewFile(uintptr(fromInit[1]), "stdout"), nil
}

// Close frees a transport that no client has taken.
func (t *Transport) Close() error { return errors.Join(t.in.Close(), t.out.Close()) }

// Client is the link to one init. It is safe for concurrent use.
type Client struct {
	conn *wire.Conn

	mu sync.Mutex
	// lastID counts calls and objects.
	lastID  uint64
	calls   map[uint64]chan []byte
	stalled bool
	// objects has each id in use. A value is nil unless the object outlasts a checkpoint.
	objects map[uint64]lasting
	// untaken are the objects that a restore has brought, and that nobody has asked for yet.
	untaken map[uint64]lasting
}

func newClient(t *Transport) *Client {
	return &Client{conn: wire.New(wire.Server, t.in, t.out), calls: map[uint64]chan []byte{}, objects: map[uint64]lasting{}, untaken: map[uint64]lasting{}}
}

// Connect takes over the transport of a new init, and returns once that answers.
func Connect(ctx context.Context, t *Transport) (*Client, error) {
	c := newClient(t)
	go c.conn.Run(c.receive)
	version, err := call(ctx, c, wire.Hello, wire.Head{}, wire.None{})
	if err == nil && version != wire.Version {
		err = fmt.Errorf("it speaks version %d of the protocol, and this server speaks %d", version, wire.Version)
	}
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("connecting to the sandbox's init: %w", err)
	}
	return c, nil
}

// Done is closed once the link has ended. The sandbox must then be killed.
func (c *Client) Done() <-chan struct{} { return c.conn.Done() }

// Err says why the link has ended, or is nil.
func (c *Client) Err() error { return c.conn.Err() }

// Close ends the link, and sends nothing. Calls then fail with [runtimes.ErrStopped].
func (c *Client) Close() { c.conn.Close(runtimes.ErrStopped) }

// Control has the init pass a request to package guest.
func (c *Client) Control(ctx context.Context, request []byte) (reply []byte, err error) {
	return call(ctx, c, wire.Control, wire.Head{}, request)
}

// LimitProcesses bounds the processes and threads of all trees together. Zero stands for no limit.
func (c *Client) LimitProcesses(ctx context.Context, n int) error {
	_, err := call(ctx, c, wire.LimitProcesses, wire.Head{}, n)
	return err
}

// HasOrphans is [runtimes.Machine.HasOrphans].
func (c *Client) HasOrphans() bool {
	found, _ := ask(c, wire.HasOrphans, 0, wire.None{}) // a sandbox that does not answer is of no use
	return found
}

// receive hands a reply to its call. One that nobody waits for is late, or from before a checkpoint.
func (c *Client) receive(key wire.Key, payload []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stalled = false
	if reply := c.calls[key.ID]; reply != nil {
		delete(c.calls, key.ID)
		reply <- payload
	}
}

// pending is a call that has been sent, or has failed to be.
type pending[Result any] struct {
	client *Client
	id     uint64
	reply  chan []byte
	err    error
}

// begin sends a call. The caller must await it.
func begin[Args, Result any](ctx context.Context, c *Client, op wire.Op[Args, Result], head wire.Head, args Args) pending[Result] {
	p := pending[Result]{client: c, reply: make(chan []byte, 1)}
	payload := wire.Encode(head, args)
	if p.err = context.Cause(ctx); p.err == nil && len(payload) > wire.MaxCall {
		p.err = syscall.E2BIG
	}
	if p.err == nil {
		c.mu.Lock()
		c.lastID++
		p.id, c.calls[c.lastID] = c.lastID, p.reply
		c.mu.Unlock()
		p.err = c.conn.Send(ctx, wire.Key{ID: p.id, Slot: byte(op)}, payload)
	}
	return p
}

func (p pending[Result]) await(ctx context.Context) (result Result, err error) {
	c := p.client
	if err = p.err; err == nil {
		select {
		case payload := <-p.reply:
			return p.decode(payload)
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-c.Done():
		}
	}
	c.mu.Lock()
	delete(c.calls, p.id)
	c.mu.Unlock()
	if len(p.reply) > 0 {
		return p.decode(<-p.reply)
	} else if c.Err() != nil {
		err = runtimes.ErrStopped
	}
	return result, err
}

func (p pending[Result]) decode(payload []byte) (result Result, err error) {
	var failure *wire.Failure
	if payload, err = wire.Decode(payload, &failure); err == nil && failure != nil {
		return result, failure
	} else if err == nil {
		_, err = wire.Decode(payload, &result)
	}
	if err != nil {
		return *new(Result), p.client.breach(err)
	}
	return result, nil
}

// breach ends the link because of what the init has sent, and returns the error for the call.
func (c *Client) breach(cause error) error {
	c.conn.Close(cause)
	return runtimes.ErrStopped
}

func call[Args, Result any](ctx context.Context, c *Client, op wire.Op[Args, Result], head wire.Head, args Args) (Result, error) {
	return begin(ctx, c, op, head, args).await(ctx)
}

func within(patience time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(context.Background(), patience, errSilent)
}

// ask makes a call that an init answers at once. Stopping a sandbox takes many of those, so they fail sooner after the first has.
func ask[Args, Result any](c *Client, op wire.Op[Args, Result], object uint64, args Args) (Result, error) {
	patience := processPatience
	c.mu.Lock()
	if c.stalled {
		patience = stalledPatience
	}
	c.mu.Unlock()
	ctx, cancel := within(patience)
	defer cancel()
	result, err := call(ctx, c, op, wire.Head{Object: object}, args)
	if errors.Is(err, errSilent) {
		c.mu.Lock()
		c.stalled = true
		c.mu.Unlock()
	}
	return result, err
}

// post makes a small call, and does not wait.
func post[Args any](c *Client, op wire.Op[Args, wire.None], object uint64, args Args) {
	c.conn.Post(wire.Key{Slot: byte(op)}, wire.Encode(wire.Head{Object: object}, args))
}

// newObject returns an id for something that the init is to make. The caller must free or discard it.
func (c *Client) newObject() (uint64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.objects) >= maxObjects {
		return 0, fmt.Errorf("the server holds at most %d processes, connections and files in a sandbox: %w", maxObjects, syscall.EMFILE)
	}
	c.lastID++
	c.objects[c.lastID] = nil
	return c.lastID, nil
}

// create makes a call that makes an object with no streams, and returns its id.
func create[Args, Result any](ctx context.Context, c *Client, op wire.Op[Args, Result], head wire.Head, args Args) (id uint64, result Result, err error) {
	if head.New, err = c.newObject(); err != nil {
		return 0, result, err
	}
	if result, err = call(ctx, c, op, head, args); err != nil {
		c.abandon(head.New, err)
	}
	return head.New, result, err
}

// free gives up an id, and reports whether it was in use.
func (c *Client) free(id uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, used := c.objects[id]
	delete(c.objects, id)
	return used
}

// discard closes an object, and does not wait.
func (c *Client) discard(id uint64) {
	if c.free(id) {
		post(c, wire.Close, id, wire.None{})
	}
}

// abandon gives up an object whose making has failed. Unless the init has said so, it may yet succeed.
func (c *Client) abandon(id uint64, err error) {
	if _, answered := errors.AsType[*wire.Failure](err); answered {
		c.free(id)
	}
	c.discard(id)
}
