package command

import (
	"bytes"
	"errors"
	"io"
)

// Lines reads records of any length, within the memory limit.
type Lines struct {
	// Separator ends a record.
	Separator byte

	call       *Call
	from       io.Reader
	buf        []byte
	start, end int
	err        error
}

// Lines returns a reader of the lines of r. The caller should call [Lines.Close].
func (c *Call) Lines(r io.Reader) *Lines { return &Lines{Separator: '\n', call: c, from: r} }

// Next returns a record without its separator, and whether it had one. The
// bytes last until the next call. At the end the error is [io.EOF].
func (l *Lines) Next() (record []byte, terminated bool, err error) {
	for searched := 0; ; {
		if i := bytes.IndexByte(l.buf[l.start+searched:l.end], l.Separator); i >= 0 {
			record = l.buf[l.start : l.start+searched+i]
			l.start += searched + i + 1
			return record, true, nil
		}
		if searched = l.end - l.start; l.err == nil {
			l.err = l.fill()
			continue
		}
		if searched == 0 || !errors.Is(l.err, io.EOF) {
			return nil, false, l.err
		}
		record, l.start = l.buf[l.start:l.end], l.end
		return record, false, nil
	}
}

// Ready reports whether [Lines.Next] would return without reading. A filter
// flushes its output when it is not, so that it streams.
func (l *Lines) Ready() bool {
	return l.err != nil || bytes.IndexByte(l.buf[l.start:l.end], l.Separator) >= 0
}

func (l *Lines) fill() error {
	const first, comfortable = 4 << 10, 64 << 10
	if err := l.call.Err(); err != nil {
		return err
	}
	held, into := l.buf[l.start:l.end], l.buf
	if l.end == len(l.buf) && (len(l.buf) < comfortable || len(held) > len(l.buf)/2) {
		more := max(len(l.buf), first)
		if err := l.call.Reserve(int64(more)); err != nil {
			return err
		}
		into = make([]byte, len(l.buf)+more)
	}
	if l.start > 0 || len(into) != len(l.buf) {
		l.buf, l.start, l.end = into, 0, copy(into, held)
	}
	n, err := l.from.Read(l.buf[l.end:])
	l.end += n
	return err
}

// Close gives back the memory and, where the input can seek, what was read ahead.
func (l *Lines) Close() {
	if seeker, ok := l.from.(io.Seeker); ok && l.end > l.start {
		_, _ = seeker.Seek(int64(l.start-l.end), io.SeekCurrent) // a pipe cannot, as in a real shell
	}
	l.call.Release(int64(len(l.buf)))
	l.buf, l.start, l.end, l.err = nil, 0, 0, io.EOF
}
