package link

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
)

// newObject returns an id for something that the init is to make. The caller must release the id, or close the object.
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

// releaseID gives up an id, and reports whether it was in use.
func (c *Client) releaseID(id uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, used := c.objects[id]
	delete(c.objects, id)
	return used
}

// closeObject closes an object, and does not wait.
func (c *Client) closeObject(id uint64) {
	if c.releaseID(id) {
		callWithoutReply(c, wire.Close, id, wire.None{})
	}
}

// abandon gives up an object whose making has failed. Unless the init has said so, it may yet succeed.
func (c *Client) abandon(id uint64, err error) {
	if _, answered := errors.AsType[*wire.Failure](err); answered {
		c.releaseID(id)
	}
	c.closeObject(id)
}
