package gvisor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/runtimes"
)

// gateway is the cell's gateway, which takes what leaves gVisor's eth0, together
// with the resolver. That is on gVisor's own loopback, and so comes over the link.
type gateway struct {
	runtimes.Gateway
	// outside are the cell's listeners.
	outside  []net.Listener
	resolver net.Listener
	handler  atomic.Pointer[runtimes.GatewayHandler]
}

// openNetwork replaces the listeners and the gateway in the cell's view.
func (m *machine) openNetwork(ctx context.Context) error {
	g := &gateway{Gateway: m.view.Gateway, outside: m.view.Listeners}
	m.view.Listeners = nil
	for _, loopback := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		l, err := m.link.Listen(ctx, netip.AddrPortFrom(loopback, uint16(m.spec.Port)))
		if err == nil {
			m.view.Listeners = append(m.view.Listeners, l)
		} else if loopback.Is4() { // the host may have no IPv6
			return fmt.Errorf("listening on port %d: %w", m.spec.Port, err)
		}
	}
	if g.Gateway == nil {
		return nil
	}
	var err error
	if g.resolver, err = m.link.Listen(ctx, runtimes.Resolver); err == nil {
		err = m.link.ServeUDP(ctx, runtimes.Resolver, g.query)
	}
	if err != nil {
		return fmt.Errorf("listening for DNS: %w", err)
	}
	m.view.Gateway = g
	return nil
}

func (g *gateway) query(message []byte, reply func([]byte)) {
	if handler := g.handler.Load(); handler != nil { // or the client asks again
		(*handler).Query(message, reply)
	}
}

// Serve implements [runtimes.Gateway].
func (g *gateway) Serve(handler runtimes.GatewayHandler) {
	g.handler.Store(&handler)
	g.Gateway.Serve(handler)
	for _, l := range g.outside {
		// Accept itself hands on all that the sandbox can send.
		go acceptAll(l, func(conn net.Conn) { conn.Close() })
	}
	go acceptAll(g.resolver, func(conn net.Conn) { handler.Connection(conn, runtimes.Resolver) })
}

// acceptAll returns when the listener is closed, or its machine has ended.
func acceptAll(l net.Listener, take func(net.Conn)) {
	const pauseAfterFailure = 100 * time.Millisecond // such as a lack of descriptors
	for {
		switch conn, err := l.Accept(); {
		case err == nil:
			take(conn)
		case errors.Is(err, net.ErrClosed) || errors.Is(err, runtimes.ErrStopped):
			return
		default:
			time.Sleep(pauseAfterFailure)
		}
	}
}
