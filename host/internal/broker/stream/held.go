package stream

import (
	"bytes"
	"cmp"
	"encoding/json"
	"sync"

	"github.com/sandhost/sandhost/abi"
)

// holdNotices does for a WebSocket what [abi.HoldNotices] describes. A nil one does nothing.
// Messages are numbered from 1, in the order in which they arrive.
type holdNotices struct {
	abi.HoldNotices
	stream *Stream

	mu sync.Mutex
	// received is the latest message, handled the one that has its turn, and withdrawal the latest with Withdraw in it.
	received, handled, withdrawal int
	// Messages with numbers below dropBefore waited behind a withdrawn one, and are dropped.
	dropBefore int
	// withdraw ends the wait of the message that is held. It is nil if none is.
	withdraw func()
}

// receive numbers a message that has just arrived, and acts on it if it is a withdrawal.
func (h *holdNotices) receive(message []byte) (number int) {
	if h == nil {
		return 0
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.received++; h.Withdraw != "" && bytes.Contains(message, []byte(h.Withdraw)) {
		h.withdrawal = h.received
		h.withdrawIfAskedLocked()
	}
	return h.received
}

// takeTurn notes that a message has its turn, and reports false if it is to be dropped.
func (h *holdNotices) takeTurn(number int) bool {
	if h == nil {
		return true
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.handled = number
	return number >= h.dropBefore
}

// withdrawIfAskedLocked ends a hold that a withdrawal waits behind. h.mu must be held.
func (h *holdNotices) withdrawIfAskedLocked() {
	if h.withdraw != nil && h.withdrawal > h.handled {
		h.withdraw()
		h.withdraw, h.dropBefore = nil, h.withdrawal
	}
}

// watch is a [broker.HoldWatcher].
func (h *holdNotices) watch(reason string, withdraw func()) (over func()) {
	h.tell(cmp.Or(reason, "no reason was given"), withdraw)
	return func() { h.tell("", nil) }
}

func (h *holdNotices) tell(reason string, withdraw func()) {
	h.mu.Lock()
	h.withdraw = withdraw
	h.withdrawIfAskedLocked()
	h.mu.Unlock()
	quoted, _ := json.Marshal(reason) // strings always encode
	// The notice takes its place now. A client that reads nothing must not keep the hold from ending.
	send := h.stream.queueText(h.Prefix + string(quoted) + h.Suffix)
	if withdraw != nil {
		go func() { _ = send() }() // a failure ends the stream
	} else {
		_ = send()
	}
}
