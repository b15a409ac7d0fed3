package splice

import (
	"io"
	"unicode/utf8"

	"github.com/sandhost/sandhost/host/internal/termtext"
)

const replacement = "\uFFFD"

// stickyWriter remembers its first error, and fails every write after it.
type stickyWriter struct {
	to  io.Writer
	err error
}

func (s *stickyWriter) put(p []byte) {
	if s.err == nil && len(p) > 0 {
		_, s.err = s.to.Write(p)
	}
}

func (s *stickyWriter) Write(p []byte) (int, error) {
	s.put(p)
	return len(p), s.err
}

// validUTF8 passes on whole characters, and U+FFFD for each byte that is in none.
type validUTF8 struct {
	to      io.Writer
	partial []byte
}

func (v *validUTF8) Write(p []byte) (int, error) {
	data := p
	if len(v.partial) > 0 {
		data = append(v.partial, p...) //nolint:gocritic // partial is replaced below
	}
	whole := len(data) - termtext.Partial(data)
	v.partial = append([]byte(nil), data[whole:]...)
	return len(p), v.pass(data[:whole])
}

func (v *validUTF8) pass(data []byte) error {
	if !utf8.Valid(data) {
		data = []byte(string([]rune(string(data))))
	}
	_, err := v.to.Write(data)
	return err
}

func (v *validUTF8) flush() { _ = v.pass(v.partial) }

// jsonEscaper writes valid UTF-8 as the inside of a JSON string.
type jsonEscaper struct {
	to  io.Writer
	buf []byte
}

func (e *jsonEscaper) Write(p []byte) (int, error) {
	e.buf = appendEscaped(e.buf[:0], p)
	_, err := e.to.Write(e.buf)
	return len(p), err
}

func appendEscaped(buf, p []byte) []byte {
	const hex = "0123456789abcdef"
	clean := 0
	for i, b := range p {
		if b >= 0x20 && b != '"' && b != '\\' {
			continue
		}
		buf, clean = append(buf, p[clean:i]...), i+1
		switch b {
		case '"', '\\':
			buf = append(buf, '\\', b)
		case '\n':
			buf = append(buf, '\\', 'n')
		case '\r':
			buf = append(buf, '\\', 'r')
		case '\t':
			buf = append(buf, '\\', 't')
		default:
			buf = append(buf, '\\', 'u', '0', '0', hex[b>>4], hex[b&15])
		}
	}
	return append(buf, p[clean:]...)
}
