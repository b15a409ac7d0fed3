package sandbox

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/abi"
)

// dialTime bounds the wait for a program that listens but accepts no more.
const dialTime = 10 * time.Second

// CheckPorts says why the sandbox has no ports, or returns nil.
func (s *Sandbox) CheckPorts() error {
	if s.Level.Emulated {
		return abi.Errorf(abi.CodeUnsupported, "a sandbox with isolation %q has no ports or services, as it runs no real process; use isolation %q", s.Level.Name, s.Level.Alternative)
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
	conn, err := s.Machine.Dial(ctx, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port))
	if errors.Is(err, syscall.ECONNREFUSED) {
		if conn, err := s.Machine.Dial(ctx, netip.AddrPortFrom(netip.IPv6Loopback(), port)); err == nil {
			return conn, nil
		}
	}
	return conn, err
}
