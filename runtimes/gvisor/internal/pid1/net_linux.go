package pid1

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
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

// arrivals hands over what a listening socket receives, one at a time, so a wait for the next can be given up.
type arrivals[T any] struct {
	io.Closer
	next chan T
	// offer waits until a call takes an arrival, or the socket is closed.
	offer func(T)
}

// collect calls receive until the request's object is closed. What nobody has taken by then goes to drop.
func collect[T any](r request, socket io.Closer, receive func() (T, error), drop func(T)) arrivals[T] {
	life, next := r.fresh.life, make(chan T)
	a := arrivals[T]{socket, next, func(got T) {
		select {
		case next <- got:
		case <-life.Done():
			drop(got)
		}
	}}
	go func() {
		for life.Err() == nil {
			if got, err := receive(); err == nil {
				a.offer(got)
			} else {
				time.Sleep(acceptPause)
			}
		}
	}()
	return a
}

// take waits for the next arrival, until the socket is closed or the call is given up.
func (a arrivals[T]) take(link *wire.Conn, r request, givenUp <-chan struct{}) (none T, _ error) {
	select {
	case got := <-a.next:
		// During a cut it is not known which server will go on. If it is another, its own call must get the arrival.
		link.AwaitResume()
		select {
		case <-givenUp:
			go a.offer(got)
		default:
			return got, nil
		}
	case <-r.target.life.Done():
	case <-givenUp:
	}
	return none, net.ErrClosed
}

// port is a UDP socket.
type port struct {
	arrivals[wire.Datagram]
	conn *net.UDPConn
}

func listenUDP(r request, at string) (wire.None, error) {
	address, err := netip.ParseAddrPort(at)
	if err != nil {
		return none, err
	}
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(address))
	if err != nil {
		return none, err
	}
	buf := make([]byte, wire.MaxDatagram)
	r.fresh.value = port{collect(r, conn, func() (wire.Datagram, error) {
		n, peer, err := conn.ReadFromUDPAddrPort(buf)
		return wire.Datagram{Peer: peer.String(), Data: slices.Clone(buf[:max(n, 0)])}, err
	}, func(wire.Datagram) {}), conn}
	return none, nil
}

func listenTCP(r request, at string) (wire.None, error) {
	config := net.ListenConfig{KeepAlive: -1} // the peer is on the same kernel
	config.SetMultipathTCP(false)
	l, err := config.Listen(r.fresh.life, "tcp", at)
	if err == nil {
		r.fresh.value = collect(r, l, l.Accept, func(conn net.Conn) { _ = conn.Close() })
	}
	return none, err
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
	handle(s, wire.ListenTCP, listenTCP)
	handleOn(s, wire.Accept, func(l arrivals[net.Conn], r request, _ wire.None) (wire.Ends, error) {
		conn, err := l.take(s.conn, r, r.fresh.life.Done())
		if err != nil {
			return wire.Ends{}, err
		}
		ends := s.relay(r, conn)
		r.fresh.value.(*socket).accepted = true
		return ends, nil
	})
	handle(s, wire.ListenUDP, listenUDP)
	handleOn(s, wire.Receive, func(p port, r request, _ wire.None) (wire.Datagram, error) { return p.take(s.conn, r, r.replaced) })
	handleOn(s, wire.SendTo, func(p port, _ request, d wire.Datagram) (wire.None, error) {
		peer, err := netip.ParseAddrPort(d.Peer)
		if err == nil {
			_, err = p.conn.WriteToUDPAddrPort(d.Data, peer)
		}
		return none, err
	})
}
