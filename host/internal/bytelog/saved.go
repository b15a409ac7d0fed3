package bytelog

import "io"

// State is all of a log but its content. It is stored: keep the names of its fields.
type State struct {
	Start, End int64
	Sent       int64  `json:",omitempty"`
	Closed     bool   `json:",omitempty"`
	Lossless   bool   `json:",omitempty"`
	Window     int64  `json:",omitempty"`
	Cause      string `json:",omitempty"`
}

// copyPiece is how much of a log is copied at a time.
const copyPiece = 256 << 10

// Save writes the log's content to w, and returns the state that goes with it. If the
// log is trimmed meanwhile, its content is only the last End-Start bytes that were written.
func (l *Log) Save(w io.Writer) (State, error) {
	l.mu.Lock()
	state := State{Start: l.start, End: l.end, Sent: l.sent, Closed: l.closed, Lossless: l.lossless, Window: l.window, Cause: l.cause}
	l.mu.Unlock()
	piece := make([]byte, min(copyPiece, state.End-state.Start))
	for at := state.Start; at < state.End; {
		n, from := l.ReadAt(piece, at)
		if from > at {
			state.Start = min(from, state.End)
		}
		if _, err := w.Write(piece[:max(0, min(int64(n), state.End-from))]); err != nil {
			return State{}, err
		}
		at = from + int64(n)
	}
	return state, nil
}

// Restore returns a log, with one reference, that has the offsets of a saved one. It is subject
// to the store's limits of today, so it may drop its oldest bytes, unless it is lossless.
func (s *Store) Restore(state State, content io.Reader) (*Log, error) {
	l := s.New()
	if state.Window > 0 {
		l.size, l.limit, l.window = state.Window, state.Window, state.Window
	}
	l.start, l.end, l.origin, l.sent, l.lossless, l.cause = state.Start, state.Start, state.Start, state.Sent, state.Lossless, state.Cause
	if size := state.End - state.Start; l.lossless && size > l.size {
		// Its reader counts on every byte. If the disk has no room now, it overdraws its share of memory.
		l.spill(size)
		l.size = size
	}
	if _, err := io.CopyN(l, content, state.End-state.Start); err != nil {
		l.Release()
		return nil, err
	}
	l.closed = state.Closed
	return l, nil
}
