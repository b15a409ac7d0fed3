package splice

import (
	"io"
	"sync"
	"unicode/utf8"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/termtext"
)

// Piece bounds the log bytes in one message of a [Follower].
const Piece = 64 << 10

// pieceBuffers is borrowed for one message, so that an idle follower costs none.
type pieceBuffers struct {
	read    [Piece]byte
	message []byte
}

var pieces = sync.Pool{New: func() any { return new(pieceBuffers) }}

// Follower cuts a growing log into messages, each a value between a prefix and a suffix.
type Follower struct {
	Log            *bytelog.Log
	As             abi.Encoding
	Prefix, Suffix []byte
	// From is where the next message starts.
	From int64
}

// Next passes the next message to send, if the log has a whole unit for one, and
// returns how many of the log's bytes that took.
func (f *Follower) Next(send func(render func(io.Writer) error) error) (int64, error) {
	b := pieces.Get().(*pieceBuffers)
	defer pieces.Put(b)
	_, end, closed := f.Log.Span()
	n, at := f.Log.ReadAt(b.read[:], f.From)
	data := b.read[:n]
	if !closed || at+int64(n) < end {
		data = data[:n-unfinished(data, f.As)]
	}
	from, to := f.From, at+int64(len(data))
	if to <= from {
		return 0, nil
	}
	f.From = to
	// Valid text with no gap before it is nearly all there is, and needs no second look at the log.
	if text := f.As == "" || f.As == abi.AsText; text && at == from && utf8.Valid(data) {
		b.message = append(append(b.message[:0], f.Prefix...), '"')
		b.message = append(append(appendEscaped(b.message, data), '"'), f.Suffix...)
		return to - from, send(func(w io.Writer) error {
			_, err := w.Write(b.message)
			return err
		})
	}
	parts := []part{{Part: abi.Part{From: from, To: to}, log: f.Log}}
	body := Body{values: []value{{before: f.Prefix, as: f.As, parts: parts}}, rest: f.Suffix}
	return to - from, send(body.Render)
}

// unfinished counts the last bytes of data that are not yet a whole unit of an encoding.
func unfinished(data []byte, as abi.Encoding) int {
	switch tail := data[max(0, len(data)-termtext.Tail):]; as {
	case abi.AsRaw, abi.AsBase64:
		return 0
	case abi.AsPlain:
		return termtext.Unsettled(tail)
	default:
		return termtext.Partial(tail)
	}
}
