package meter

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// maxGap is the most zeros that are worth storing to save a segment.
const maxGap = 256

type segment struct {
	start uint64
	data  []byte
}

func (s segment) end() uint64 { return s.start + uint64(len(s.data)) }

// joinData joins neighbouring data segments. Go's linker cuts its data at each
// run of zeros, into tens of thousands of segments, for which wazero keeps three
// times their size. A section of any other form is returned as it is.
//
// The memory must be the module's own, so that it starts as zeros, and no
// instruction may name a segment.
func joinData(section []byte) []byte {
	segments, ok := readSegments(section)
	if !ok {
		return section
	}
	slices.SortFunc(segments, func(a, b segment) int { return cmp.Or(cmp.Compare(a.start, b.start), len(a.data)-len(b.data)) })
	var joined []segment
	for _, s := range segments {
		if len(joined) == 0 || s.start > joined[len(joined)-1].end()+maxGap {
			joined = append(joined, segment{start: s.start})
		}
		last := &joined[len(joined)-1]
		if s.start < last.end() {
			return section // their order matters
		}
		last.data = append(append(last.data, make([]byte, s.start-last.end())...), s.data...)
	}
	out := binary.AppendUvarint(make([]byte, 0, len(section)), uint64(len(joined)))
	for _, s := range joined {
		out = appendInt(append(out, 0, opI32Const), int64(s.start))
		out = appendSized(append(out, opEnd), s.data)
	}
	return out
}

// readSegments reports false unless each goes to a fixed place in the first 2 GiB.
func readSegments(section []byte) (segments []segment, ok bool) {
	r := &reader{data: section}
	for n := r.uint(); n > 0; n-- {
		if r.byte() != 0 || r.byte() != opI32Const {
			return nil, false
		}
		start := r.int()
		if start < 0 || start >= 1<<31 || r.byte() != opEnd {
			return nil, false
		}
		segments = append(segments, segment{uint64(start), r.bytes(r.uint())})
	}
	return segments, r.err == nil && !r.more()
}
