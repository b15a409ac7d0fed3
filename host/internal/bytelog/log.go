// Package bytelog holds process output: append-only bytes that any number of
// readers read by offset. A log lives in memory up to one limit, on disk up to
// another, and past that drops its oldest bytes.
package bytelog

import (
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/sandhost/sandhost/host/internal/notify"
	"github.com/sandhost/sandhost/host/internal/share"
)

// Store makes logs and bounds the room that they take.
type Store struct {
	// Dir holds the spill files, which have no name and so vanish in a crash.
	Dir string
	// Memory and Disk bound each log.
	Memory, Disk int64
	// These bound all logs together. One that finds its share of memory spent goes to disk
	// early. One that finds no room there, or the disk full, keeps the size that it has.
	AllMemory, AllDisk, AllFiles *share.Pool

	owner string
}

// freeMemory is what a log may hold whatever the others do, so that short output is never lost.
const freeMemory = 4 << 10

// For returns the store as one owner uses it: its logs count against that owner's shares.
func (s Store) For(owner string) *Store {
	s.owner = owner
	return &s
}

func (s *Store) memory() share.Account { return s.AllMemory.For(s.owner) }
func (s *Store) disk() share.Account   { return s.AllDisk.For(s.owner) }
func (s *Store) files() share.Account  { return s.AllFiles.For(s.owner) }

// Log is a ring of bytes that grows, while it may, instead of wrapping around.
type Log struct {
	// Changed fires when the log grows or closes.
	Changed notify.Signal

	store *Store
	refs  atomic.Int32

	mu         sync.Mutex
	room       sync.Cond // for the writer of a log that is lossless or held
	lossless   bool
	window     int64 // see [Store.NewWindow]
	holds      map[*Hold]struct{}
	closed     bool
	diskFull   bool
	cause      string // why it could not grow, when it last tried
	start, end int64
	sent       int64 // see [Log.MarkSent]
	origin     int64 // the offset that is at position 0 of the ring
	size       int64 // of the ring
	limit      int64 // to which it may grow
	memory     []byte
	paid       int64 // of the store's memory, beyond freeMemory
	overdrawn  bool  // it holds memory that it was refused
	file       *os.File
}

// New returns an empty log with one reference.
func (s *Store) New() *Log {
	l := &Log{store: s, size: s.Memory, limit: s.Disk}
	l.room.L = &l.mu
	l.refs.Store(1)
	return l
}

// NewUpTo returns a log with a limit on disk of its own.
func (s *Store) NewUpTo(limit int64) *Log {
	l := s.New()
	l.limit = limit
	return l
}

// NewLossless returns a log whose writer waits for [Log.Trim] when it is full.
func (s *Store) NewLossless() *Log {
	l := s.New()
	l.lossless = true
	return l
}

// NewWindow returns a lossless log of that size, which stays in memory.
func (s *Store) NewWindow(size int64) *Log {
	l := s.NewLossless()
	l.size, l.limit, l.window = size, size, size
	return l
}

// Of returns a closed log of data, which it may keep. Data beyond the owner's
// share of memory goes to disk where there is room, but none is ever dropped.
func (s *Store) Of(data []byte) *Log {
	l := s.New()
	l.closed, l.memory, l.end, l.size = true, data, int64(len(data)), int64(len(data))
	if !l.pay(l.size) {
		l.spill(l.size)
		l.overdrawn = l.file == nil
	}
	return l
}

// Overdrawn reports whether [Store.Of] found room for the log neither in memory nor on disk.
func (l *Log) Overdrawn() bool { return l.overdrawn }

// Retain adds a reference, which keeps the content until its [Log.Release].
func (l *Log) Retain() *Log {
	l.refs.Add(1)
	return l
}

// Release drops a reference. The last one closes the log and frees its content.
func (l *Log) Release() {
	if l.refs.Add(-1) != 0 {
		return
	}
	_ = l.Close() // never fails
	l.mu.Lock()
	defer l.mu.Unlock()
	l.discard()
}

// discard drops all content and returns to an empty ring in memory.
func (l *Log) discard() {
	if l.file != nil {
		_ = l.file.Close()
		l.store.disk().Give(l.size)
		l.store.files().Give(1)
		l.file, l.size = nil, l.store.Memory
	}
	l.dropMemory()
	l.start, l.origin = l.end, l.end
}

func (l *Log) dropMemory() {
	l.store.memory().Give(l.paid)
	l.memory, l.paid = nil, 0
}

// pay takes the memory for a ring of that size, if the owner's share has it.
func (l *Log) pay(size int64) bool {
	more := max(0, size-freeMemory-l.paid)
	if !l.store.memory().Take(more) {
		return false
	}
	l.paid += more
	return true
}

// extend makes room in memory up to an end, or reshapes the ring and reports false.
func (l *Log) extend(end int64) bool {
	size := min(l.size, max(end, 2*(freeMemory+l.paid)))
	if !l.pay(size) {
		if !l.diskFull {
			l.spill(l.size)
		}
		if l.file != nil {
			return false
		} else if !l.lossless {
			l.size = freeMemory + l.paid
			return false
		}
		// Its reader counts on the size, and its writer stops there.
		l.store.memory().Force(size - freeMemory - l.paid)
		l.paid = size - freeMemory
	}
	l.memory = append(make([]byte, 0, size), l.memory...)
	return true
}

// Close marks the end of the content. It never fails.
func (l *Log) Close() error {
	l.mu.Lock()
	l.closed = true
	l.room.Broadcast()
	l.mu.Unlock()
	l.Changed.Notify()
	return nil
}

