package bytelog

// Hold keeps a log from dropping the bytes that one reader has yet to read: [Log.Write] waits instead.
type Hold struct {
	log  *Log
	from int64 // under log.mu
}

// Hold keeps the bytes from an offset on, until [Hold.Release].
func (l *Log) Hold(from int64) *Hold {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := &Hold{log: l, from: from}
	if l.holds == nil {
		l.holds = map[*Hold]struct{}{}
	}
	l.holds[h] = struct{}{}
	return h
}

// Advance lets the bytes before an offset go. A lossless log drops those that no hold keeps.
func (h *Hold) Advance(to int64) {
	l := h.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if h.from = to; l.lossless {
		l.start = l.heldFromLocked()
	}
	l.room.Broadcast()
}

// Release ends the hold.
func (h *Hold) Release() {
	l := h.log
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.holds, h)
	l.room.Broadcast()
}

// heldFromLocked returns the first byte that a hold keeps, or the log's end. l.mu must be held.
func (l *Log) heldFromLocked() int64 {
	from := l.end
	for h := range l.holds {
		from = min(from, h.from)
	}
	return max(from, l.start)
}

// MarkSent records that a client has been sent the bytes before an offset.
func (l *Log) MarkSent(to int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent = max(l.sent, to)
}

// Sent returns the furthest offset that [Log.MarkSent] was given.
func (l *Log) Sent() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sent
}
