package sandbox

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
)

// dialTime bounds the wait for a program that listens but accepts no more.
const dialTime = 10 * time.Second

// CheckPorts says why the sandbox has no ports, or returns nil.
func (s *Sandbox) CheckPorts() error {
	if s.Launcher.Isolation() == config.Virtual {
		return abi.Errorf(abi.CodeUnsupported, `a sandbox with isolation "virtual" has no ports or services, as it runs no real process; use isolation "namespace"`)
	}
	return nil
}

// Dial connects to a TCP port on the sandbox's loopback, over IPv4 or else IPv6.
func (s *Sandbox) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	if err := s.CheckPorts(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	conn, err := s.dial(ctx, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port))
	if errors.Is(err, syscall.ECONNREFUSED) {
		if conn, err := s.dial(ctx, netip.AddrPortFrom(netip.IPv6Loopback(), port)); err == nil {
			return conn, nil
		}
	}
	return conn, err
}

func (s *Sandbox) dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	if s.Launcher.Isolation() == config.None {
		return new(net.Dialer).DialContext(ctx, "tcp", to.String())
	}
	confined, ok := s.Launcher.(interface {
		DialTCP(context.Context, netip.AddrPort) (net.Conn, error)
	})
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return confined.DialTCP(ctx, to)
}
