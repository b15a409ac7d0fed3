package awk

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"unicode"
)

type kind uint8

const (
	unset kind = iota
	numeric
	textual
	// input is text from outside, which compares as a number if it looks like one.
	input
)

type value struct {
	s    string
	n    float64
	kind kind
	// part says that s shares the bytes of a longer string.
	part bool
}

func number(n float64) value     { return value{n: n, kind: numeric} }
func text(s string) value        { return value{s: s, kind: textual} }
func fromInput(s string) value   { return value{s: s, kind: input} }
func partOfInput(s string) value { return value{s: s, kind: input, part: true} }

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func isDigit(b byte) bool { return b-'0' < 10 }
func isBlank(b byte) bool { return b <= ' ' && (b == ' ' || b == '\t' || b == '\n') }

// numberLength measures the decimal number with which s starts.
func numberLength(s string) int {
	i := 0
	sign := func() {
		if i < len(s) && (s[i] == '+' || s[i] == '-') {
			i++
		}
	}
	run := func() bool {
		start := i
		for i < len(s) && isDigit(s[i]) {
			i++
		}
		return i > start
	}
	sign()
	found := run()
	if i < len(s) && s[i] == '.' {
		i++
		found = run() || found
	}
	if !found {
		return 0
	}
	end := i
	if i < len(s) && s[i]|0x20 == 'e' {
		i++
		if sign(); run() {
			end = i
		}
	}
	return end
}

// parseNumber returns the number with which s starts, and whether that is all of it.
func parseNumber(s string) (n float64, whole bool) {
	small, i := 0, 0
	for ; i < len(s) && isDigit(s[i]); i++ {
		small = small*10 + int(s[i]-'0')
	}
	if i == len(s) && i < 16 {
		return float64(small), i > 0
	}
	if i < len(s) && s[i] == '.' && len(s) > 1 && len(s) <= 16 {
		// Both integers are exact, so their quotient is rounded as the decimal would be.
		scale := 1
		for i++; i < len(s) && isDigit(s[i]); i++ {
			small, scale = small*10+int(s[i]-'0'), scale*10
		}
		if i == len(s) {
			return float64(small) / float64(scale), true
		}
	}
	for len(s) > 0 && isBlank(s[0]) {
		s = s[1:]
	}
	end := numberLength(s)
	if end == 0 {
		return 0, false
	}
	n, _ = strconv.ParseFloat(s[:end], 64) // an overflow gives infinity
	return n, end == len(s) || strings.TrimLeft(s[end:], " \t\n") == ""
}

func (v value) number() float64 {
	if v.kind <= numeric {
		return v.n
	}
	n, _ := parseNumber(v.s)
	return n
}

// asNumber returns the value as a number, if it compares as one.
func (v value) asNumber() (float64, bool) {
	if v.kind == input {
		return parseNumber(v.s)
	}
	return v.n, v.kind != textual
}

func (v value) isTrue() bool {
	if n, ok := v.asNumber(); ok {
		return n != 0
	}
	return v.s != ""
}

// integer truncates, and keeps far from overflow.
func integer(n float64) int {
	const far = 1 << 60
	if n > -far && n < far {
		return int(n)
	} else if n > 0 {
		return far
	}
	return -far
}

func isWhole(n float64) bool { return n == math.Trunc(n) && math.Abs(n) < 1<<63 }

func (m *machine) text(v value) string {
	if v.kind != numeric {
		return v.s
	}
	return m.formatNumber(v.n, m.convfmt)
}

func (m *machine) formatNumber(n float64, format *cell) string {
	switch {
	case isWhole(n):
		return strconv.FormatInt(int64(n), 10)
	case m.dialect == gawk && n == math.Trunc(n): // also the infinities, which it gives a sign
		return strings.ToLower(strconv.FormatFloat(n, 'f', 0, 64))
	case format.kind == numeric || strings.Contains(format.s, "s"): // which would lead back here
		return string(m.format(nil, "%.6g", []value{number(n)}))
	}
	return string(m.format(nil, format.s, []value{number(n)}))
}

func (m *machine) compare(a, b value) int {
	if x, ok := a.asNumber(); ok && b.kind != textual {
		if y, ok := b.asNumber(); ok {
			return cmp.Compare(x, y)
		}
	}
	return strings.Compare(m.foldCase(m.text(a)), m.foldCase(m.text(b)))
}

func (m *machine) foldCase(s string) string {
	if m.ignoreCase.kind != unset && m.ignoreCase.isTrue() {
		return m.mapCase(s, unicode.ToLower)
	}
	return s
}
