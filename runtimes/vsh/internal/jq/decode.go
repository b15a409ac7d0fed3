package jq

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// decoder reads JSON values or lines from a stream, waiting for no more than each needs.
type decoder struct {
	*machine
	from  io.Reader // nil once it has ended
	buf   []byte
	at    int
	lines int // before buf
	// The members and elements of the containers that are open.
	members  []member
	elements []any
	names    map[string]string
	// unterminated says that the last line had no newline.
	unterminated bool
}

func (m *machine) fromJSON(s string) (any, error) {
	d := decoder{machine: m, buf: []byte(s)}
	v, err := d.value(0)
	if _, more := d.skipSpace(); err == nil && more {
		err = d.fail("Unexpected extra JSON values")
	}
	return v, err
}

func (d *decoder) line() int { return d.lines + bytes.Count(d.buf[:d.at], []byte("\n")) }

func (d *decoder) fail(reason string) error {
	return throw("%s at line %d, column %d", reason, d.line()+1, d.at-bytes.LastIndexByte(d.buf[:d.at], '\n')-1)
}

// has reports whether there are more than n bytes ahead.
func (d *decoder) has(n int) bool { return d.at+n < len(d.buf) || d.refill(n) }

func (d *decoder) refill(n int) bool {
	for d.at+n >= len(d.buf) && d.from != nil {
		const comfortable = 64 << 10
		held := d.buf[d.at:]
		if d.lines = d.line(); len(d.buf) == cap(d.buf) && (cap(d.buf) < comfortable || len(held) > cap(d.buf)/2) {
			d.allocate(2 * cap(d.buf))
			d.buf = append(make([]byte, 0, max(2*cap(d.buf), 4<<10)), held...)
		} else if d.at > 0 {
			d.buf = append(d.buf[:0], held...)
		}
		d.Check()
		read, err := d.from.Read(d.buf[len(d.buf):cap(d.buf)])
		if d.buf, d.at = d.buf[:len(d.buf)+read], 0; errors.Is(err, io.EOF) {
			d.from = nil
		} else {
			d.Must(err)
		}
	}
	return d.at+n < len(d.buf)
}

func (d *decoder) skipSpace() (next byte, more bool) {
	for ; d.has(0); d.at++ {
		if b := d.buf[d.at]; b > ' ' || b != ' ' && b != '\n' && b != '\t' && b != '\r' && b != recordSeparator {
			return b, true
		}
	}
	return 0, false
}

func (d *decoder) take(b byte) bool {
	next, _ := d.skipSpace()
	if next == b {
		d.at++
	}
	return next == b
}

// text returns the next line or, with all, the rest.
func (d *decoder) text(all bool) string {
	n := 0
	for d.has(n) && (all || d.buf[d.at+n] != '\n') {
		n++
	}
	d.allocate(n)
	s := validText(d.buf[d.at : d.at+n])
	d.at, d.unterminated = min(d.at+n+1, len(d.buf)), d.at+n == len(d.buf)
	return s
}

func (d *decoder) value(depth int) (any, error) {
	b, more := d.skipSpace()
	switch d.allocate(elementBytes); {
	case !more:
		return nil, d.fail("Unfinished JSON term at EOF")
	case depth > maxValueDepth:
		return nil, d.fail("Exceeds depth limit for parsing")
	case b == '"':
		s, err := d.quoted()
		return validText(s), err
	case d.take('['):
		return d.array(depth)
	case d.take('{'):
		return d.object(depth)
	}
	n := 0
	for d.has(n) && isWordByte(d.buf[d.at+n]) {
		n++
	}
	word := regex.View(d.buf[d.at : d.at+n])
	switch d.at += n; word {
	case "null":
		return nil, nil
	case "true", "false":
		return word == "true", nil
	}
	if n >= 16 {
		word = strings.Clone(word) // a long integer keeps it
	}
	if number, ok := parseNumber(word); ok {
		return number, nil
	}
	return nil, d.fail("Invalid literal")
}

