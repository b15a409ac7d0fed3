package fleet

import (
	"context"
	"net"
	"net/http"
	"sync"

	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// virtualNetwork carries the requests of a virtual sandbox's curl: to its own
// API in memory, or else through its gate.
type virtualNetwork struct {
	fleet   *Fleet
	sandbox *sandbox.Sandbox
	gate    *egress.Gate

	// The API is served only once it is asked for, as most sandboxes never do.
	start sync.Once
	own   *http.Transport
	stop  func()
}

func (n *virtualNetwork) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme != "http" || !sandbox.IsOwnAPI(r.URL, n.fleet.opts.Port) {
		return n.gate.RoundTrip(r)
	}
	n.start.Do(func() {
		l := &memoryListener{conns: make(chan net.Conn), closed: make(chan struct{}), port: n.fleet.opts.Port}
		n.own = &http.Transport{DialContext: l.dial, DisableKeepAlives: true, DisableCompression: true}
		n.stop = n.fleet.tenant.Serve(n.sandbox, []net.Listener{l}, n.gate)
	})
	if n.own == nil {
		return n.gate.RoundTrip(r) // which is closed by now, and says so
	}
	return n.own.RoundTrip(r)
}

func (n *virtualNetwork) close() {
	if n.start.Do(func() {}); n.stop != nil {
		n.stop()
	}
}

// memoryListener is a port that only its own dial reaches.
type memoryListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
	port   int
}

func (l *memoryListener) dial(ctx context.Context, _, _ string) (net.Conn, error) {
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

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *memoryListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *memoryListener) Addr() net.Addr {
	return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: l.port}
}
