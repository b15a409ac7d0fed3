package wire

import (
	"fmt"
	"io"
	"slices"
	"syscall"
)

// InboundState is all that a checkpoint needs of an [Inbound].
type InboundState struct {
	Consumed uint64 `json:"consumed"`
	// Unread is what has arrived and has not been consumed.
	Unread []byte        `json:"unread,omitempty"`
	Ended  bool          `json:"ended,omitempty"`
	Errno  syscall.Errno `json:"errno,omitempty"`
}

// Inbound is the reading end of a stream. It has one reader, which calls either Read or Deliver.
type Inbound struct {
	stream
	// pieces are unread. Each lies in the chunk beside it, and only the last one grows.
	pieces [][]byte
	chunks []*chunk
	// credited is the count of consumed bytes that the writer has been told.
	received, consumed, credited uint64
	ended                        bool
	errno                        syscall.Errno
	// delivered says that Deliver has returned.
	delivered bool
	confirms  bool
}

// Inbound opens a stream's reading end, which is new if its state is zero.
func (c *Conn) Inbound(key Key, lasting bool, state InboundState) *Inbound {
	in := &Inbound{received: state.Consumed, consumed: state.Consumed, credited: state.Consumed, ended: state.Ended, errno: state.Errno}
	in.open(c, key, lasting)
	c.mu.Lock()
	defer c.mu.Unlock()
	in.storeLocked(state.Unread)
	c.inbound[key] = in
	if state.Consumed > 0 { // the writer may know an earlier count
		in.sendNumberLocked(kindCredit, state.Consumed)
	}
	return in
}

// State returns what [Conn.Inbound] needs to go on after a checkpoint. The link must be held.
func (in *Inbound) State() InboundState {
	in.conn.mu.Lock()
	defer in.conn.mu.Unlock()
	return InboundState{in.consumed, slices.Concat(in.pieces...), in.ended, in.errno}
}

func (in *Inbound) receiveLocked(data []byte) error {
	if in.received+uint64(len(data))-in.credited > Window {
		return fmt.Errorf("%w: a stream has overrun its window", ErrProtocol)
	}
	if in.conn.side == Server && in.conn.unread > maxUnread {
		return fmt.Errorf("the sandbox's streams have left more than %d MiB unread in the server", maxUnread>>20)
	}
	if !in.ended {
		in.storeLocked(data)
		in.changed.Broadcast()
	}
	return nil
}

func (in *Inbound) storeLocked(data []byte) {
	in.conn.unread += len(data)
	in.received += uint64(len(data))
	for len(data) > 0 {
		last := len(in.pieces) - 1
		if last < 0 || len(in.pieces[last]) == cap(in.pieces[last]) {
			fresh := chunks.Get().(*chunk)
			in.pieces, in.chunks, last = append(in.pieces, fresh[:0]), append(in.chunks, fresh), last+1
		}
		piece := in.pieces[last]
		n := min(len(data), cap(piece)-len(piece))
		in.pieces[last], data = append(piece, data[:n]...), data[n:]
	}
}

// consumeLocked passes over the first n bytes of the first piece.
func (in *Inbound) consumeLocked(n int) {
	if len(in.pieces) == 0 { // they were dropped during a delivery
		return
	}
	if in.pieces[0] = in.pieces[0][n:]; len(in.pieces[0]) == 0 {
		chunks.Put(in.chunks[0])
		in.pieces, in.chunks = slices.Delete(in.pieces, 0, 1), slices.Delete(in.chunks, 0, 1)
	}
	in.consumed, in.conn.unread = in.consumed+uint64(n), in.conn.unread-n
	if due := in.confirms || in.consumed-in.credited >= Window/4; due && !in.ended {
		in.credited = in.consumed
		in.sendNumberLocked(kindCredit, in.consumed)
	}
	in.changed.Broadcast()
}

