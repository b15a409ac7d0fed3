package broker

import (
	"errors"
	"os"
	"sync"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/runtimes"
)

// writePatience is how long a process or socket may take nothing before a write fails.
const writePatience = 30 * time.Second

// turns runs pieces of work one at a time, in the order in which they queued.
type turns struct {
	mu   sync.Mutex
	last chan struct{}
}

// queue takes a place at once. The function that it returns waits for that
// place, and must be called.
func (t *turns) queue() func(work func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before, mine := t.last, make(chan struct{})
	t.last = mine
	return func(work func()) {
		defer close(mine)
		if before != nil {
			<-before
		}
		work()
	}
}

// stdin is the input of a process. Its state changes only within a turn.
type stdin struct {
	input   runtimes.Input
	turns   turns
	written int64
	closed  bool
}

// feed writes a process's first input, however long it takes to read it. If
// that is all of it, stdin counts as closed from the start.
func (s *stdin) feed(data []byte, thenClose bool) {
	if thenClose {
		s.written, s.closed = int64(len(data)), true
		go func() {
			_, _ = s.input.Write(data) // a process is free to end without reading it
			_ = s.input.Close()
		}()
		return
	}
	turn := s.turns.queue()
	go turn(func() {
		n, _ := s.input.Write(data) // the next write reports a process that has ended
		s.written = int64(n)
	})
}

func (s *stdin) write(data []byte, args abi.WriteArgs) error {
	if args.Offset != nil {
		if *args.Offset < 0 || *args.Offset > s.written {
			return abi.Errorf(abi.CodeConflict, "offset %d would leave a gap: stdin has taken %d bytes", *args.Offset, s.written)
		}
		data = data[min(int64(len(data)), s.written-*args.Offset):]
	}
	if s.closed && len(data) > 0 {
		return abi.Errorf(abi.CodeClosed, "stdin is closed")
	}
	for len(data) > 0 {
		_ = s.input.SetWriteDeadline(time.Now().Add(writePatience)) // the write fails too
		n, err := s.input.Write(data[:min(len(data), 32<<10)])
		data, s.written = data[n:], s.written+int64(n)
		switch timedOut := errors.Is(err, os.ErrDeadlineExceeded); {
		case timedOut && n == 0:
			return abi.Errorf(abi.CodeTimeout, "the process has not read its stdin for %v; it has taken %d bytes", writePatience, s.written)
		case err != nil && !timedOut:
			return abi.Errorf(abi.CodeClosed, "the process has ended or closed its stdin; it has taken %d bytes", s.written)
		}
	}
	if args.Close && !s.closed {
		s.closed = true
		_ = s.input.SetWriteDeadline(time.Now().Add(writePatience)) // closing a terminal's input is a write
		_ = s.input.Close()                                         // the process may have ended
	}
	return nil
}

func procWrite(c *call, args abi.WriteArgs) (abi.Written, error) {
	p, err := c.scope.proc(args.Proc)
	if err != nil {
		return abi.Written{}, err
	}
	if p.stdin == nil {
		return abi.Written{}, abi.Errorf(abi.CodeClosed, "the process was started with its stdin closed")
	}
	turn := p.stdin.turns.queue()
	return later(c, func() (out abi.Written, err error) {
		turn(func() {
			err = p.stdin.write(c.payload, args)
			out.Offset = p.stdin.written
		})
		// Only the count is recorded, as passwords are typed this way.
		c.audit("stdin", err, "process", p.handle, "bytes", len(c.payload))
		return out, err
	})
}
