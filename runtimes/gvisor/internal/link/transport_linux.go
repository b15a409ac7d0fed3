package link

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// pipeSize lets a file's block pass with few waits. The kernel uses memory only for what is in a pipe.
const pipeSize = 1 << 20

// Transport is the server's end of the init's stdin and stdout.
type Transport struct{ in, out *os.File }

// Pipes returns a transport, and the init's stdin and stdout. The caller closes those two once the init has them.
func Pipes() (ours *Transport, stdin, stdout *os.File, err error) {
	var toInit, fromInit [2]int
	if err := unix.Pipe2(toInit[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, nil, nil, fmt.Errorf("making a pipe: %w", err)
	}
	stdin, out := os.NewFile(uintptr(toInit[0]), "stdin"), os.NewFile(uintptr(toInit[1]), "link")
	if err := unix.Pipe2(fromInit[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, nil, nil, errors.Join(fmt.Errorf("making a pipe: %w", err), stdin.Close(), out.Close())
	}
	for _, fd := range []int{toInit[0], fromInit[0]} {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, pipeSize) // past the user's allowance it stays small, which only costs speed
	}
	// Go would give a stdin that does not block to its poller for os.Stdin, and then refuse the init's own file for it.
	for _, fd := range []int{toInit[0], fromInit[1]} {
		_ = unix.SetNonblock(fd, false) // cannot fail
	}
	return &Transport{os.NewFile(uintptr(fromInit[0]), "link"), out}, stdin, os.NewFile(uintptr(fromInit[1]), "stdout"), nil
}

// Close frees a transport that no client has taken.
func (t *Transport) Close() error { return errors.Join(t.in.Close(), t.out.Close()) }
