package pid1

import (
	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// sendSocket answers with a new TCP socket of the sandbox's network.
func (s *server) sendSocket(family int) error {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return s.conn.Send(Reply{Failure: wire.NewFailure(err)})
	}
	defer wire.Close(fd)
	return s.conn.Send(Reply{}, fd)
}
