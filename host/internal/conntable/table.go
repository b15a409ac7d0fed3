// Package conntable bounds an HTTP server's connections, and answers those
// that never become a request, which package net/http would only hang up on.
package conntable

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// grace is how long a connection may be without a request before it must give way.
	grace = time.Second
	// recheck is how soon another is asked to, if the last has not closed.
	recheck = 50 * time.Millisecond
)

// Options describes a [Table].
type Options struct {
	Max        int
	HeaderTime time.Duration
	// Encrypted says that TLS lies over the connections, so that the table can
	// neither read their headers nor answer on them.
	Encrypted bool
}

// Table is a TCP listener with at most so many connections. When it is full,
// the one that has been longest without a request gives way to a new one.
type Table struct {
	net.Listener
	opts Options

	crowded atomic.Bool // a new connection waits for room
	freed   chan struct{}
	closed  chan struct{}
	close   func() error

	mu      sync.Mutex
	open    int
	resting list.List // of those without a request, the longest so first
}

// New wraps a TCP listener. The server on it needs [Table.Watch].
func New(l net.Listener, opts Options) *Table {
	t := &Table{Listener: l, opts: opts, freed: make(chan struct{}, 1), closed: make(chan struct{})}
	t.close = sync.OnceValue(func() error {
		close(t.closed)
		return l.Close()
	})
	return t
}

// Close implements [net.Listener].
func (t *Table) Close() error { return t.close() }

// Accept implements [net.Listener]. While it waits for room, later clients wait in the system's queue.
func (t *Table) Accept() (net.Conn, error) {
	accepted, err := t.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{TCPConn: accepted.(*net.TCPConn), table: t}
	for !t.admit(c) {
		select {
		case <-t.freed:
		case <-time.After(recheck):
		case <-t.closed:
			_ = accepted.Close()
			return nil, net.ErrClosed
		}
	}
	c.expectHead(false)
	return c, nil
}

// admit adds c, or asks another to give way.
func (t *Table) admit(c *conn) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.crowded.Store(t.open >= t.opts.Max); t.open < t.opts.Max {
		t.open++
		c.place, c.since = t.resting.PushBack(c), time.Now()
		return true
	}
	if first := t.resting.Front(); first != nil {
		if oldest := first.Value.(*conn); time.Since(oldest.since) >= grace {
			t.unlist(oldest)
			oldest.evicted.Store(true)
			_ = oldest.SetReadDeadline(time.Now()) // its own goroutine says why, and closes it
		}
	}
	return false
}

// unlist needs t.mu.
func (t *Table) unlist(c *conn) {
	if c.place != nil {
		t.resting.Remove(c.place)
		c.place = nil
	}
}

// begin notes that c has a request, unless it has been told to give way.
func (t *Table) begin(c *conn) bool {
	c.inHead.Store(false)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unlist(c)
	return !c.evicted.Load()
}

func (t *Table) rest(c *conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.place == nil && !c.closed {
		c.place, c.since = t.resting.PushBack(c), time.Now()
	}
}

func (t *Table) remove(c *conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.closed {
		return
	}
	c.closed = true
	t.unlist(c)
	t.open--
	select {
	case t.freed <- struct{}{}:
	default:
	}
}

type connKey struct{}

func connOf(c net.Conn) *conn {
	if encrypted, ok := c.(*tls.Conn); ok {
		c = encrypted.NetConn()
	}
	return c.(*conn)
}

// Watch has the server tell the table which connections have a request. It wraps
// the server's Handler and ConnContext.
func (t *Table) Watch(server *http.Server) {
	handler, withConn := server.Handler, server.ConnContext
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		if withConn != nil {
			ctx = withConn(ctx, c)
		}
		return context.WithValue(ctx, connKey{}, connOf(c))
	}
	server.ConnState = func(c net.Conn, state http.ConnState) {
		if state == http.StateIdle {
			connOf(c).expectHead(true)
		}
	}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := r.Context().Value(connKey{}).(*conn)
		if !t.begin(c) {
			t.full().serve(w)
			return
		}
		defer t.rest(c)
		if t.crowded.Load() { // or clients that never pause would keep all others out
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
}

// Yield says that a request has been answered, so that its connection may give way to another.
func Yield(ctx context.Context) {
	if c, ok := ctx.Value(connKey{}).(*conn); ok {
		c.table.rest(c)
	}
}
