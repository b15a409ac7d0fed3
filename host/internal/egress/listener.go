package egress

import (
	"net"
	"sync"
	"sync/atomic"
)

// LimitClients bounds the connections that a sandbox holds open to the server.
func LimitClients(l net.Listener) net.Listener { return &limitedListener{Listener: l} }

// A limitedListener hangs up on clients beyond maxClients. The connections of
// netutil.LimitListener would not do: a tunnel needs CloseWrite.
type limitedListener struct {
	net.Listener
	open atomic.Int32
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.open.Add(1) <= maxClients {
			return &countedConn{conn, sync.OnceFunc(func() { l.open.Add(-1) })}, nil
		}
		l.open.Add(-1)
		conn.Close()
	}
}

type countedConn struct {
	net.Conn
	release func()
}

func (c *countedConn) CloseWrite() error { return closeWrite(c.Conn) }

func (c *countedConn) Close() error {
	c.release()
	return c.Conn.Close()
}
