package link

import (
	"context"
	"sync"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
)

// receive hands a reply to its call. One that nobody waits for is late, or from before a checkpoint.
func (c *Client) receive(key wire.Key, payload []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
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
		return *new(Result), p.client.failProtocol(err)
	}
	return result, nil
}

// failProtocol ends the link because of what the init has sent, and returns the error for the call.
func (c *Client) failProtocol(cause error) error {
	c.conn.Close(cause)
	return runtimes.ErrStopped
}

func call[Args, Result any](ctx context.Context, c *Client, op wire.Op[Args, Result], head wire.Head, args Args) (Result, error) {
	return begin(ctx, c, op, head, args).await(ctx)
}

// ExpectSilence tells the client that the sandbox is frozen. That time does not count against the init.
func (c *Client) ExpectSilence() (thawed func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.silences++
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.silences, c.thawedAt = c.silences-1, time.Now()
	})
}

// expectAnswer ends the link unless answered is called in time. Merely giving a call up
// would not do: it might still run later, and a sandbox with such an init could never be stopped.
func (c *Client) expectAnswer(patience time.Duration) (answered func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var timer *time.Timer
	timer = time.AfterFunc(patience, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		switch left := patience - time.Since(c.thawedAt); {
		case timer == nil:
		case c.silences > 0:
			timer.Reset(patience)
		case left > 0:
			timer.Reset(left)
		default:
			go c.conn.Close(errSilent)
		}
	})
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		timer.Stop()
		timer = nil
	}
}

// callPromptly makes a call about an object that a sound init answers at once.
func callPromptly[Args, Result any](c *Client, op wire.Op[Args, Result], object uint64, args Args) (Result, error) {
	defer c.expectAnswer(processPatience)()
	return call(context.Background(), c, op, wire.Head{Object: object}, args)
}

// callWithoutReply makes a small call, and does not wait.
func callWithoutReply[Args any](c *Client, op wire.Op[Args, wire.None], object uint64, args Args) {
	c.conn.Post(wire.Key{Slot: byte(op)}, wire.Encode(wire.Head{Object: object}, args))
}
