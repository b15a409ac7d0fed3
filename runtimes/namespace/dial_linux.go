package namespace

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
)

// dialTCP connects to an address as a process of the sandbox would. A socket
// stays in the network that it was made in, so the init only has to make one.
func (s *Sandbox) dialTCP(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	family, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())})
	if to.Addr().Is4() {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	}
	fd, err := s.newSocket(family)
	if err != nil {
		return nil, err
	}
	err = unix.Connect(fd, address)
	socket := os.NewFile(uintptr(fd), "socket")
	defer socket.Close()
	if errors.Is(err, unix.EINPROGRESS) || errors.Is(err, unix.EINTR) {
		err = awaitConnection(ctx, socket)
	}
	if err != nil {
		return nil, err
	}
	conn, err := net.FileConn(socket)
	// Where nothing listens, the kernel may give the socket that very port, and connect it to itself.
	if err == nil && conn.LocalAddr().(*net.TCPAddr).Port == int(to.Port()) {
		return nil, errors.Join(unix.ECONNREFUSED, conn.Close())
	}
	return conn, err
}

func (s *Sandbox) newSocket(family int) (int, error) {
	return s.openInside(pid1.Request{Socket: family})
}

// openInside sends a request to the init, and returns the descriptor in its reply.
func (s *Sandbox) openInside(request pid1.Request) (int, error) {
	s.held.RLock()
	defer s.held.RUnlock()
	_, received, err := s.init.call(request)
	if err != nil {
		return 0, err
	}
	return received[0], nil
}

func awaitConnection(ctx context.Context, socket *os.File) (outcome error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.SetWriteDeadline(time.Now()) })() // it may be closed by then
	err = raw.Write(func(fd uintptr) bool {
		code, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR)
		if outcome = err; code != 0 {
			outcome = unix.Errno(code)
		}
		_, pending := unix.Getpeername(int(fd))
		return outcome != nil || pending == nil
	})
	return errors.Join(outcome, err)
}
