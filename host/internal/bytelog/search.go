package bytelog

import "bytes"

// chunk is how much of a log is held at once while passing over it.
const chunk = 64 << 10

// Each calls visit with successive pieces of [from, to) and their offsets,
// until it returns false. An offset jumps where the log has dropped bytes.
// A piece is valid only during its call.
func (l *Log) Each(from, to int64, visit func(piece []byte, offset int64) bool) {
	buf := make([]byte, max(0, min(chunk, to-from)))
	for from < to {
		n, at := l.ReadAt(buf, from)
		n = int(max(0, min(int64(n), to-at)))
		if !visit(buf[:n], min(at, to)) || n == 0 {
			return
		}
		from = at + int64(n)
	}
}

// Find returns the first, or the last, match of any needle that lies wholly in
// [from, to): the needle's index and the offset. The index is -1 if none does.
func (l *Log) Find(from, to int64, needles [][]byte, last bool) (index int, offset int64) {
	index = -1
	overlap := 0
	for _, needle := range needles {
		overlap = max(overlap, len(needle)-1)
	}
	if last {
		return l.findLast(from, to, needles, overlap)
	}
	var window []byte
	var windowAt int64
	l.Each(from, to, func(piece []byte, at int64) bool {
		if windowAt+int64(len(window)) != at {
			window = window[:0]
		}
		window = append(window[:copy(window, window[max(0, len(window)-overlap):])], piece...)
		windowAt = at + int64(len(piece)-len(window))
		for i, needle := range needles {
			if j := bytes.Index(window, needle); j >= 0 {
				if found := windowAt + int64(j); index < 0 || found < offset {
					index, offset = i, found
				}
			}
		}
		// A longer needle that starts sooner may still be completed by the next piece.
		return index < 0 || offset+int64(overlap) >= at+int64(len(piece))
	})
	return index, offset
}

// findLast goes from the end, so that a late match costs little in a long range.
func (l *Log) findLast(from, to int64, needles [][]byte, overlap int) (index int, offset int64) {
	start, end, _ := l.Span()
	from, to = max(from, start), min(to, end)
	buf := make([]byte, max(0, min(int64(chunk+overlap), to-from)))
	// Each round looks for the matches that start in the chunk before stop.
	for stop := to; stop > from; stop -= chunk {
		n, at := l.ReadAt(buf, max(from, stop-chunk))
		window := buf[:max(0, min(int64(n), to-at))]
		index = -1
		for i, needle := range needles {
			// Contains is vectorised, and LastIndex is not.
			if bytes.Contains(window, needle) {
				if found := at + int64(bytes.LastIndex(window, needle)); index < 0 || found > offset {
					index, offset = i, found
				}
			}
		}
		if index >= 0 {
			return index, offset
		}
	}
	return -1, 0
}
