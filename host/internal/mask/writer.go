package mask

import (
	"bytes"
	"io"
	"slices"
)

// maxLead is the most of a string's start that an interactive [Writer] lets through.
const maxLead = 3

// Writer hides strings in a stream, also where they are split across writes.
// It keeps back an ending that may begin one, until more follows or it is flushed.
type Writer struct {
	To io.Writer
	// Set returns the strings in force, which may change from one write to the next.
	Set func() *Set
	// Interactive lets an ending of up to three bytes through at once, or a terminal
	// would not echo some keys. The rest of the string is hidden all the same.
	Interactive bool
	Kept
}

// Kept is all of a [Writer]'s state.
type Kept struct {
	// Tail is the ending that may begin a string. Its first Sent bytes have been passed on.
	Tail []byte
	Sent int
}

func (w *Writer) Write(p []byte) (int, error) {
	set := w.Set()
	if set == nil {
		if err := w.Flush(); err != nil {
			return 0, err
		}
		return w.To.Write(p)
	}
	data := p
	if len(w.Tail) > 0 {
		data = slices.Concat(w.Tail, p)
	}
	out, start := set.Bytes(data), len(data)-set.unfinished(data)
	end := max(start, w.Sent)
	if w.Interactive && len(data)-start <= maxLead {
		end = len(data)
	}
	for end < len(out) && out[end] == star { // what is hidden already need not wait
		end++
	}
	_, err := w.To.Write(out[w.Sent:end])
	w.Tail, w.Sent = bytes.Clone(data[start:]), end-start
	return len(p), err
}

// Flush passes on what was kept back.
func (w *Writer) Flush() error {
	if len(w.Tail) == 0 {
		return nil
	}
	rest := w.Set().Bytes(w.Tail)[w.Sent:]
	w.Tail, w.Sent = nil, 0
	_, err := w.To.Write(rest)
	return err
}
