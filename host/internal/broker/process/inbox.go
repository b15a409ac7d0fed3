package process

import (
	"errors"
	"io"
	"sync"

	"github.com/sandhost/sandhost/abi"
)

// inboxPiece bounds one write from an inbox, so that the client hears of
// progress while it still has most of its window to send.
const inboxPiece = abi.StdinWindow / 4

// inboxStep is how much of its ring an inbox pays for at a time. The first step is free.
const inboxStep = 32 << 10

// Inbox holds the input that one WebSocket has sent and stdin has not yet
// taken. It lets the socket be read on, for signals and acknowledgements,
// while the process is not reading. One goroutine fills it and one empties it,
// each using its part of the ring without the lock.
type Inbox struct {
	stdin *stdin // nil if the process has none
	gone  <-chan struct{}
	news  func()

	mu       sync.Mutex
	changed  sync.Cond
	ring     []byte
	paid     int64 // of the ring, from the stdin's memory
	origin   int64 // the offset at position 0 of the ring
	from, to int64 // the offsets of what it holds
	eof      bool  // the client has asked for the end of stdin
	stopped  bool  // nothing more will come
	closed   bool  // stdin takes no more
	refusal  string
	received int64
}

// NewInbox returns an inbox for the process's stdin. Gone closes when the client has gone.
// News is called, with the inbox's lock held, when [Inbox.State] has changed.
func (p *Process) NewInbox(gone <-chan struct{}, news func()) *Inbox {
	s := p.stdin
	b := &Inbox{stdin: s, gone: gone, news: news, closed: s == nil || s.closed.Load()}
	b.changed.L = &b.mu
	if s != nil {
		b.from = s.written.Load()
		b.to = b.from
	}
	return b
}

// InputState is what a client is told of stdin.
type InputState struct {
	Taken   int64
	Closed  bool
	Refusal string
}

// State says how far stdin has got.
func (b *Inbox) State() InputState {
	b.mu.Lock()
	defer b.mu.Unlock()
	return InputState{b.from, b.closed, b.refusal}
}

// Put takes a message that starts at offset. A message that is cut short counts as
// far as it came, but does not end stdin. The only error is a gap.
func (b *Inbox) Put(offset int64, data io.Reader, eof bool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.changed.Broadcast()
	if offset > b.to && !b.closed {
		// Another writer may have brought stdin that far.
		if written := b.stdin.written.Load(); offset > written {
			return gapError(offset, max(written, b.to))
		}
		for b.from < b.to && !b.closed && !b.stopped {
			b.changed.Wait()
		}
		if !b.closed && !b.stopped {
			b.from, b.to = offset, offset
		}
	}
	known := b.to - offset
	b.mu.Unlock()
	_, err := io.CopyN(io.Discard, data, max(0, known))
	b.mu.Lock()
	for err == nil {
		room, kept := b.roomLocked()
		b.mu.Unlock()
		var n int
		n, err = data.Read(room)
		b.mu.Lock()
		if n > 0 && (!kept || b.closed) {
			b.refuseLocked()
			return nil
		}
		b.to, b.received = b.to+int64(n), b.received+int64(n)
		b.changed.Broadcast()
	}
	b.eof = b.eof || eof && errors.Is(err, io.EOF)
	return nil
}

// roomLocked returns where to read to, and whether bytes read there can be kept.
// b.mu must be held.
func (b *Inbox) roomLocked() (_ []byte, kept bool) {
	// The ring has a byte to spare, so that the end of a message that fills the
	// window is read without a wait.
	const size = abi.StdinWindow + 1
	for !b.closed && !b.stopped && (b.to-b.from == size || !b.affordLocked((b.to-b.origin)%size)) {
		b.changed.Wait()
	}
	if b.closed || b.stopped || b.eof {
		return make([]byte, 1), false
	}
	if b.ring == nil {
		b.ring = make([]byte, size)
	}
	if b.from == b.to {
		b.origin = b.to // a conversation in short lines then touches one page
	}
	at := (b.to - b.origin) % size
	return b.ring[at:min(size, at+size-(b.to-b.from), inboxStep+b.paid)], true
}

// affordLocked reports whether the ring may be used at a position. If not, it must
// empty first, and then starts again from 0. b.mu must be held.
func (b *Inbox) affordLocked(at int64) bool {
	if b.from == b.to || at < inboxStep+b.paid {
		return true
	} else if !b.stdin.memory.Take(inboxStep) {
		return false
	}
	b.paid += inboxStep
	return true
}

// refuseLocked notes that input came after the end. b.mu must be held.
func (b *Inbox) refuseLocked() {
	if b.stdin == nil {
		b.refusal = ErrNoStdin.Error()
	} else if b.refusal == "" {
		b.refusal = "stdin is closed"
	}
	b.news()
}

// Stop says that the client has gone. What it sent is still written, for as
// long as the process keeps reading.
func (b *Inbox) Stop() (received int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stopped = true
	if b.paid > 0 {
		b.stdin.memory.Give(b.paid)
	}
	b.changed.Broadcast()
	return b.received
}

// Drain writes to stdin until it is closed or the inbox is stopped.
func (b *Inbox) Drain() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.closed {
		w := &Write{offset: new(b.from), abandoned: b.gone}
		switch {
		case b.from < b.to:
			rest := b.ring[(b.from-b.origin)%int64(len(b.ring)):]
			w.data = rest[:min(int64(len(rest)), b.to-b.from, inboxPiece)]
		case b.eof:
			w.close = true
		case b.stopped:
			return
		default:
			b.changed.Wait()
			continue
		}
		b.mu.Unlock()
		reached, err := b.stdin.submit(w).Wait()
		b.mu.Lock()
		b.from, b.closed = min(reached, b.from+int64(len(w.data))), w.close || err != nil
		if err != nil {
			b.refusal = err.Error()
		}
		b.changed.Broadcast()
		b.news()
	}
}
