package jq

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// style is how JSON is laid out.
type style struct {
	indent                 string
	sorted, ascii, colored bool
}

// encoder builds JSON in out. With a writer it empties out as it goes, and with a limit it stops past it.
type encoder struct {
	*machine
	style
	out     []byte
	to      io.Writer
	limit   int
	counted int
}

func (m *machine) toJSON(v any) string {
	e := encoder{machine: m}
	e.value(v, 0)
	return ownText(e.out)
}

// ownText returns as a string bytes that nothing will change again, and spares long ones a copy.
func ownText(b []byte) string {
	const long = 64 << 10
	if len(b) < long {
		return string(b)
	}
	return regex.View(b)
}

func (m *machine) toText(v any) string {
	if s, ok := v.(string); ok {
		return s
	}
	return m.toJSON(v)
}

func (e *encoder) flush() error {
	if len(e.out) == 0 {
		return nil
	}
	_, err := e.to.Write(e.out)
	e.out = e.out[:0]
	return err
}

// spill keeps out within bounds, and reports whether to go on.
func (e *encoder) spill() bool {
	if e.to != nil && len(e.out) > 32<<10 {
		e.Must(e.flush())
	} else if len(e.out) > e.counted {
		e.allocate(len(e.out) - e.counted)
		e.out, e.counted = grow(e.machine, e.out, min(len(e.out)/8, 4<<10)), len(e.out)
	}
	return e.limit == 0 || len(e.out) <= e.limit
}

// raw adds text as it is, without a copy of a long one.
func (e *encoder) raw(s string) {
	const piece = 32 << 10
	for ; len(s) > piece; s = s[piece:] {
		e.out = append(e.out, s[:piece]...)
		e.spill()
	}
	e.out = append(e.out, s...)
}

func (e *encoder) paint(v any) {
	if e.colored {
		e.out = append(e.out, "\x1b["+[...]string{"1;30", "0;39", "0;39", "0;39", "0;32", "1;39", "1;39"}[rank(v)]+"m"...)
	}
}

func (e *encoder) plain() {
	if e.colored {
		e.out = append(e.out, "\x1b[0m"...)
	}
}

func (e *encoder) newline(depth int) {
	if e.indent != "" {
		e.out = append(e.out, '\n')
		for range depth {
			e.out = append(e.out, e.indent...)
		}
	}
}

func (e *encoder) value(v any, depth int) {
	e.paint(v)
	switch v := v.(type) {
	case nil:
		e.out = append(e.out, "null"...)
	case bool:
		e.out = strconv.AppendBool(e.out, v)
	case float64:
		e.out = appendNumber(e.out, v)
	case longInteger:
		e.out = append(e.out, v...)
	case string:
		e.quote(v)
	case []any:
		e.container(v, "[]", len(v), depth, func(i int) any { return v[i] })
	case *object:
		var keys []string
		if e.sorted {
			keys = v.sortedKeys()
		}
		e.container(v, "{}", v.size, depth, func(i int) any {
			if v.own(); e.sorted {
				i = v.find(keys[i])
			}
			e.key(v, v.members[i].key)
			return v.members[i].value
		})
	}
	e.plain()
	e.spill()
}

func (e *encoder) container(v any, brackets string, size, depth int, item func(i int) any) {
	e.descend(depth)
	e.out = append(e.out, brackets[0])
	for i := 0; i < size && e.spill(); i++ {
		if i > 0 {
			e.out = append(e.out, ',')
		}
		e.newline(depth + 1)
		e.value(item(i), depth+1)
		e.paint(v)
	}
	if size > 0 {
		e.newline(depth)
		e.paint(v)
	}
	e.out = append(e.out, brackets[1])
}

func (e *encoder) key(o *object, key string) {
	if e.plain(); e.colored {
		e.out = append(e.out, "\x1b[34;1m"...)
	}
	e.quote(key)
	e.plain()
	e.paint(o)
	if e.out = append(e.out, ':'); e.indent != "" {
		e.out = append(e.out, ' ')
	}
	e.plain()
}

func (e *encoder) quote(s string) {
	e.out = append(grow(e.machine, e.out, len(s)+len(`"",`)), '"')
	start := 0
	for i := 0; i < len(s); i++ {
		b := s[i]
		if b >= ' ' && b != '"' && b != '\\' && b != 0x7f && (b < utf8.RuneSelf || !e.ascii) {
			continue
		}
		e.out = append(e.out, s[start:i]...)
		r, width := utf8.DecodeRuneInString(s[i:])
		if short := strings.IndexByte("\"\\\b\f\n\r\t", b); short >= 0 {
			e.out = append(e.out, '\\', `"\bfnrt`[short])
		} else {
			for _, unit := range utf16.AppendRune(nil, r) {
				e.out = fmt.Appendf(e.out, `\u%04x`, unit)
			}
		}
		if start, i = i+width, i+width-1; !e.spill() {
			return
		}
	}
	e.out = append(append(e.out, s[start:]...), '"')
}

// appendNumber prints the shortest digits, with an exponent where jq has one.
func appendNumber(out []byte, n float64) []byte {
	size := math.Abs(n)
	switch {
	case math.IsNaN(n):
		return append(out, "null"...)
	case size < 1e15 && n == math.Trunc(n) && n != 0:
		return strconv.AppendInt(out, int64(n), 10)
	case size < 1e15 && (size >= 1e-4 || n == 0):
		return strconv.AppendFloat(out, n, 'f', -1, 64)
	}
	scientific := strconv.AppendFloat(nil, math.Copysign(min(size, math.MaxFloat64), n), 'e', -1, 64)
	mantissa, exponent, _ := bytes.Cut(bytes.TrimPrefix(scientific, []byte("-")), []byte("e"))
	if power, _ := strconv.Atoi(string(exponent)); power > 0 && power < max(len(mantissa)-1, 1)+15 {
		return strconv.AppendFloat(out, n, 'f', -1, 64)
	}
	return append(out, scientific...)
}
