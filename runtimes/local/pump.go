package local

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

// flushLimit is the most that a pipe can hold. Reading no more than that on a
// flush keeps a child that goes on writing from delaying its parent's exit.
const flushLimit = 1 << 20

// A pump borrows a buffer only while there is something to read, so an idle
// process costs none.
var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// pump copies a pipe or terminal to a writer until nothing holds its other end.
type pump struct {
	from    *os.File
	to      io.WriteCloser
	flushed chan struct{}
}

func startPump(from *os.File, to io.WriteCloser) *pump {
	p := &pump{from: from, to: to, flushed: make(chan struct{})}
	go p.run()
	return p
}

// flush returns when all that is in the pipe now has been delivered.
func (p *pump) flush() {
	_ = p.from.SetReadDeadline(time.Unix(1, 0)) // fails once the pump has ended
	<-p.flushed
}

func (p *pump) run() {
	markFlushed := sync.OnceFunc(func() { close(p.flushed) })
	defer markFlushed()
	defer p.to.Close()
	defer p.from.Close()
	conn, err := p.from.SyscallConn()
	if err != nil {
		return
	}
	var n int
	var readErr error
	copyNow := func(fd uintptr) { n, readErr = p.copyOnce(int(fd)) }
	copyOrWait := func(fd uintptr) bool {
		copyNow(fd)
		return !errors.Is(readErr, syscall.EAGAIN)
	}
	for {
		err := conn.Read(copyOrWait)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			if err != nil || readErr != nil {
				return
			}
			continue
		}
		_ = p.from.SetReadDeadline(time.Time{}) // a closed file fails the next read
		for total := 0; total <= flushLimit; total += n {
			if conn.Control(copyNow) != nil {
				return
			}
			if errors.Is(readErr, syscall.EAGAIN) {
				break
			} else if readErr != nil {
				return
			}
		}
		markFlushed()
	}
}

func (p *pump) copyOnce(fd int) (int, error) {
	buf := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buf)
	for {
		n, err := syscall.Read(fd, buf[:])
		switch {
		case errors.Is(err, syscall.EINTR):
			continue
		case err != nil:
			return 0, err
		case n == 0:
			return 0, io.EOF
		}
		return p.to.Write(buf[:n])
	}
}
