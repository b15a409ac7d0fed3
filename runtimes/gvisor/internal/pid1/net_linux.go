package pid1

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
)

const (
	// linger is how long a closed connection has to pass on what the server had written.
	linger = 30 * time.Second
	// acceptPause follows a failure to accept, such as for want of descriptors.
	acceptPause = 50 * time.Millisecond
)

// A socket borrows a buffer only while there is something to read, so an idle one costs none.
var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// streamConn is a TCP or Unix connection.
type streamConn interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

// socket is a connection whose two directions are streams on the link.
type socket struct {
	conn streamConn
	in   *wire.Inbound
	out  *wire.Outbound
	// accepted says that a process of the sandbox has dialled it.
	accepted bool
	// written is closed once no more will be written to conn.
	written chan struct{}
}

// relay makes a connection the object of a request.
func (s *server) relay(r request, conn net.Conn) wire.Ends {
	k := &socket{
		conn: conn.(streamConn), written: make(chan struct{}),
		in:  s.conn.Inbound(wire.Key{ID: r.New, Slot: wire.SlotInput}, false, wire.InboundState{}),
		out: s.conn.Outbound(wire.Key{ID: r.New, Slot: wire.SlotOutput}, false, wire.OutboundState{}),
	}
	r.fresh.value = k
	go k.in.Deliver(conn, nil, func(failed error) {
		if failed != nil {
			k.in.Refuse()
		}
		_ = k.conn.CloseWrite() // the peer may have gone
		close(k.written)
	})
	go func() {
		errno, _ := errors.AsType[syscall.Errno](k.copyOut())
		k.out.End(errno)
	}()
	if _, ok := conn.(*net.TCPConn); !ok || conn.RemoteAddr() == nil {
		return wire.Ends{}
	}
	return wire.Ends{Local: conn.LocalAddr().String(), Remote: conn.RemoteAddr().String()}
}

// copyOut sends what the peer writes to the server, and returns why that has ended.
func (k *socket) copyOut() (ended error) {
	raw, err := k.conn.SyscallConn()
	for err == nil && ended == nil {
		err = raw.Read(func(fd uintptr) bool {
			buf := buffers.Get().(*[64 << 10]byte)
			defer buffers.Put(buf)
			switch n, err := syscall.Read(int(fd), buf[:]); {
			case errors.Is(err, syscall.EAGAIN):
				return false
			case errors.Is(err, syscall.EINTR):
			case err != nil:
				ended = err
			case n == 0:
				ended = io.EOF
			default:
				_, ended = k.out.Write(buf[:n])
			}
			return true
		})
	}
	return errors.Join(err, ended)
}

// reset has the peer fail, so that it takes no part of an answer for the whole.
func (k *socket) reset() {
	if tcp, ok := k.conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // the peer may have gone
	}
	k.out.Forget()
	_ = k.conn.Close()
}

func (k *socket) Close() error {
	k.out.Forget()
	k.in.End()
	_ = k.conn.SetWriteDeadline(time.Now().Add(linger)) // it may have been reset
	<-k.written
	k.in.Forget()
	return k.conn.Close()
}

// listener hands over the connections that it accepts one at a time, so a wait for the next can be given up.
type listener struct {
	net.Listener
	life context.Context
	next chan net.Conn
}

func listen(r request, at string) (wire.None, error) {
	config := net.ListenConfig{KeepAlive: -1} // the peer is on the same kernel
	config.SetMultipathTCP(false)
	socket, err := config.Listen(r.fresh.life, "tcp", at)
	if err != nil {
		return none, err
	}
	l := listener{socket, r.fresh.life, make(chan net.Conn)}
	r.fresh.value = l
	go func() {
		for l.life.Err() == nil {
			if conn, err := l.Accept(); err == nil {
				l.offer(conn)
			} else {
				time.Sleep(acceptPause)
			}
		}
	}()
	return none, nil
}

// offer waits until a call takes a connection, or the listener is closed.
func (l listener) offer(conn net.Conn) {
	select {
	case l.next <- conn:
	case <-l.life.Done():
		_ = conn.Close()
	}
}

// accept waits for the next connection, until the listener is closed or the call is given up.
func (s *server) accept(l listener, r request) (wire.Ends, error) {
	select {
	case conn := <-l.next:
		// During a cut it is not known which server will go on. If it is another, its own call must get the connection.
		s.conn.AwaitResume()
		if r.fresh.life.Err() == nil {
			ends := s.relay(r, conn)
			r.fresh.value.(*socket).accepted = true
			return ends, nil
		}
		go l.offer(conn)
	case <-l.life.Done():
	case <-r.fresh.life.Done():
	}
	return wire.Ends{}, net.ErrClosed
}

func (s *server) handleNetwork() {
	handle(s, wire.DialTCP, func(r request, to string) (wire.Ends, error) {
		conn, err := (&net.Dialer{KeepAlive: -1}).DialContext(r.fresh.life, "tcp", to)
		if err != nil {
			return wire.Ends{}, err
		}
		return s.relay(r, conn), nil
	})
	handleOn(s, wire.DialUnix, func(p *process, r request, path string) (wire.None, error) {
		conn, err := p.Dial(r.fresh.life, path)
		if err == nil {
			s.relay(r, conn)
		}
		return none, err
	})
	handle(s, wire.ListenTCP, listen)
	handleOn(s, wire.Accept, func(l listener, r request, _ wire.None) (wire.Ends, error) { return s.accept(l, r) })
}
