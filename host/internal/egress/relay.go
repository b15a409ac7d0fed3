package egress

import (
	"errors"
	"io"
	"net"
	"os"
	"time"
)

const (
	copyBufferBytes = 16 << 10
	// spliceTime is how long a busy connection is spliced at a stretch.
	spliceTime = time.Second
	// replyTime is how long a server that takes no more bytes has to finish its reply.
	replyTime = 2 * time.Second
)

// relay joins a client to a server until both have finished. send passes on what the client sends.
func (f *flow) relay(client, remote net.Conn, send func() error) {
	f.duplex.Store(true)
	f.idle.Stop()
	halfClose := func(conn net.Conn) error {
		f.duplex.Store(false)
		f.touch()
		return closeWrite(conn)
	}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		err := send()
		if _, refused := errors.AsType[*failure](err); refused {
			f.stop(err)
		} else if err != nil || halfClose(remote) != nil {
			time.AfterFunc(replyTime, func() { f.stop(err) })
		}
	}()
	if err := f.copy(client, remote); err != nil || halfClose(client) != nil {
		f.stop(err)
	}
	<-sent
	if f.ctx.Err() == nil {
		client.Close() // before the flow's end resets it
	}
}

// copy passes bytes on until src ends. It has the kernel splice them only while
// they come fast: a splice holds a large pipe, and a user may have few of those.
func (f *flow) copy(dst, src net.Conn) error {
	buffer := make([]byte, copyBufferBytes)
	for {
		n, err := src.Read(buffer)
		if n > 0 {
			f.touch()
			if _, err := dst.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		to, from := socketOf(dst), socketOf(src)
		if n < len(buffer) || to == nil || from == nil {
			continue
		}
		_ = from.SetReadDeadline(time.Now().Add(spliceTime)) // the copy reports a closed connection
		if _, err := to.ReadFrom(from); !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		_ = from.SetReadDeadline(time.Time{})
		f.touch()
	}
}

// socketOf returns the socket below our wrappers, or nil if there is none or bytes wait in a wrapper.
func socketOf(conn net.Conn) *net.TCPConn {
	switch c := conn.(type) {
	case *net.TCPConn:
		return c
	case *flowConn:
		return socketOf(c.Conn)
	case *countedConn:
		return socketOf(c.Conn)
	case *bufferedConn:
		if c.drained.Load() {
			return socketOf(c.Conn)
		}
	}
	return nil
}

// reset closes a connection so that its peer sees an error, and not the end of the data.
func reset(conn net.Conn) {
	if socket := socketOf(conn); socket != nil {
		_ = socket.SetLinger(0) // it may be closed already
	}
	conn.Close()
}
