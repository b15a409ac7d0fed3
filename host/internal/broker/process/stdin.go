package process

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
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

// ErrNoStdin is the answer to input for a process that takes none.
var ErrNoStdin = abi.Errorf(abi.CodeClosed, "the process was started with its stdin closed")

var errAbandoned = abi.Errorf(abi.CodeClosed, "the stream's client has gone")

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

	// Every write to input passes the valve, which also guards the writes' offsets and the next two fields.
	valve valve
	// Feeding says that first is the rest of the process's only input.
	feeding bool
	first   []byte

	mu     sync.Mutex
	queue  []*Write
	queued int // bytes
}

// Write is some bytes for stdin, and perhaps its end.
type Write struct {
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

// IsDone reports whether [Write.Wait] would return at once.
func (w *Write) IsDone() bool { return isDone(w.done) }

// Wait returns the offset that stdin had reached when the write was over.
func (w *Write) Wait() (int64, error) {
	<-w.done
	return w.reached, w.err
}

// feed writes a process's first input, however long it takes to read it. If
// that is all of it, stdin counts as closed from the start.
func (s *stdin) feed(data []byte, thenClose bool) {
	if thenClose {
		s.written.Store(int64(len(data)))
		s.closed.Store(true)
		s.feedOnly(data)
		return
	}
	cost := inputCost(data)
	s.memory.Force(cost)
	s.submit(&Write{data: data, cost: cost}) // the next write reports a process that has ended
}

// feedOnly writes data and closes stdin, in the background.
func (s *stdin) feedOnly(data []byte) {
	cost := inputCost(data)
	s.memory.Force(cost)
	s.feeding, s.first = true, data
	go func() {
		defer s.memory.Give(cost)
		for more := true; more; {
			more = s.advanceFirst()
		}
	}()
}

// advanceFirst writes s.first and closes stdin. It reports whether the valve cut that short.
func (s *stdin) advanceFirst() (more bool) {
	s.valve.enter()
	defer s.valve.leave()
	_ = s.input.SetWriteDeadline(time.Time{}) // the write fails too
	n, err := s.input.Write(s.first)
	s.first = s.first[n:]
	// A process is free to end without reading it.
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(s.input.Close(), os.ErrDeadlineExceeded) {
		return true
	}
	s.feeding, s.first = false, nil
	return false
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

// AtOnceLimit bounds a write that is tried while its plugin waits.
const AtOnceLimit = 4 << 10

// writeAtOnceLocked writes what the process takes of data without a wait, unless other
// writes are ahead. Keys and short lines then need no goroutine and no second event.
// s.mu must be held.
func (s *stdin) writeAtOnceLocked(data []byte) (n int) {
	if len(s.queue) > 0 || s.closed.Load() || !s.valve.tryEnter() {
		return 0
	}
	defer s.valve.leave()
	// A file with deadlines does not block. The queue meets any error again, and reports it.
	s.control(func(fd uintptr) { n, _ = syscall.Write(int(fd), data) })
	s.written.Add(int64(max(n, 0)))
	return max(n, 0)
}

// Offer writes up to [AtOnceLimit] bytes to stdin, which the process must have.
// It returns nil, and queues nothing, if the process takes none of them at once.
func (p *Process) Offer(data []byte) *Write {
	s := p.stdin
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := s.writeAtOnceLocked(data); n > 0 {
		return s.enqueueLocked(&Write{data: data, patience: writePatience}, n)
	}
	return nil
}

// submit takes a place in the queue at once, and returns w.
func (s *stdin) submit(w *Write) *Write {
	s.mu.Lock()
	defer s.mu.Unlock()
	if size := len(w.data); size > 0 && size <= AtOnceLimit && w.offset == nil && !w.close {
		return s.enqueueLocked(w, s.writeAtOnceLocked(w.data))
	}
	return s.enqueueLocked(w, 0)
}

// enqueueLocked queues what the process has not yet taken of w. s.mu must be held.
func (s *stdin) enqueueLocked(w *Write, taken int) *Write {
	w.data, w.since, w.done = w.data[taken:], s.clock.Now(), make(chan struct{})
	if taken > 0 && len(w.data) == 0 {
		s.finishLocked(w, nil)
		return w
	}
	full := len(s.queue) >= maxQueuedWrites || s.queued+len(w.data) > maxQueuedBytes
	s.queued += len(w.data)
	if full {
		s.finishLocked(w, abi.Errorf(abi.CodeLimit, "at most %d writes or %d MiB may wait for a process to read them", maxQueuedWrites, maxQueuedBytes>>20))
		return w
	}
	s.queue = append(s.queue, w)
	if len(s.queue) == 1 {
		go s.drain(w)
	}
	return w
}

// finishLocked gives a write its result. s.mu must be held.
func (s *stdin) finishLocked(w *Write, err error) {
	s.queued -= len(w.data)
	s.memory.Give(w.cost)
	w.reached, w.err = s.written.Load(), err
	close(w.done)
}

func (s *stdin) drain(w *Write) {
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
			s.expireLocked(progress)
		} else {
			s.finishLocked(w, err)
			s.queue = slices.Delete(s.queue, 0, 1)
		}
		w = nil
		if len(s.queue) > 0 {
			w = s.queue[0]
		}
		s.mu.Unlock()
	}
}

// advance writes what is left of w, for at most one slice of time.
func (s *stdin) advance(w *Write) error {
	s.valve.enter()
	defer s.valve.leave()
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

// expireLocked fails the writes that have waited enough, and those behind them,
// whose bytes would otherwise follow a hole. s.mu must be held.
func (s *stdin) expireLocked(progress time.Time) {
	var timeout error
	now := s.clock.Now()
	s.queue = slices.DeleteFunc(s.queue, func(w *Write) bool {
		if timeout == nil && w.patience > 0 && min(now.Sub(w.since), now.Sub(progress)) >= w.patience {
			timeout = abi.Errorf(abi.CodeTimeout, "the process has not read its stdin for %v; it has taken %d bytes", w.patience, s.written.Load())
		}
		switch {
		case timeout != nil && w.patience > 0:
			s.finishLocked(w, timeout)
		case isDone(w.abandoned):
			s.finishLocked(w, errAbandoned)
		default:
			return false
		}
		return true
	})
}

// HasStdin reports whether the process was started with its stdin open.
func (p *Process) HasStdin() bool { return p.stdin != nil }

// Write queues data for stdin, which the process must have, as [abi.ProcWrite] describes. It does not wait.
func (p *Process) Write(data []byte, args abi.WriteArgs) (*Write, error) {
	if args.Echo != nil {
		if err := p.hideEcho(*args.Echo); err != nil {
			return nil, err
		}
	}
	cost := inputCost(data)
	if !p.stdin.memory.Take(cost) {
		return nil, errInputMemory
	}
	return p.stdin.submit(&Write{data: data, cost: cost, offset: args.Offset, close: args.Close, patience: cmp.Or(handle.Millis(args.Timeout), writePatience)}), nil
}
