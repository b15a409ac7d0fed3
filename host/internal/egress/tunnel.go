package egress

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
)

func (g *Gate) serveTunnel(w http.ResponseWriter, r *http.Request) {
	t, err := parseTarget(r.URL.Hostname(), r.URL.Port())
	if err != nil {
		g.fail(w, r, badRequest("CONNECT needs host:port: %v", err))
		return
	}
	// The server cancels a request whose client has stopped sending, and that
	// client may still be waiting for an answer.
	f, err := g.open(context.WithoutCancel(r.Context()), t, false)
	if err != nil {
		g.fail(w, r, err)
		return
	}
	defer f.end()
	remote, err := f.connect()
	if err != nil {
		g.fail(w, r, f.explain(err))
		return
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		g.fail(w, r, badRequest("CONNECT needs HTTP/1.1"))
		return
	}
	context.AfterFunc(f.ctx, func() { conn.Close() })
	if _, err := io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return
	}
	client := withBuffered(conn, buffered.Reader)
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		if _, err := io.Copy(remote, client); err != nil || closeWrite(remote) != nil {
			f.stop(nil)
		}
	}()
	if _, err := io.Copy(client, remote); err != nil || closeWrite(client) != nil {
		f.stop(nil)
	}
	<-sent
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
}

func (c *flowConn) Read(p []byte) (int, error)  { return c.moved(c.Conn.Read(p)) }
func (c *flowConn) Write(p []byte) (int, error) { return c.moved(c.Conn.Write(p)) }
func (c *flowConn) CloseWrite() error           { return closeWrite(c.Conn) }

func (c *flowConn) moved(n int, err error) (int, error) {
	if n > 0 && c.flow.ctx.Err() == nil {
		c.flow.idle.Reset(c.flow.gate.proxy.idle)
	}
	return n, err
}

// withBuffered puts back the bytes that were read along with a header.
func withBuffered(conn net.Conn, reader *bufio.Reader) net.Conn {
	early, _ := reader.Peek(reader.Buffered())
	return &bufferedConn{conn, io.MultiReader(bytes.NewReader(early), conn)}
}

type bufferedConn struct {
	net.Conn
	reader io.Reader
}

func (c *bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
func (c *bufferedConn) CloseWrite() error          { return closeWrite(c.Conn) }
