package awk

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// conversion is one % of a format. A precision that is not given is negative.
type conversion struct {
	flags            string
	width, precision int
	verb             byte
}

func (c conversion) has(flag byte) bool {
	return c.flags != "" && strings.IndexByte(c.flags, flag) >= 0
}

// format appends what printf prints.
func (m *machine) format(out []byte, format string, args []value) []byte {
	rest := format
	argument := func() (v value) {
		if len(args) == 0 {
			m.fail("not enough arguments for the format %.100q", format)
		}
		v, args = args[0], args[1:]
		return v
	}
	count := func() (n int) {
		const far = 1 << 40
		if strings.HasPrefix(rest, "*") {
			rest = rest[1:]
			return max(min(integer(argument().number()), far), -far)
		}
		for ; rest != "" && isDigit(rest[0]); rest = rest[1:] {
			n = min(n*10+int(rest[0]-'0'), far)
		}
		return n
	}
	for {
		plain, after, found := strings.Cut(rest, "%")
		if out = m.grow(out, plain); !found {
			return out
		}
		rest = strings.TrimLeft(after, "-+ #0'")
		c := conversion{flags: after[:len(after)-len(rest)], precision: -1}
		if c.width = count(); c.width < 0 {
			c.flags, c.width = c.flags+"-", -c.width
		}
		if strings.HasPrefix(rest, ".") {
			rest = rest[1:]
			c.precision = count()
		}
		if rest = strings.TrimLeft(rest, "hlL"); rest == "" || strings.IndexByte("%cdiouxXeEfFgGs", rest[0]) < 0 {
			if rest != "" && strings.IndexByte("$aA", rest[0]) >= 0 {
				m.fail("the format %.100q is not supported: there is no %%a, and no argument by its number", format)
			}
			out, rest = append(out, '%'), after
			continue
		}
		if c.verb, rest = rest[0], rest[1:]; c.verb == '%' {
			out = append(out, '%')
		} else {
			out = m.convert(out, c, argument())
		}
	}
}

func (m *machine) convert(out []byte, c conversion, v value) []byte {
	var sign, body string
	var buffer [40]byte
	zeros := 0
	switch n, isNumber := v.asNumber(); {
	case c.verb == 's':
		if body = m.text(v); c.precision >= 0 {
			body = body[:m.skip(body, c.precision)]
		}
	case c.verb == 'c' && isNumber && m.wide && n >= 0 && n <= unicode.MaxRune && utf8.ValidRune(rune(n)):
		body = string(rune(n))
	case c.verb == 'c' && isNumber:
		body = string([]byte{byte(integer(n))})
	case c.verb == 'c':
		body = v.s[:m.skip(v.s, 1)]
	default:
		m.Allocate(max(c.precision, 0))
		if n = v.number(); c.verb == 'u' && n <= -1 && m.dialect == gawk {
			body = strconv.FormatUint(uint64(integer(n)), 10)
		} else {
			sign, body = c.digits(buffer[:0], n)
		}
		if whole := strings.IndexByte("diouxX", c.verb) >= 0; whole && c.precision >= 0 {
			zeros = c.precision - len(body)
		} else if c.has('0') && !c.has('-') && body != "inf" && body != "nan" {
			zeros = c.width - len(sign) - len(body)
		}
	}
	spaces := 0
	if c.width > 0 {
		spaces = c.width - len(sign) - max(zeros, 0) - m.characters(body)
	}
	if !c.has('-') {
		out, spaces = m.pad(out, ' ', spaces), 0
	}
	return m.pad(m.grow(m.pad(append(out, sign...), '0', zeros), body), ' ', spaces)
}

func (m *machine) pad(out []byte, b byte, n int) []byte {
	if len(out)+n > cap(out) {
		out = m.enlarge(out, n)
	}
	for range n {
		out = append(out, b)
	}
	return out
}

// digits converts a number, without its padding.
func (c conversion) digits(buffer []byte, n float64) (sign, body string) {
	if c.verb == 'd' || c.verb == 'i' || c.verb == 'u' {
		n, c.verb = math.Trunc(n)+0, 'd'
	}
	switch {
	case n < 0 || n == 0 && math.Signbit(n) && c.verb != 'd':
		sign = "-"
	case c.has('+'):
		sign = "+"
	case c.has(' '):
		sign = " "
	}
	precision, size := c.precision, math.Abs(n)
	if precision < 0 {
		precision = 6
	}
	switch {
	case math.IsInf(n, 0):
		return sign, "inf"
	case math.IsNaN(n):
		return "-", "nan"
	case c.verb == 'd' && size == 0 && precision == 0:
	case c.verb == 'd' && isWhole(size):
		buffer = strconv.AppendInt(buffer, int64(size), 10)
	case c.verb == 'd':
		buffer = strconv.AppendFloat(buffer, size, 'f', 0, 64)
	case c.verb == 'o' || c.verb|0x20 == 'x':
		if sign = ""; c.has('#') && n != 0 {
			sign = strings.TrimSuffix("0"+string(c.verb), "o")
		}
		buffer = fmt.Appendf(buffer, "%"+string(c.verb), uint64(integer(n)))
	case c.has('#'):
		buffer = fmt.Appendf(buffer, "%#.*"+string(c.verb), precision, size)
	case c.verb == 'F':
		buffer = strconv.AppendFloat(buffer, size, 'f', precision, 64)
	default:
		buffer = strconv.AppendFloat(buffer, size, c.verb, precision, 64)
	}
	return sign, regex.View(buffer)
}
