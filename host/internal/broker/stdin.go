package broker

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/share"
	"github.com/sandhost/sandhost/runtimes"
)

const (
	// writePatience is how long a process or socket may take nothing before a write fails.
	writePatience = 30 * time.Second
	// writeSlice is how often a blocked stdin looks for writes that have waited enough.
	writeSlice = 250 * time.Millisecond
	// These bound what waits for one process.
	maxQueuedWrites = 1024
	maxQueuedBytes  = 64 << 20
)

var errNoStdin = abi.Errorf(abi.CodeClosed, "the process was started with its stdin closed")

var errInputMemory = abi.Errorf(abi.CodeLimit, "input that processes have not read fills this sandbox's share of limits.request_memory")

// inputCost is what data counts for while it waits. Keys always get through, as a pipe takes them at once.
func inputCost(data []byte) int64 {
	if len(data) <= 512 {
		return 0
	}
	return int64(len(data))
}

// stdin is the input of a process. It takes writes whole, in the order in
// which they were submitted, on a goroutine that lives while any is waiting.
type stdin struct {
	clock   *sandbox.Clock
	input   runtimes.Input
	memory  share.Account
	written atomic.Int64
	closed  atomic.Bool

	mu     sync.Mutex
	queue  []*write
	queued int // bytes
}

// A write is some bytes for stdin, and perhaps its end.
type write struct {
	data   []byte
	offset *int64 // nil for wherever stdin is when its turn comes
	close  bool
	// patience is how long the process may take nothing; 0 means for ever.
	patience time.Duration
	// abandoned, once closed, ends the wait for a process that takes nothing.
	abandoned <-chan struct{}

	// cost is what it holds of the stdin's memory until it is finished.
	cost int64

	since   time.Time
	done    chan struct{} // closed when reached and err are set
	reached int64
	err     error
}

func (w *write) wait() (int64, error) {
	<-w.done
	return w.reached, w.err
}

// feed writes a process's first input, however long it takes to read it. If
// that is all of it, stdin counts as closed from the start.
func (s *stdin) feed(data []byte, thenClose bool) {
	cost := inputCost(data)
	if s.memory.Force(cost); !thenClose {
		s.submit(&write{data: data, cost: cost}) // the next write reports a process that has ended
		return
	}
	s.written.Store(int64(len(data)))
	s.closed.Store(true)
	go func() {
		_, _ = s.input.Write(data) // a process is free to end without reading it
		s.memory.Give(cost)
		_ = s.input.Close()
	}()
}

// control calls use with the input's descriptor, if it has an open one.
func (s *stdin) control(use func(fd uintptr)) {
	if file, ok := s.input.(syscall.Conn); ok {
		if conn, err := file.SyscallConn(); err == nil {
			_ = conn.Control(use) // it is closed
		}
	}
}

// A process that has read bulkInput gets a pipe of bulkPipe, so that it and its
// writer wait for each other less often. Others keep the small one, as pipes count
// against an allowance of the user's.
const bulkInput, bulkPipe = 16 << 20, 256 << 10

// atOnceLimit bounds a write that is tried while its plugin waits.
const atOnceLimit = 4 << 10

// writeAtOnce writes what the process takes of data without a wait, unless other
// writes are ahead. Keys and short lines then need no goroutine and no second event.
// It needs s.mu.
func (s *stdin) writeAtOnce(data []byte) (n int) {
	if len(s.queue) > 0 || s.closed.Load() {
		return 0
	}
	// A file with deadlines does not block. The queue meets any error again, and reports it.
	s.control(func(fd uintptr) { n, _ = syscall.Write(int(fd), data) })
	s.written.Add(int64(max(n, 0)))
	return max(n, 0)
}

// offer is [stdin.submit] for short data, but returns nil if the process takes none of it at once.
func (s *stdin) offer(data []byte) *write {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := s.writeAtOnce(data); n > 0 {
		return s.enqueue(&write{data: data, patience: writePatience}, n)
	}
	return nil
}

// submit takes a place in the queue at once, and returns w.
func (s *stdin) submit(w *write) *write {
	s.mu.Lock()
	defer s.mu.Unlock()
	if size := len(w.data); size > 0 && size <= atOnceLimit && w.offset == nil && !w.close {
		return s.enqueue(w, s.writeAtOnce(w.data))
	}
	return s.enqueue(w, 0)
}