// Span returns the offsets of the bytes that the log holds, and whether it is closed.
func (l *Log) Span() (start, end int64, closed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.start, l.end, l.closed
}

// Trim drops the bytes before an offset.
func (l *Log) Trim(to int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.start = max(l.start, min(to, l.end))
	l.room.Broadcast()
}

// Write appends p. It fails only if the log is closed.
func (l *Log) Write(p []byte) (int, error) { return l.write(p, true, nil) }

// Append is [Log.Write] for a writer that must not wait for a [Hold].
func (l *Log) Append(p []byte) (int, error) { return l.write(p, false, nil) }

// WriteUnless is [Log.Write], but returns a short count in place of a wait if giveUp
// is true. Whoever makes it true must then call [Log.WakeWriters].
func (l *Log) WriteUnless(p []byte, giveUp func() bool) (int, error) { return l.write(p, true, giveUp) }

// WakeWriters has each [Log.WriteUnless] that waits ask again whether to give up.
func (l *Log) WakeWriters() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.room.Broadcast()
}

func (l *Log) write(p []byte, obeyHolds bool, giveUp func() bool) (int, error) {
	defer l.Changed.Notify()
	l.mu.Lock()
	defer l.mu.Unlock()
	for written := 0; ; {
		if l.closed {
			return written, io.ErrClosedPipe
		}
		if written == len(p) {
			return written, nil
		}
		// The ring can grow only at its edge. A lossless one that wraps with bytes unread
		// would be full before the next edge, and stall a writer that is far below the limit.
		needsRoom := l.end-l.start+int64(len(p)-written) > l.size || l.lossless && l.end > l.start
		if l.end > l.origin && (l.end-l.origin)%l.size == 0 && needsRoom {
			l.origin = l.end - l.size
			l.grow()
		}
		position := (l.end - l.origin) % l.size
		n := min(int64(len(p)-written), l.size-position)
		if l.lossless {
			n = min(n, l.size-(l.end-l.start))
		} else if obeyHolds && len(l.holds) > 0 {
			n = min(n, l.size-(l.end-l.heldFromLocked()))
		}
		if n == 0 && giveUp != nil && giveUp() {
			return written, nil
		} else if n == 0 {
			l.Changed.Notify()
			l.room.Wait()
			continue
		}
		if l.put(p[written:written+int(n)], position) {
			written += int(n)
			l.end += n
			l.start = max(l.start, l.end-l.size)
		}
	}
}

// grow doubles a ring that is about to wrap, and so holds its bytes in order.
func (l *Log) grow() {
	if size := min(2*l.size, l.store.Memory); size > l.size && l.file == nil && !l.lossless && l.pay(size) {
		l.size = size // it was refused this memory earlier
		return
	}
	size := min(2*l.size, l.limit)
	switch {
	case l.diskFull:
	case size <= l.size:
		l.cause = causeLimit
	case l.file == nil:
		l.spill(size)
	case l.store.disk().Take(size - l.size):
		l.size = size
	default:
		l.cause = causeShare
	}
}

// spill moves the content to a ring of that size on disk, if there is room.
func (l *Log) spill(size int64) {
	if !l.store.disk().Take(size) {
		l.cause = causeShare
		return
	} else if !l.store.files().Take(1) {
		l.cause = causeFiles
		l.store.disk().Give(size)
		return
	}
	file, err := os.CreateTemp(l.store.Dir, "log")
	if err == nil {
		_ = os.Remove(file.Name()) // at worst it stays until Dir is cleared
		if _, err = file.Write(l.memory); err != nil {
			_ = file.Close()
		}
	}
	if err != nil {
		l.cause = diskCause(err)
		l.store.disk().Give(size)
		l.store.files().Give(1)
		return
	}
	l.dropMemory()
	l.file, l.size = file, size
}

// put stores p at a position, or reshapes the ring so that a retry can.
func (l *Log) put(p []byte, position int64) bool {
	if l.file == nil {
		if end := position + int64(len(p)); end > freeMemory+l.paid && !l.extend(end) {
			return false
		}
		n := copy(l.memory[position:], p)
		l.memory = append(l.memory, p[n:]...)
		return true
	}
	_, err := l.file.WriteAt(p, position)
	if err == nil {
		return true
	}
	if position > 0 && position == l.end-l.origin {
		// The disk is full: wrap around in what the file already has.
		l.store.disk().Give(l.size - position)
		l.size = position
	} else {
		l.discard()
	}
	l.diskFull, l.cause = true, diskCause(err)
	return false
}

// ReadAt fills p from an offset, or from the log's start if that is later. It
// returns the count and the offset from which it read.
func (l *Log) ReadAt(p []byte, offset int64) (n int, from int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	from = max(offset, l.start)
	for at := from; n < len(p) && at < l.end; at = from + int64(n) {
		position := (at - l.origin) % l.size
		piece := p[n : n+int(min(int64(len(p)-n), l.end-at, l.size-position))]
		if l.file == nil {
			copy(piece, l.memory[position:])
		} else if _, err := l.file.ReadAt(piece, position); err != nil {
			l.cause = diskCause(err)
			l.discard()
			return 0, l.start
		}
		n += len(piece)
	}
	return n, from
}

// Read returns a copy of the bytes in [from, to) that the log still holds, and
// the offset of the first.
func (l *Log) Read(from, to int64) ([]byte, int64) {
	start, end, _ := l.Span()
	from = max(from, start)
	p := make([]byte, max(0, min(to, end)-from))
	n, from := l.ReadAt(p, from)
	return p[:max(0, min(int64(n), to-from))], from
}

// Lossless reports whether a write to the full log waits for room.
func (l *Log) Lossless() bool { return l.lossless }
