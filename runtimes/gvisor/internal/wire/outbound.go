package wire

import (
	"fmt"
	"os"
	"sync"
	"syscall"
)

// OutboundState is all that a checkpoint needs of an [Outbound].
type OutboundState struct {
	Sent     uint64 `json:"sent"`
	Consumed uint64 `json:"consumed"`
	Ended    bool   `json:"ended,omitempty"`
	// Refused says that the reader takes no more.
	Refused bool `json:"refused,omitempty"`
}

// Outbound is the writing end of a stream.
type Outbound struct {
	stream
	OutboundState
	// writing keeps each write whole.
	writing sync.Mutex
}

// Outbound opens a stream's writing end, which is new if its state is zero.
func (c *Conn) Outbound(key Key, lasting bool, state OutboundState) *Outbound {
	out := &Outbound{OutboundState: state}
	out.open(c, key, lasting)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outbound[key] = out
	if state.Ended { // the cut may have kept that frame back
		out.sendNumberLocked(kindEnd, 0)
	}
	return out
}

// State returns what [Conn.Outbound] needs to go on after a checkpoint.
func (out *Outbound) State() OutboundState {
	out.conn.mu.Lock()
	defer out.conn.mu.Unlock()
	return out.OutboundState
}

func (out *Outbound) creditLocked(consumed uint64) error {
	if consumed < out.Consumed || consumed > out.Sent {
		return fmt.Errorf("%w: it has consumed %d bytes of %d", ErrProtocol, consumed, out.Sent)
	}
	out.Consumed = consumed
	out.changed.Broadcast()
	return nil
}

// Write waits for room in the window. The count is exact, whatever the error.
func (out *Outbound) Write(data []byte) (n int, err error) {
	out.writing.Lock()
	defer out.writing.Unlock()
	out.conn.mu.Lock()
	defer out.conn.mu.Unlock()
	return out.writeLocked(data)
}

func (out *Outbound) writeLocked(data []byte) (n int, err error) {
	for c := out.conn; ; {
		room := min(len(data)-n, chunkSize, Window-int(out.Sent-out.Consumed))
		switch err := out.checkLocked(); {
		case n > 0 && n == len(data):
			return n, nil
		case err != nil:
			return n, err
		case out.Ended:
			return n, os.ErrClosed
		case out.Refused || c.err != nil:
			return n, syscall.EPIPE
		case len(data) == 0:
			return 0, nil
		case room <= 0 || out.isHeldLocked() || !c.hasRoomLocked():
			out.changed.Wait()
		default:
			c.sendLocked(kindData, out.key, data[n:n+room])
			out.Sent, n = out.Sent+uint64(room), n+room
		}
	}
}

// WriteThrough is Write, but waits until the reader has consumed each chunk, so that a process's input takes
// little more than its pipe would. The reader must have called [Inbound.Confirm]. A chunk counts unless it is refused.
func (out *Outbound) WriteThrough(data []byte) (n int, err error) {
	out.writing.Lock()
	defer out.writing.Unlock()
	out.conn.mu.Lock()
	defer out.conn.mu.Unlock()
	for sent := 0; ; n += sent {
		for out.Consumed < out.Sent && !out.Refused && out.conn.err == nil && out.checkLocked() == nil {
			out.changed.Wait()
		}
		if out.Consumed < out.Sent && out.Refused {
			return n - sent, syscall.EPIPE
		} else if n == len(data) || err != nil {
			return n, err
		}
		sent, err = out.writeLocked(data[n:min(n+chunkSize, len(data))])
	}
}

// Close ends the stream after the bytes that have been written. It never waits.
func (out *Outbound) Close() error {
	out.End(0)
	return nil
}

// End is Close, but has the reader fail with errno, unless that is 0.
func (out *Outbound) End(errno syscall.Errno) {
	out.conn.mu.Lock()
	defer out.conn.mu.Unlock()
	if !out.Ended && !out.forgotten {
		out.Ended = true
		out.sendNumberLocked(kindEnd, uint64(errno))
		out.changed.Broadcast()
	}
}

// Forget takes the stream off the link, and tells the other end nothing.
func (out *Outbound) Forget() {
	out.conn.mu.Lock()
	defer out.conn.mu.Unlock()
	delete(out.conn.outbound, out.key)
	out.forgetLocked()
}
