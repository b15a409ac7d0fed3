package textcmd

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"strconv"
	"strings"
)

// The functions here encode a field so that the order of the bytes is the order of the values.

func invert(p []byte) {
	for i := range p {
		p[i] = ^p[i]
	}
}

// appendText ends a text with 0, so 0 and 1 within it take two bytes.
func appendText(to, text []byte) []byte {
	for _, b := range text {
		if b <= 1 {
			to, b = append(to, 1), b+1
		}
		to = append(to, b)
	}
	return append(to, 0)
}

func splitDigits(text []byte) (digits, rest []byte) {
	n := 0
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return text[:n], text[n:]
}

// zero is the first byte of the number 0. A positive number has a larger one.
const zero = 0x80

func appendLength(to []byte, n int) []byte {
	if n < 0xff-zero-1 {
		return append(to, byte(zero+1+n))
	}
	return binary.BigEndian.AppendUint32(append(to, 0xff), uint32(n))
}

// appendDecimal encodes the number at the start of text exactly, however long it is.
func appendDecimal(to, text []byte) (encoded, rest []byte) {
	text, negative := bytes.CutPrefix(text[skipBlanks(text, 0):], []byte("-"))
	whole, rest := splitDigits(text)
	var fraction []byte
	if len(rest) > 0 && rest[0] == '.' {
		fraction, rest = splitDigits(rest[1:])
	}
	whole, fraction = bytes.TrimLeft(whole, "0"), bytes.TrimRight(fraction, "0")
	if len(whole)+len(fraction) == 0 {
		return append(to, zero), rest
	}
	start, pending := len(to), byte(0)
	to = appendLength(to, len(whole))
	// Two digits go in a byte, each plus 1, and a 0 ends them.
	for _, digits := range [...][]byte{whole, fraction} {
		for _, digit := range digits {
			if pending == 0 {
				pending = (digit - '0' + 1) << 4
			} else {
				to, pending = append(to, pending|(digit-'0'+1)), 0
			}
		}
	}
	if to = append(to, pending); negative {
		invert(to[start:])
	}
	return to, rest
}

// appendHuman orders by the unit first, so 2K is above 9999.
func appendHuman(to, text []byte) []byte {
	start := len(to)
	to, rest := appendDecimal(append(to, zero), text)
	if len(rest) > 0 {
		unit := byte(max(strings.IndexByte("KMGTPEZY", rest[0]), strings.IndexByte("k", rest[0])) + 1)
		if sign := to[start+1]; sign > zero {
			to[start] += unit
		} else if sign < zero {
			to[start] -= unit
		}
	}
	return to
}

// floatPrefix returns the part of text that strtod would read, as ParseFloat wants it.
func floatPrefix(text []byte) string {
	s := strings.ToLower(string(bytes.TrimLeft(text, " \t\n\v\f\r")))
	signed := func(s string) string {
		if s != "" && (s[0] == '+' || s[0] == '-') {
			return s[1:]
		}
		return s
	}
	rest, digits, mark, implied := signed(s), "0123456789", "e", ""
	switch {
	case strings.HasPrefix(rest, "nan"):
		return "nan"
	case strings.HasPrefix(rest, "inf"):
		return s[:len(s)-len(rest)+3]
	case len(rest) > 2 && rest[:2] == "0x" && strings.IndexByte("0123456789abcdef", rest[2]) >= 0:
		rest, digits, mark, implied = rest[2:], "0123456789abcdef", "p", "p0"
	}
	rest = strings.TrimLeft(strings.TrimPrefix(strings.TrimLeft(rest, digits), "."), digits)
	if exponent, marked := strings.CutPrefix(rest, mark); marked {
		if n, after := leadingNumber(signed(exponent)); n >= 0 {
			rest, implied = after, ""
		}
	}
	return s[:len(s)-len(rest)] + implied
}

// appendFloat puts what is no number first, and then NaN.
func appendFloat(to, text []byte) []byte {
	f, err := strconv.ParseFloat(floatPrefix(text), 64)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return append(to, 0)
	case math.IsNaN(f):
		return append(to, 1)
	case f < 0:
		return binary.BigEndian.AppendUint64(append(to, 2), ^math.Float64bits(f))
	}
	return binary.BigEndian.AppendUint64(append(to, 2), math.Float64bits(f)|1<<63)
}

func month(text []byte) byte {
	const names = "JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC"
	text = text[skipBlanks(text, 0):]
	for at := 0; at < len(names) && len(text) >= 3; at += 3 {
		if compareFolded(text[:3], []byte(names[at:at+3])) == 0 {
			return byte(at/3 + 1)
		}
	}
	return 0
}
