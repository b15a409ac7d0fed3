// Package quoting writes text so that bash reads it back, and decodes bash's
// backslash escapes.
package quoting

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	controls       = "\a\b\x1b\f\n\r\t\v"
	controlLetters = "abEfnrtv"
)

func printable(r rune, size int) bool {
	return unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1)
}

// Unprintable reports whether s needs the form $'...'.
func Unprintable(s string) bool {
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if !printable(r, size) {
			return true
		}
		s = s[size:]
	}
	return false
}

// C quotes s as $'...'.
func C(s string) string {
	b := []byte("$'")
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		switch i := strings.IndexByte(controls, s[0]); {
		case i >= 0:
			b = append(b, '\\', controlLetters[i])
		case r == '\'' || r == '\\':
			b = append(b, '\\', s[0])
		case printable(r, size):
			b = append(b, s[:size]...)
		default:
			b, size = fmt.Appendf(b, `\%03o`, s[0]), 1
		}
		s = s[size:]
	}
	return string(append(b, '\''))
}

// Single puts s in single quotes.
func Single(s string) string {
	if s == "'" {
		return `\'`
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Always quotes s as ${s@Q} does.
func Always(s string) string {
	if Unprintable(s) {
		return C(s)
	}
	return Single(s)
}

// Special reports whether s has a character that means something to the shell.
func Special(s string) bool {
	return strings.ContainsAny(s, " \t\n'\"\\|&;()<>!{}*[?]^$`") || strings.HasPrefix(s, "~") || strings.HasPrefix(s, "#") ||
		strings.Contains(s, "=~") || strings.Contains(s, ":~")
}

// Trace quotes s where it must, as "set -x" does.
func Trace(s string) string {
	switch {
	case s == "" || Special(s):
		return Single(s)
	case Unprintable(s):
		return C(s)
	}
	return s
}

// Double quotes s as "declare -p" does.
func Double(s string) string {
	if Unprintable(s) {
		return C(s)
	}
	return `"` + Escape(s, "\"\\$`") + `"`
}

// Backslash quotes s as printf's %q does.
func Backslash(s string) string {
	switch {
	case s == "":
		return "''"
	case Unprintable(s):
		return C(s)
	}
	s = strings.NewReplacer("=~", `=\~`, ":~", `:\~`).Replace(Escape(s, " '\"\\|&;()<>!{}*[?]^$`,"))
	if s[0] == '~' || s[0] == '#' {
		return `\` + s
	}
	return s
}

// Escape puts a backslash before each of the special bytes in s.
func Escape(s, special string) string {
	if !strings.ContainsAny(s, special) {
		return s
	}
	b := make([]byte, 0, len(s)+8)
	for i := range len(s) {
		if strings.IndexByte(special, s[i]) >= 0 {
			b = append(b, '\\')
		}
		b = append(b, s[i])
	}
	return string(b)
}

// Dialect is a set of backslash escapes.
type Dialect int

// The dialects differ in octal numbers, quotes and \c.
const (
	DollarQuote Dialect = iota
	Echo
	Format   // printf's format
	Argument // printf's %b
)

// DecodeC decodes the inside of $'...', which a zero byte ends.
func DecodeC(s string) string {
	b, _ := Decode(nil, s, DollarQuote)
	text, _, _ := strings.Cut(string(b), "\x00")
	return text
}

// Decode appends s with its escapes decoded, and reports whether \c cut it short.
func Decode(b []byte, s string, d Dialect) (decoded []byte, cut bool) {
	for {
		i := strings.IndexByte(s, '\\')
		if i < 0 {
			return append(b, s...), false
		}
		if b, s = append(b, s[:i]...), s[i:]; strings.HasPrefix(s, `\c`) && (d == Echo || d == Argument) {
			return b, true
		}
		b, s = DecodeOne(b, s, d)
	}
}

// DecodeOne appends the escape with which s starts, and returns the rest of s.
func DecodeOne(b []byte, s string, d Dialect) (decoded []byte, rest string) {
	if len(s) < 2 {
		return append(b, s...), ""
	}
	c, rest := s[1], s[2:]
	inQuotes := d == DollarQuote || d == Format
	switch i := strings.IndexByte(controlLetters, c); {
	case i >= 0:
		return append(b, controls[i]), rest
	case c == 'e':
		return append(b, 0x1b), rest
	case c == '\\', inQuotes && (c == '\'' || c == '"' || c == '?'):
		return append(b, c), rest
	case c == '0' && !inQuotes:
		n, size := number(rest, 8, 3)
		return append(b, byte(n)), rest[size:]
	case '0' <= c && c <= '7' && d != Echo:
		n, size := number(s[1:], 8, 3)
		return append(b, byte(n)), s[1+size:]
	case c == 'x':
		if n, size := number(rest, 16, 2); size > 0 {
			return append(b, byte(n)), rest[size:]
		}
	case c == 'u' || c == 'U':
		digits := 4
		if c == 'U' {
			digits = 8
		}
		if n, size := number(rest, 16, digits); size > 0 {
			return appendCodePoint(b, n), rest[size:]
		}
	case c == 'c' && d == DollarQuote && rest != "":
		if rest[0] == '?' {
			return append(b, 0x7f), rest[1:]
		} else if strings.HasPrefix(rest, `\\`) {
			rest = rest[1:]
		}
		return append(b, rest[0]&0x1f), rest[1:]
	}
	return append(b, '\\'), s[1:]
}

// appendCodePoint encodes as UTF-8 did at first, with surrogates and up to 31 bits.
func appendCodePoint(b []byte, n uint32) []byte {
	switch {
	case n < utf8.RuneSelf:
		return append(b, byte(n))
	case n >= 1<<31:
		return b
	}
	more := 1
	for n >= 1<<(5*more+6) {
		more++
	}
	b = append(b, byte(uint32(0xff80)>>more|n>>(6*more)))
	for more--; more >= 0; more-- {
		b = append(b, byte(0x80|n>>(6*more)&0x3f))
	}
	return b
}

func number(s string, base, limit int) (n uint32, size int) {
	for ; size < min(len(s), limit); size++ {
		digit := strings.IndexRune("0123456789abcdef"[:base], unicode.ToLower(rune(s[size])))
		if digit < 0 {
			break
		}
		n = n*uint32(base) + uint32(digit)
	}
	return n, size
}
