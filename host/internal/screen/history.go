package screen

// The history is a number of chunks, of which the oldest is dropped whole. So it has
// about 10,000 rows, or 640 KiB if that is less.
const (
	maxChunks  = 20
	chunkRows  = 500
	chunkBytes = 32 << 10
)

// history has the rows that have scrolled off the top of the main screen, as the codes that draw them.
// A wrapped line has no line end within it, so it fits any width.
type history struct {
	chunks [][]byte
	// rows counts those in the last chunk.
	rows int
	// end is how the last row was painted.
	end ending
}

func (h *history) push(r *row, end ending, cols int) {
	joint := h.joint(r)
	if n := len(h.chunks); n == 0 || h.rows >= chunkRows || len(h.chunks[n-1]) >= chunkBytes {
		var spare []byte
		if n > 0 {
			h.chunks[n-1] = append(h.chunks[n-1], joint...)
		}
		if n == maxChunks {
			spare, h.chunks = h.chunks[0][:0], h.chunks[1:]
		}
		h.chunks, h.rows, joint = append(h.chunks, spare), 0, ""
	}
	last := &h.chunks[len(h.chunks)-1]
	*last = r.paint(append(*last, joint...), end, cols)
	h.rows++
	h.end = end
}

// joint returns what goes between the history and the row that follows it, which may have changed since the last push.
func (h *history) joint(next *row) string {
	switch {
	case len(h.chunks) == 0:
		return ""
	case h.end == lineEnd || !next.wrapped:
		return "\r\n"
	case h.end == earlyWrap && next.at(1).char != secondHalf:
		return " "
	}
	return ""
}

func (h *history) paint(out []byte) []byte {
	for _, chunk := range h.chunks {
		out = append(out, chunk...)
	}
	return out
}
