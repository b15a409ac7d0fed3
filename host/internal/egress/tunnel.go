package egress

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

func (g *Gate) serveTunnel(w http.ResponseWriter, r *http.Request) {
	t, err := parseTarget(r.URL.Hostname(), r.URL.Port())
	if err != nil {
		g.fail(w, r, badRequest("CONNECT needs host:port: %v", err))
		return
	}
	// The server cancels a request whose client has stopped sending, and that
	// client may still be waiting for an answer.
	f, err := g.open(context.WithoutCancel(r.Context()), t, forTunnel)
	if err != nil {
		g.fail(w, r, err)
		return
	}
	defer f.end()
	remote, err := f.connect()
	if err != nil {
		g.fail(w, r, f.report(err))
		return
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		g.fail(w, r, badRequest("CONNECT needs HTTP/1.1"))
		return
	}
	context.AfterFunc(f.ctx, func() { conn.Close() })
	_ = conn.SetDeadline(time.Time{}) // the write reports a closed connection
	if _, err := io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return
	}
	f.join(withBuffered(conn, buffered.Reader), remote)
}

// Carry serves a TCP connection that the sandbox made to a name or an address,
// and closes it. A refusal or a failure resets it.
func (g *Gate) Carry(conn net.Conn, host string, port uint16) {
	defer reset(conn)
	name, addr, err := parseHost(host)
	if err != nil || port == 0 {
		return
	}
	t, u := target{name, addr, port}, forTunnel
	if port == 80 && g.proxy.relays(t) {
		u = forHTTP
	}
	f, err := g.open(context.Background(), t, u)
	if err != nil {
		return
	}
	defer f.end()
	context.AfterFunc(f.ctx, func() { reset(conn) })
	remote, err := f.connect()
	switch {
	case err != nil:
		_ = f.report(err) // a reset is all that the client can be told
	case f.route.relay() != nil:
		f.stop(f.intercept(conn, remote, false))
	default:
		f.join(conn, remote)
	}
}

// join serves a client's connection to the flow's target, which has been dialled.
func (f *flow) join(client, remote net.Conn) {
	s := &screen{flow: f, client: client, remote: remote}
	if len(f.route.secretsAtOpen) > 0 {
		if web, secure := s.opening(); web {
			f.stop(f.intercept(withEarly(client, s.pending), remote, secure))
			return
		}
	}
	f.relay(client, s.remote, s.run)
}

// closeWrite passes on the end of one direction, or fails if conn cannot.
func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return http.ErrNotSupported
}

// A flowConn keeps its flow from going idle while bytes move.
type flowConn struct {
	net.Conn
	flow *flow
	// unwatch keeps the flow's end from closing it.
	unwatch func() bool
}

func (c *flowConn) Close() error {
	c.unwatch()
	return c.Conn.Close()
}

func (c *flowConn) Read(p []byte) (int, error)  { return c.moved(c.Conn.Read(p)) }
func (c *flowConn) Write(p []byte) (int, error) { return c.moved(c.Conn.Write(p)) }
func (c *flowConn) CloseWrite() error           { return closeWrite(c.Conn) }

func (c *flowConn) moved(n int, err error) (int, error) {
	if n > 0 {
		c.flow.touch()
	}
	return n, err
}

// touch restarts the flow's idle time.
func (f *flow) touch() {
	if f.ctx.Err() == nil && !f.duplex.Load() {
		f.idle.Reset(f.gate.proxy.idle)
	}
}

// withBuffered puts back the bytes that were read along with a header.
func withBuffered(conn net.Conn, reader *bufio.Reader) net.Conn {
	early, _ := reader.Peek(reader.Buffered())
	return withEarly(conn, early)
}

// withEarly returns a connection that gives early before conn's own bytes.
func withEarly(conn net.Conn, early []byte) net.Conn {
	if len(early) == 0 {
		return conn
	}
	return &bufferedConn{Conn: conn, early: early}
}

type bufferedConn struct {
	net.Conn
	early   []byte
	drained atomic.Bool
}

func (c *bufferedConn) Read(p []byte) (int, error) {
	if len(c.early) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.early)
	c.early = c.early[n:]
	c.drained.Store(len(c.early) == 0)
	return n, nil
}

func (c *bufferedConn) CloseWrite() error { return closeWrite(c.Conn) }
