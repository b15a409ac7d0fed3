package timeline

import (
	"bytes"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/termtext"
)

// markerReach bounds the search for a marker, which must be quick however long the log is.
const markerReach = 256 << 10

// Tail is the end of a stream, as plain text.
type Tail struct {
	Text string `json:"text"`
	// Omitted counts the bytes before it.
	Omitted int64 `json:"omitted"`
}

// NewTail makes a tail of the last bytes of a stream. If the stream is open, it leaves out an unfinished character.
func NewTail(data []byte, omitted int64, open bool) Tail {
	if omitted > 0 {
		// The cut goes at a line if one starts soon, and else at a character.
		skip := bytes.IndexByte(data[:len(data)/4], '\n') + 1
		for skip < min(len(data), utf8.UTFMax-1) && !utf8.RuneStart(data[skip]) {
			skip++
		}
		data, omitted = data[skip:], omitted+int64(skip)
	}
	if open {
		data = data[:len(data)-termtext.Partial(data)]
	}
	if len(data) == 0 {
		return Tail{Omitted: omitted}
	}
	return Tail{Text: string(termtext.ToPlain(data)), Omitted: omitted}
}

// Span is the part of a log that is some work's output, as [abi.ActivityOutput] describes it. The zero value is empty.
type Span struct {
	Log          *bytelog.Log
	From         int64
	After, Until string
}

// Start returns the offset at which the output starts. While the marker After has not come, that is the log's end.
func (s Span) Start() int64 {
	first, end, _ := s.Log.Span()
	if s.After == "" {
		return s.From
	}
	reach := min(end, s.From+markerReach)
	if index, at := s.Log.Find(s.From, reach, [][]byte{[]byte(s.After)}, false); index >= 0 {
		return at + int64(len(s.After))
	} else if first > s.From { // the log has dropped the marker
		return s.From
	}
	return reach
}

// endBefore returns the offset of the marker Until, or else end. In a long span it looks only near the two ends.
func (s Span) endBefore(start, end int64) int64 {
	for _, from := range []int64{start, max(start, end-markerReach)} {
		if index, at := s.Log.Find(from, min(end, from+markerReach), [][]byte{[]byte(s.Until)}, false); index >= 0 {
			return at
		}
	}
	return end
}

// last returns up to limit bytes from the end of the span, and the count of those before them.
func (s Span) last(limit int) (data []byte, omitted int64) {
	if s.Log == nil {
		return nil, 0
	}
	_, end, _ := s.Log.Span()
	start := s.Start()
	if s.Until != "" {
		end = s.endBefore(start, end)
	}
	if start >= end {
		return nil, 0
	}
	data, from := s.Log.Read(max(start, end-int64(limit)), end)
	return data, min(from, end) - start
}

// Buffer keeps the end of what is written to it. It is for output that no log keeps. The zero value is empty.
type Buffer struct {
	mu      sync.Mutex
	data    []byte
	omitted int64
}

// Append adds output, of which it keeps the last [MaxTail] bytes. It masks before it cuts, so no part of a secret is left.
func (b *Buffer) Append(data []byte, masks *mask.Set) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if masks == nil && len(data) > MaxTail {
		b.omitted += int64(len(b.data) + len(data) - MaxTail)
		b.data, data = b.data[:0], data[len(data)-MaxTail:]
	}
	b.data = masks.Bytes(append(b.data, data...))
	switch extra := len(b.data) - MaxTail; {
	case cap(b.data) > 4*MaxTail:
		b.data, b.omitted = slices.Clone(b.data[max(extra, 0):]), b.omitted+int64(max(extra, 0))
	case extra > MaxTail: // and no sooner, or each write would move all the bytes
		b.data, b.omitted = append(b.data[:0], b.data[extra:]...), b.omitted+int64(extra)
	}
}

// Last returns a copy of up to limit bytes from the end, and the count of those before them.
func (b *Buffer) Last(limit int) (data []byte, omitted int64) {
	if b == nil {
		return nil, 0
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	skip := max(0, len(b.data)-limit)
	return slices.Clone(b.data[skip:]), b.omitted + int64(skip)
}

// Source is where one stream of some work's output is: in a log, and then in a buffer. Either may be absent.
type Source struct {
	Span
	Buffer *Buffer
}

func (s Source) tail(limit int, open bool, masks *mask.Set) Tail {
	written, skipped := s.Buffer.Last(limit)
	data, omitted := s.last(limit - len(written))
	tail := NewTail(append(data, written...), omitted+skipped, open)
	tail.Text = masks.String(tail.Text) // escape codes may have divided a secret
	return tail
}