// dropLocked gives up what is unread. A delivery may still use its chunk, so none goes back to the pool.
func (in *Inbound) dropLocked() {
	in.conn.unread -= int(in.received - in.consumed)
	in.pieces, in.chunks, in.consumed = nil, nil, in.received
}

func (in *Inbound) endLocked(errno syscall.Errno) {
	if !in.ended {
		in.ended, in.errno = true, errno
		in.changed.Broadcast()
	}
}

// End ends the stream after the bytes that have arrived.
func (in *Inbound) End() {
	in.conn.mu.Lock()
	defer in.conn.mu.Unlock()
	in.endLocked(0)
}

// Confirm has the writer told of each byte that is consumed, for [Outbound.WriteThrough].
func (in *Inbound) Confirm() {
	in.conn.mu.Lock()
	defer in.conn.mu.Unlock()
	in.confirms = true
}

// Refuse makes the writer fail with EPIPE.
func (in *Inbound) Refuse() {
	in.conn.mu.Lock()
	defer in.conn.mu.Unlock()
	in.sendNumberLocked(kindRefuse, 0)
}

// Forget takes the stream off the link with all that is unread, and tells the other end nothing.
func (in *Inbound) Forget() {
	in.conn.mu.Lock()
	defer in.conn.mu.Unlock()
	delete(in.conn.inbound, in.key)
	in.dropLocked()
	in.forgetLocked()
}

// awaitDataLocked returns nil once there is a piece to consume.
func (in *Inbound) awaitDataLocked() error {
	for ; ; in.changed.Wait() {
		switch err := in.checkLocked(); {
		case err != nil:
			return err
		case in.isHeldLocked():
		case len(in.pieces) > 0:
			return nil
		case in.ended && in.errno == 0:
			return io.EOF
		case in.ended:
			return in.errno
		case in.conn.err != nil:
			return syscall.ECONNRESET
		}
	}
}

// Read implements [io.Reader].
func (in *Inbound) Read(p []byte) (n int, err error) {
	in.conn.mu.Lock()
	defer in.conn.mu.Unlock()
	if len(p) == 0 {
		return 0, nil
	} else if err := in.awaitDataLocked(); err != nil {
		return 0, err
	}
	for n < len(p) && len(in.pieces) > 0 {
		copied := copy(p[n:], in.pieces[0])
		in.consumeLocked(copied)
		n += copied
	}
	return n, nil
}

// Deliver writes the stream to w until it ends, and then calls finish with nil or with the error of a write.
// What has arrived on first, unless that is nil, is delivered before anything that arrives here later.
func (in *Inbound) Deliver(w io.Writer, first *Inbound, finish func(error)) {
	c := in.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	// outside runs a step that [Conn.Hold] must wait for.
	outside := func(step func()) {
		c.delivering++
		c.mu.Unlock()
		step()
		c.mu.Lock()
		if c.delivering--; c.holds > 0 {
			c.changed.Broadcast()
		}
	}
	var failed error
	for failed == nil && in.awaitDataLocked() == nil {
		piece := in.pieces[0]
		if first != nil {
			first.flushLocked()
			if in.awaitDataLocked() != nil { // a hold or the end may have come meanwhile
				break
			}
		}
		outside(func() { _, failed = w.Write(piece) })
		if failed == nil {
			in.consumeLocked(len(piece))
		}
	}
	outside(func() { finish(failed) })
	in.delivered = true
	in.changed.Broadcast()
}

// Flush returns when Deliver has written all that has arrived, and has finished if the end has arrived.
// It also waits for the end of a hold.
func (in *Inbound) Flush() {
	in.conn.mu.Lock()
	defer in.conn.mu.Unlock()
	in.flushLocked()
}

func (in *Inbound) flushLocked() {
	target, toEnd := in.received, in.ended
	for !in.forgotten && (in.isHeldLocked() || !in.delivered && (toEnd || in.consumed < target)) {
		in.changed.Wait()
	}
}