// enqueue queues what the process has not yet taken of w. It needs s.mu.
func (s *stdin) enqueue(w *write, taken int) *write {
	w.data, w.since, w.done = w.data[taken:], s.clock.Now(), make(chan struct{})
	if taken > 0 && len(w.data) == 0 {
		s.finish(w, nil)
		return w
	}
	full := len(s.queue) >= maxQueuedWrites || s.queued+len(w.data) > maxQueuedBytes
	s.queued += len(w.data)
	if full {
		s.finish(w, abi.Errorf(abi.CodeLimit, "at most %d writes or %d MiB may wait for a process to read them", maxQueuedWrites, maxQueuedBytes>>20))
		return w
	}
	if s.queue = append(s.queue, w); len(s.queue) == 1 {
		go s.drain(w)
	}
	return w
}

// finish needs s.mu.
func (s *stdin) finish(w *write, err error) {
	s.queued -= len(w.data)
	s.memory.Give(w.cost)
	w.reached, w.err = s.written.Load(), err
	close(w.done)
}

func (s *stdin) drain(w *write) {
	var progress time.Time
	for w != nil {
		before := s.written.Load()
		err := s.advance(w)
		if after := s.written.Load(); after > before {
			progress = s.clock.Now()
			if before < bulkInput && after >= bulkInput {
				s.control(widenPipe)
			}
		}
		s.mu.Lock()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			s.expire(progress)
		} else {
			s.finish(w, err)
			s.queue = slices.Delete(s.queue, 0, 1)
		}
		if w = nil; len(s.queue) > 0 {
			w = s.queue[0]
		}
		s.mu.Unlock()
	}
}

// advance writes what is left of w, for at most one slice of time.
func (s *stdin) advance(w *write) error {
	written := s.written.Load()
	if w.offset == nil {
		w.offset = &written
	}
	if *w.offset < 0 || *w.offset > written {
		return gapError(*w.offset, written)
	}
	if rest := w.data[min(int64(len(w.data)), written-*w.offset):]; len(rest) > 0 {
		if s.closed.Load() {
			return abi.Errorf(abi.CodeClosed, "stdin is closed; it has taken %d bytes", written)
		}
		_ = s.input.SetWriteDeadline(time.Now().Add(writeSlice)) // the write fails too
		n, err := s.input.Write(rest)
		if taken := s.written.Add(int64(n)); errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		} else if err != nil {
			return abi.Errorf(abi.CodeClosed, "the process has ended or closed its stdin; it has taken %d bytes", taken)
		}
	}
	if w.close && !s.closed.Load() {
		_ = s.input.SetWriteDeadline(time.Now().Add(writeSlice)) // closing a terminal's input is a write
		// Any other error says that the process has ended.
		if err := s.input.Close(); errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		s.closed.Store(true)
	}
	return nil
}

func gapError(offset, taken int64) error {
	return abi.Errorf(abi.CodeConflict, "offset %d would leave a gap: stdin has taken %d bytes", offset, taken)
}

// expire fails the writes that have waited enough, and those behind them,
// whose bytes would otherwise follow a hole. It needs s.mu.
func (s *stdin) expire(progress time.Time) {
	var timeout error
	now := s.clock.Now()
	s.queue = slices.DeleteFunc(s.queue, func(w *write) bool {
		if timeout == nil && w.patience > 0 && min(now.Sub(w.since), now.Sub(progress)) >= w.patience {
			timeout = abi.Errorf(abi.CodeTimeout, "the process has not read its stdin for %v; it has taken %d bytes", w.patience, s.written.Load())
		}
		switch {
		case timeout != nil && w.patience > 0:
			s.finish(w, timeout)
		case isDone(w.abandoned):
			s.finish(w, errStreamClosed)
		default:
			return false
		}
		return true
	})
}

func procWrite(c *call, args abi.WriteArgs) (abi.Written, error) {
	p, err := c.scope.proc(args.Proc)
	if err != nil {
		return abi.Written{}, err
	}
	if p.stdin == nil {
		return abi.Written{}, errNoStdin
	}
	if args.Body {
		// One that is still arriving could not take its place in the queue at once.
		body, whole := c.body.(*bytes.Buffer)
		if !whole {
			return abi.Written{}, abi.Errorf(abi.CodeInvalid, `this task has no decoded field left; its route needs a "base64" key in plugin.toml`)
		}
		c.payload, c.body = body.Bytes(), nil
	}
	cost := inputCost(c.payload)
	if !p.stdin.memory.Take(cost) {
		return abi.Written{}, errInputMemory
	}
	w := p.stdin.submit(&write{data: c.payload, cost: cost, offset: args.Offset, close: args.Close, patience: cmp.Or(millis(args.Timeout), writePatience)})
	conclude := func() (abi.Written, error) {
		reached, err := w.wait()
		// Only the count is recorded, as passwords are typed this way.
		c.audit("stdin", err, "process", p.handle, "bytes", len(c.payload))
		return abi.Written{Offset: reached}, err
	}
	if isDone(w.done) {
		return conclude()
	}
	return later(c, conclude)
}
