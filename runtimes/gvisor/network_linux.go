package gvisor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/sandhost/sandhost/runtimes"
)

// gateway is the cell's gateway, which takes what leaves gVisor's eth0.
type gateway struct {
	runtimes.Gateway
	// listeners are the cell's. Their Accept hands on all that the sandbox can send.
	listeners []net.Listener
}

// Serve implements [runtimes.Gateway].
func (g gateway) Serve(handler runtimes.GatewayHandler) {
	g.Gateway.Serve(handler)
	for _, l := range g.listeners {
		go acceptAll(l)
	}
}

// openNetwork replaces the listeners in the cell's view with some on gVisor's own loopback.
func (m *machine) openNetwork(ctx context.Context) error {
	if m.view.Gateway != nil {
		m.view.Gateway = gateway{m.view.Gateway, m.view.Listeners}
	}
	m.view.Listeners = nil
	for _, loopback := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		l, err := m.link.Listen(ctx, netip.AddrPortFrom(loopback, uint16(m.spec.Port)))
		if err == nil {
			m.view.Listeners = append(m.view.Listeners, l)
		} else if loopback.Is4() { // the host may have no IPv6
			return fmt.Errorf("listening on port %d: %w", m.spec.Port, err)
		}
	}
	return nil
}

// acceptAll returns when the listener is closed.
func acceptAll(l net.Listener) {
	const pauseAfterFailure = 100 * time.Millisecond // such as a lack of descriptors
	for {
		switch conn, err := l.Accept(); {
		case err == nil:
			conn.Close()
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(pauseAfterFailure)
		}
	}
}
