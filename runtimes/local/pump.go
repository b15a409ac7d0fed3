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
	from *os.File
	to   io.WriteCloser
	// first, unless it is nil, is drained before each piece that this pump delivers.
	first   *pump
	flushed chan struct{}

	mu    sync.Mutex // held from a read to the end of its write, which keeps the pieces in order
	ended bool
}

func startPump(from *os.File, to io.WriteCloser, first *pump) *pump {
	p := &pump{from: from, to: to, first: first, flushed: make(chan struct{})}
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
	defer p.end()
	conn, err := p.from.SyscallConn()
	if err != nil {
		return
	}
	var readErr error
	copyOrWait := func(fd uintptr) bool {
		_, readErr = p.copyOnce(int(fd))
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
		if p.drain() != nil {
			return
		}
		markFlushed()
	}
}

func (p *pump) end() {
	_ = p.from.Close() // the process's Close may have closed it
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended = true
	_ = p.to.Close() // a log, whose failures its readers see
}

// drain delivers what is in the pipe now. Any goroutine may call it.
func (p *pump) drain() error {
	conn, err := p.from.SyscallConn()
	for total, n := 0, 0; err == nil && total <= flushLimit; total += n {
		if closed := conn.Control(func(fd uintptr) { n, err = p.copyOnce(int(fd)) }); closed != nil {
			return closed
		}
	}
	if errors.Is(err, syscall.EAGAIN) {
		return nil
	}
	return err
}

func (p *pump) copyOnce(fd int) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return 0, io.EOF
	}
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
		if p.first != nil {
			_ = p.first.drain() // that pump acts on the end of its own input
		}
		return p.to.Write(buf[:n])
	}
}
