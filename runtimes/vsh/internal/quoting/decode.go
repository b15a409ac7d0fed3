package quoting

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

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
