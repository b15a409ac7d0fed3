package wire

import (
	"encoding/binary"
	"os"
	"sync"
	"time"
)

const (
	// Window is the most that a stream has sent and its reader has not consumed.
	Window = 256 << 10
	// chunkSize bounds a stream's frames, and the writes that deliver them.
	chunkSize = 64 << 10
)

// A stream borrows chunks only while it holds bytes, so an idle one costs none.
type chunk [chunkSize]byte

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// The slots of an object's streams. A connection has the first two.
const (
	SlotInput byte = iota
	SlotOutput
	SlotErrors
)

// stream is what the two directions have in common. conn.mu guards it.
type stream struct {
	conn *Conn
	key  Key
	// lasting says that it outlasts a checkpoint, and so obeys [Conn.Hold].
	lasting bool
	changed sync.Cond
	timer   *time.Timer
	expired bool
	// forgotten says that it is no longer on the link.
	forgotten bool
}

func (s *stream) open(c *Conn, key Key, lasting bool) {
	s.conn, s.key, s.lasting, s.changed.L = c, key, lasting, &c.mu
}

func (s *stream) isHeldLocked() bool { return s.lasting && s.conn.holds > 0 && s.conn.err == nil }

// SetDeadline also ends a call that waits, as that of a [net.Conn] does.
func (s *stream) SetDeadline(t time.Time) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.stopTimerLocked()
	left := time.Until(t)
	if s.expired = !t.IsZero() && left <= 0; s.expired {
		s.changed.Broadcast()
	} else if !t.IsZero() && !s.forgotten {
		var timer *time.Timer
		timer = time.AfterFunc(left, func() {
			s.conn.mu.Lock()
			defer s.conn.mu.Unlock()
			if s.timer == timer {
				s.expired = true
				s.changed.Broadcast()
			}
		})
		s.timer = timer
	}
}

func (s *stream) stopTimerLocked() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

// checkLocked returns the error of a read or write that must not wait any longer, or nil.
func (s *stream) checkLocked() error {
	switch {
	case s.forgotten:
		return os.ErrClosed
	case s.expired:
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (s *stream) forgetLocked() {
	s.forgotten = true
	s.stopTimerLocked()
	s.changed.Broadcast()
}

// sendNumberLocked sends a frame of the stream that holds one number.
func (s *stream) sendNumberLocked(k kind, number uint64) {
	s.conn.sendLocked(k, s.key, binary.AppendUvarint(nil, number))
}
