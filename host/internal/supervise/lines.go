package supervise

import "bytes"

// LineWriter hands on each line that is not blank. Of one that is longer than
// the limit it hands on the start, as soon as it has that, and drops the rest.
type LineWriter struct {
	Limit  int
	Line   func(line []byte, whole bool)
	Closed func()

	pending  []byte
	dropping bool
}

func (w *LineWriter) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		piece, ends := bytes.CutSuffix(piece, []byte("\n"))
		if room := w.Limit - len(w.pending); !w.dropping {
			w.pending = append(w.pending, piece[:min(len(piece), room)]...)
			if w.dropping = len(piece) > room; w.dropping || ends {
				w.flush()
			}
		}
		w.dropping = w.dropping && !ends
	}
	return len(data), nil
}

func (w *LineWriter) flush() {
	line := bytes.TrimRight(w.pending, " \t\r")
	if w.pending = nil; len(line) > 0 || w.dropping {
		w.Line(line, !w.dropping)
	}
}

// Close hands on the last line.
func (w *LineWriter) Close() error {
	w.dropping = false
	w.flush()
	w.Closed()
	return nil
}