func isWordByte(b byte) bool {
	return b-'0' < 10 || b|0x20-'a' < 26 || b == '.' || b == '-' || b == '+'
}

func (d *decoder) array(depth int) (any, error) {
	base := len(d.elements)
	for !d.take(']') {
		if len(d.elements) > base && !d.take(',') {
			return nil, d.fail("Expected separator between values")
		}
		v, err := d.value(depth + 1)
		if err != nil {
			return nil, err
		}
		d.elements = append(d.elements, v)
	}
	list := append([]any{}, d.elements[base:]...)
	d.elements = slices.Delete(d.elements, base, len(d.elements))
	return list, nil
}

func (d *decoder) object(depth int) (any, error) {
	base := len(d.members)
	for !d.take('}') {
		if len(d.members) > base && !d.take(',') {
			return nil, d.fail("Expected separator between values")
		} else if b, _ := d.skipSpace(); b != '"' {
			return nil, d.fail("Object keys must be strings")
		}
		raw, err := d.quoted()
		key := d.intern(raw)
		if err != nil {
			return nil, err
		} else if !d.take(':') {
			return nil, d.fail("Objects must consist of key:value pairs")
		}
		v, err := d.value(depth + 1)
		if err != nil {
			return nil, err
		}
		d.members = append(d.members, member{key, v})
	}
	d.allocate(objectBytes + slotBytes*(len(d.members)-base))
	o := &object{members: make([]member, 0, len(d.members)-base)}
	for _, m := range d.members[base:] {
		o.put(m.key, m.value)
	}
	d.members = slices.Delete(d.members, base, len(d.members))
	return o, nil
}

// intern has the objects of a stream share their keys.
func (d *decoder) intern(raw []byte) string {
	const most, longest = 1000, 64
	key, known := d.names[string(raw)]
	if known {
		return key
	}
	if key = validText(raw); d.names == nil {
		d.names = map[string]string{}
	}
	if len(d.names) < most && len(key) <= longest {
		d.names[key] = key
	}
	return key
}

// quoted reads a string. The bytes last until the next read.
func (d *decoder) quoted() ([]byte, error) {
	n, escaped := 1, false
	for _, b := range d.buf[d.at+1:] { // most strings are plain, and all in the buffer
		if b == '"' || b == '\\' || b < ' ' {
			break
		}
		n++
	}
	for ; d.has(n) && d.buf[d.at+n] != '"'; n++ {
		if d.buf[d.at+n] == '\\' {
			n, escaped = n+1, true
		} else if d.buf[d.at+n] < ' ' {
			d.at += n
			return nil, d.fail("Invalid string: control characters from U+0000 through U+001F must be escaped")
		}
	}
	if !d.has(n) {
		return nil, d.fail("Unfinished string at EOF")
	}
	d.allocate(n)
	rest := d.buf[d.at+1 : d.at+n]
	if d.at += n + 1; !escaped {
		return rest, nil
	}
	out := make([]byte, 0, len(rest))
	for {
		plain, after, found := bytes.Cut(rest, []byte(`\`))
		if out = append(out, plain...); !found {
			return out, nil
		} else if short := strings.IndexByte(`"\/bfnrt`, after[0]); short >= 0 {
			out, rest = append(out, "\"\\/\b\f\n\r\t"[short]), after[1:]
			continue
		}
		r, ok := codeUnit(rest[len(plain):])
		if !ok {
			return nil, d.fail("Invalid escape")
		}
		rest = after[5:]
		if low, ok := codeUnit(rest); ok && utf16.DecodeRune(r, low) != utf8.RuneError {
			r, rest = utf16.DecodeRune(r, low), rest[6:]
		}
		out = utf8.AppendRune(out, r)
	}
}

func codeUnit(b []byte) (rune, bool) {
	if len(b) < 6 || b[0] != '\\' || b[1] != 'u' {
		return 0, false
	}
	n, err := strconv.ParseUint(string(b[2:6]), 16, 16)
	return rune(n), err == nil
}
