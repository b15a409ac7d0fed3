package wire

import (
	"context"
	"sync"
)

// Hold stops the server's lasting streams until the release. It waits for the deliveries that have begun.
func (c *Conn) Hold(ctx context.Context) (release func(), err error) {
	release = sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.holds--
		c.wakeAllLocked()
	})
	c.mu.Lock()
	c.holds++
	err = c.awaitLocked(ctx, func() bool { return c.delivering == 0 })
	c.mu.Unlock()
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// IsHeld reports whether a hold is in force.
func (c *Conn) IsHeld() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.holds > 0
}

// Cut empties both pipes: it returns when each end has read all that the other has sent.
// Both then keep their frames back. The server must call [Conn.Resume], also after an error.
func (c *Conn) Cut(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cuts++
	c.sendLocked(kindCut, Key{ID: c.cuts}, nil)
	c.isCut = true
	return c.awaitLocked(ctx, func() bool { return c.cutsDone == c.cuts })
}

// Resume ends a cut, which may be that of an earlier server.
func (c *Conn) Resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isCut = false
	c.sendLocked(kindResume, Key{}, nil)
	c.uncutLocked()
}

// AwaitResume returns when no cut is in force.
func (c *Conn) AwaitResume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.isCut && c.err == nil {
		c.changed.Wait()
	}
}

// uncutLocked sends what a cut has kept back. c.mu must be held.
func (c *Conn) uncutLocked() {
	c.writeLocked(c.heldBack)
	c.isCut, c.heldBack = false, nil
	c.wakeAllLocked()
}
