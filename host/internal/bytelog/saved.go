package bytelog

import (
	"errors"
	"io"
)

// State is all of a log but its content.
type State struct {
	Start, End int64
	Sent       int64  `json:",omitempty"`
	Closed     bool   `json:",omitempty"`
	Lossless   bool   `json:",omitempty"`
	Window     int64  `json:",omitempty"`
	Cause      string `json:",omitempty"`
}

// ErrNoRoom is returned by [Store.Restore] for a lossless log that its owner's limits no longer hold.
var ErrNoRoom = errors.New("output that has not been read does not fit limits.output_disk and limits.output_disk_total")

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
// to the store's limits of today, so one that is not lossless may drop its oldest bytes.
func (s *Store) Restore(state State, content io.Reader) (*Log, error) {
	l := s.New()
	if state.Window > 0 {
		l.size, l.limit, l.window = state.Window, state.Window, state.Window
	}
	l.start, l.end, l.origin, l.sent, l.lossless, l.cause = state.Start, state.Start, state.Start, state.Sent, state.Lossless, state.Cause
	if _, err := io.CopyN(impatient{l}, content, state.End-state.Start); err != nil {
		l.Release()
		return nil, err
	}
	l.closed = state.Closed
	return l, nil
}

// impatient writes to a log, and fails where it would have to wait.
type impatient struct{ log *Log }

func (w impatient) Write(p []byte) (int, error) {
	n, err := w.log.WriteUnless(p, func() bool { return true })
	if err == nil && n < len(p) {
		err = ErrNoRoom
	}
	return n, err
}
