// Package pipenet provides a TCP port in memory, for a sandbox that has no sockets.
package pipenet

import (
	"context"
	"net"
	"sync"
)

// Listener is a [net.Listener] that only its own [Listener.Dial] reaches.
type Listener struct {
	port   int
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// Listen returns a listener whose address is a port on the loopback.
func Listen(port int) *Listener {
	return &Listener{port: port, conns: make(chan net.Conn), closed: make(chan struct{})}
}

// Dial returns a connection once the listener has accepted its other end.
func (l *Listener) Dial(ctx context.Context) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.conns <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Accept implements [net.Listener].
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close implements [net.Listener].
func (l *Listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

// Addr implements [net.Listener].
func (l *Listener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: l.port} }
