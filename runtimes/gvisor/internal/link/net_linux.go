package link

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
)

// conn is a socket that the init holds.
type conn struct {
	client        *Client
	id            uint64
	in            *wire.Inbound
	out           *wire.Outbound
	local, remote netip.AddrPort // not valid for a Unix socket
}

func (c *Client) openConn(s savedConn, lasts bool) *conn {
	return &conn{
		client: c, id: s.ID, local: s.Local, remote: s.Remote,
		in:  c.conn.Inbound(wire.Key{ID: s.ID, Slot: wire.SlotOutput}, lasts, s.In),
		out: c.conn.Outbound(wire.Key{ID: s.ID, Slot: wire.SlotInput}, lasts, s.Out),
	}
}

// connect returns the connection that a call makes under a new id.
func (c *Client) connect(lasts bool, open func(id uint64) (wire.Ends, error)) (net.Conn, error) {
	id, err := c.newObject()
	if err != nil {
		return nil, err
	}
	k := c.openConn(savedConn{ID: id}, lasts)
	ends, err := open(id)
	if err != nil {
		c.abandon(id, err)
		_ = k.Close() // cannot fail
		return nil, err
	}
	k.local, k.remote = parseEnd(ends.Local), parseEnd(ends.Remote)
	if lasts {
		c.keep(id, k)
	}
	return k, nil
}

// parseEnd takes only a loopback address from the init, so that no connection can pose as one to or from elsewhere.
func parseEnd(text string) netip.AddrPort {
	end, err := netip.ParseAddrPort(text)
	if err == nil && (!end.Addr().IsLoopback() || end.Addr().Zone() != "") {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), end.Port())
	}
	return end
}

// Dial is [runtimes.Machine.Dial].
func (c *Client) Dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	return c.connect(true, func(id uint64) (wire.Ends, error) {
		ends, err := call(ctx, c, wire.DialTCP, wire.Head{New: id}, to.String())
		return tcpEnds(ends, to), err
	})
}

// tcpEnds fills in what is no address, so that the ends of a TCP connection are always a [net.TCPAddr].
func tcpEnds(ends wire.Ends, known netip.AddrPort) wire.Ends {
	for _, end := range []*string{&ends.Local, &ends.Remote} {
		if !parseEnd(*end).IsValid() {
			*end = known.String()
		}
	}
	return ends
}

func (k *conn) ID() runtimes.ID { return runtimes.ID(k.id) }

// opError gives an error the form that those of package net have.
func (k *conn) opError(op string, err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	} else if errors.Is(err, os.ErrClosed) {
		err = net.ErrClosed
	}
	return &net.OpError{Op: op, Net: k.RemoteAddr().Network(), Addr: k.RemoteAddr(), Err: err}
}

func (k *conn) Read(p []byte) (int, error) {
	n, err := k.in.Read(p)
	return n, k.opError("read", err)
}

func (k *conn) Write(p []byte) (int, error) {
	n, err := k.out.Write(p)
	return n, k.opError("write", err)
}

// CloseWrite is that of a [net.TCPConn].
func (k *conn) CloseWrite() error { return k.out.Close() }

// Close leaves the init to pass on what has been written.
func (k *conn) Close() error {
	k.in.Forget()
	k.out.Forget()
	k.client.closeObject(k.id)
	return nil
}

func address(end netip.AddrPort) net.Addr {
	if !end.IsValid() {
		return &net.UnixAddr{Net: "unix"}
	}
	return net.TCPAddrFromAddrPort(end)
}

func (k *conn) LocalAddr() net.Addr  { return address(k.local) }
func (k *conn) RemoteAddr() net.Addr { return address(k.remote) }

func (k *conn) SetDeadline(t time.Time) error {
	return errors.Join(k.SetReadDeadline(t), k.SetWriteDeadline(t))
}

func (k *conn) SetReadDeadline(t time.Time) error {
	k.in.SetDeadline(t)
	return nil
}

func (k *conn) SetWriteDeadline(t time.Time) error {
	k.out.SetDeadline(t)
	return nil
}

// listener is a socket on which the init listens. It stays bound through a
// checkpoint, so a restored process never finds the port closed.
type listener struct {
	client *Client
	savedListener
	life context.Context
	end  context.CancelCauseFunc
}

func (c *Client) openListener(s savedListener) *listener {
	l := &listener{client: c, savedListener: s}
	l.life, l.end = context.WithCancelCause(context.Background())
	return l
}

// Listen accepts TCP connections inside the sandbox. After a restore it returns the listener that the address had.
func (c *Client) Listen(ctx context.Context, at netip.AddrPort) (net.Listener, error) {
	if l, err := take(c, func(l *listener) bool { return l.At == at }); err == nil {
		return l, nil
	}
	id, _, err := create(ctx, c, wire.ListenTCP, wire.Head{}, at.String())
	if err != nil {
		return nil, err
	}
	l := c.openListener(savedListener{ID: id, At: at})
	c.keep(id, l)
	return l, nil
}

func (l *listener) Accept() (net.Conn, error) {
	accepted, err := l.client.connect(false, func(id uint64) (wire.Ends, error) {
		ends, err := call(l.life, l.client, wire.Accept, wire.Head{Object: l.ID, New: id}, wire.None{})
		ends.Local = l.At.String()
		return tcpEnds(ends, l.At), err
	})
	if errors.Is(err, runtimes.ErrStopped) || err != nil && l.life.Err() != nil {
		err = net.ErrClosed
	}
	if err != nil {
		return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.Addr(), Err: err}
	}
	return accepted, nil
}

func (l *listener) Addr() net.Addr { return address(l.At) }

func (l *listener) Close() error {
	l.end(net.ErrClosed)
	if l.client.releaseID(l.ID) {
		_, _ = callPromptly(l.client, wire.Close, l.ID, wire.None{}) // nothing more can be done
	}
	return nil
}
