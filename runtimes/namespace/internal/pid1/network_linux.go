package pid1

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// listen brings loopback up, and listens on a port of it for the server.
func listen(port int) (listeners []int, err error) {
	if port == 0 {
		return nil, nil
	}
	if err := loopbackUp(); err != nil {
		return nil, fmt.Errorf("bringing loopback up: %w", err)
	}
	v4, err := listenAt(unix.AF_INET, &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
	if err != nil {
		return nil, fmt.Errorf("listening on port %d: %w", port, err)
	}
	if v6, err := listenAt(unix.AF_INET6, &unix.SockaddrInet6{Port: port, Addr: [16]byte{15: 1}}); err == nil {
		return []int{v4, v6}, nil
	}
	return []int{v4}, nil
}

func loopbackUp() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer wire.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

func listenAt(family int, address unix.Sockaddr) (int, error) {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	if err := errors.Join(unix.Bind(fd, address), unix.Listen(fd, unix.SOMAXCONN)); err != nil {
		wire.Close(fd)
		return 0, err
	}
	return fd, nil
}

// The sockets in the reply to [Request.Gateway], by their places.
const (
	// RulesSocket and LogSocket are of netfilter, and RoutesSocket is of routing.
	RulesSocket = iota
	LogSocket
	RoutesSocket
	// QuerySocket is of UDP, and ReplySocket sends whole IPv4 packets.
	QuerySocket
	ReplySocket
)

// sendGatewaySockets opens the sockets with which the server sets up and runs the
// sandbox's gateway. The kernel checks the rights of whoever opened them.
func (s *server) sendGatewaySockets() error {
	kinds := [...]struct{ family, kind, protocol int }{
		RulesSocket:  {unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_NETFILTER},
		LogSocket:    {unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_NETFILTER},
		RoutesSocket: {unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE},
		QuerySocket:  {unix.AF_INET, unix.SOCK_DGRAM, unix.IPPROTO_UDP},
		ReplySocket:  {unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_RAW},
	}
	var sockets []int
	var err error
	s.asPrivileged(func() {
		for _, k := range kinds {
			var fd int
			if fd, err = unix.Socket(k.family, k.kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, k.protocol); err != nil {
				return
			}
			sockets = append(sockets, fd)
		}
	})
	defer wire.Close(sockets...)
	if err != nil {
		return s.conn.Send(Reply{Failure: wire.NewFailure(err)})
	}
	return s.conn.Send(Reply{}, sockets...)
}
