package interp

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/quoting"
)

// printer is one run of printf.
type printer struct {
	*Shell
	out    []byte
	args   []string
	status int
	done   bool
}

// conversion is one % of a format. Its precision is negative if none is given.
type conversion struct {
	flags            string
	width, precision int
	verb             byte
}

func (c conversion) has(flag byte) bool { return strings.IndexByte(c.flags, flag) >= 0 }

func (sh *Shell) printf(args []string) int {
	f, args, ok := sh.flags(args, "v:")
	if !ok {
		return 2
	} else if len(args) == 0 {
		return sh.misuse("printf: usage: printf [-v var] format [arguments]")
	}
	if _, _, ok := splitReference(f.value('v')); f.has('v') && !ok {
		return sh.misuse("printf: `%s': not a valid identifier", f.value('v'))
	}
	p := printer{Shell: sh, out: sh.scratch[:0], args: args[1:]}
	for !p.done && sh.writeErr == nil {
		before := len(p.args)
		if p.format(args[0]); len(p.args) == 0 || len(p.args) == before {
			break
		}
		if len(p.out) > chargeStep && !f.has('v') {
			sh.output(p.out)
			p.out = p.out[:0]
		}
		p.done = p.done || !sh.fits(2*int64(len(p.out))) // it is copied as it grows
	}
	if !f.has('v') {
		sh.output(p.out)
	} else if !sh.fits(2 * int64(len(p.out))) {
		return 1
	} else if text, _, _ := strings.Cut(string(p.out), "\x00"); !sh.assignText("printf", f.value('v'), text) {
		return 1
	}
	return p.status
}

func (p *printer) next() (arg string) {
	if len(p.args) > 0 {
		arg, p.args = p.args[0], p.args[1:]
	}
	return arg
}

func (p *printer) format(format string) {
	for !p.done {
		i := strings.IndexAny(format, `%\`)
		if i < 0 {
			p.out = append(p.out, format...)
			return
		}
		switch p.out, format = append(p.out, format[:i]...), format[i:]; {
		case format[0] == '\\':
			p.out, format = quoting.DecodeOne(p.out, format, quoting.Format)
		case strings.HasPrefix(format, "%%"):
			p.out, format = append(p.out, '%'), format[2:]
		default:
			format = p.convert(format[1:])
		}
	}
}

// amount reads a width or a precision.
func (p *printer) amount(format string) (int, string) {
	if rest, ok := strings.CutPrefix(format, "*"); ok {
		return int(max(min(p.signed(), math.MaxInt32), -math.MaxInt32)), rest
	}
	n := 0
	for ; format != "" && '0' <= format[0] && format[0] <= '9'; format = format[1:] {
		n = int(min(int64(n)*10+int64(format[0]-'0'), math.MaxInt32))
	}
	return n, format
}

func (p *printer) convert(format string) string {
	rest := strings.TrimLeft(format, "#'-+ 0")
	c := conversion{flags: format[:len(format)-len(rest)], precision: -1}
	if c.width, rest = p.amount(rest); c.width < 0 {
		c.width, c.flags = -c.width, c.flags+"-"
	}
	if after, ok := strings.CutPrefix(rest, "."); ok {
		c.precision, rest = p.amount(after)
	}
	if rest = strings.TrimLeft(rest, "hjlLtz"); rest == "" {
		p.status, p.done = p.failf(1, "printf: `%%%s': missing format character", format), true
		return ""
	}
	if size := int64(len(p.out)) + int64(max(c.width, c.precision)); size > chargeStep && !p.fits(size) {
		p.done = true
		return ""
	}
	if rest[0]|0x20 == 'q' && !p.fitsQuoted(p.args[:min(1, len(p.args))]...) {
		p.done = true
		return ""
	}
	switch c.verb, rest = rest[0], rest[1:]; c.verb {
	case 's':
		p.text(c, p.next())
	case 'c':
		c.precision = 1
		p.text(c, p.next()+"\x00")
	case 'b':
		text, cut := quoting.Decode(nil, p.next(), quoting.Argument)
		p.text(c, string(text))
		p.done = cut
	case 'q':
		p.text(c, quoting.Backslash(p.next()))
	case 'Q':
		arg := p.next()
		if c.precision >= 0 {
			arg, c.precision = arg[:min(c.precision, len(arg))], -1
		}
		p.text(c, quoting.Backslash(arg))
	case 'n':
		p.assignText("printf", p.next(), strconv.Itoa(len(p.out)))
	case 'd', 'i', 'o', 'u', 'x', 'X':
		p.integer(c)
	case 'e', 'E', 'f', 'F', 'g', 'G', 'a', 'A':
		p.float(c)
	default:
		layout, after, ok := strings.Cut(rest, ")T")
		if c.verb != '(' || !ok {
			p.status, p.done = p.failf(1, "printf: `%c': invalid format character", c.verb), true
			break
		}
		p.text(c, p.strftime(layout, p.moment()))
		return after
	}
	return rest
}

func (p *printer) moment() time.Time {
	when := time.Now()
	if len(p.args) > 0 {
		if n := p.signed(); n == -2 {
			when = p.started
		} else if n != -1 {
			when = time.Unix(n, 0)
		}
	}
	return when
}

func (p *printer) fill(c byte, n int) {
	var ok bool
	if p.out, ok = grow(p.Shell, p.out, n); !ok {
		return
	}
	for range n {
		p.out = append(p.out, c)
	}
}

// pad writes a prefix, zeros and a body within the width.
func (p *printer) pad(c conversion, prefix string, zeros int, body string) {
	room := c.width - len(prefix) - max(zeros, 0) - len(body)
	if !c.has('-') {
		p.fill(' ', room)
	}
	p.out = append(p.out, prefix...)
	p.fill('0', zeros)
	if p.out = append(p.out, body...); c.has('-') {
		p.fill(' ', room)
	}
}

func (p *printer) text(c conversion, s string) {
	if c.precision >= 0 {
		s = s[:min(c.precision, len(s))]
	}
	p.pad(c, "", 0, s)
}

func (c conversion) sign(negative bool) string {
	switch {
	case negative:
		return "-"
	case c.has('+'):
		return "+"
	case c.has(' '):
		return " "
	}
	return ""
}

// character returns the code of an argument such as 'a.
func (p *printer) character(arg string) (code uint64, ok bool) {
	if arg == "" || arg[0] != '\'' && arg[0] != '"' {
		return 0, false
	}
	if r, size := utf8.DecodeRuneInString(arg[1:]); size > 1 && !p.byteLocale() {
		return uint64(r), true
	}
	return uint64((arg + "\x00")[1]), true
}

// magnitude reads an argument as strtoumax does, but leaves the sign apart.
func (p *printer) magnitude() (n uint64, negative, overflow bool) {
	arg := p.next()
	if code, ok := p.character(arg); ok || arg == "" {
		return code, false, false
	}
	text, negative := strings.CutPrefix(strings.TrimLeft(arg, " \t\n\r\v\f"), "-")
	if !negative {
		text = strings.TrimPrefix(text, "+")
	}
	base, digits := 10, "0123456789"
	if len(text) > 2 && text[0] == '0' && text[1]|0x20 == 'x' {
		base, digits, text = 16, "0123456789abcdefABCDEF", text[2:]
	} else if strings.HasPrefix(text, "0") {
		base, digits = 8, digits[:8]
	}
	rest := strings.TrimLeft(text, digits)
	if rest != "" || text == "" {
		p.status = p.failf(1, "printf: %s: invalid number", arg)
	}
	n, err := strconv.ParseUint(text[:len(text)-len(rest)], base, 64)
	return n, negative, errors.Is(err, strconv.ErrRange)
}

func (p *printer) signed() int64 {
	n, negative, _ := p.magnitude()
	if negative {
		return -int64(min(n, 1<<63))
	}
	return int64(min(n, math.MaxInt64))
}

func (p *printer) integer(c conversion) {
	var prefix, digits string
	if c.verb == 'd' || c.verb == 'i' {
		n := p.signed()
		prefix, digits = c.sign(n < 0), strings.TrimPrefix(strconv.FormatInt(n, 10), "-")
	} else {
		n, negative, overflow := p.magnitude()
		if negative && !overflow {
			n = -n
		}
		switch c.verb {
		case 'u':
			digits = strconv.FormatUint(n, 10)
		case 'o':
			if digits = strconv.FormatUint(n, 8); c.has('#') && n != 0 {
				digits = "0" + digits
			}
		default:
			if digits = fmt.Sprintf("%"+string(c.verb), n); c.has('#') && n != 0 {
				prefix = "0" + string(c.verb)
			}
		}
	}
	if c.precision == 0 && digits == "0" && (c.verb != 'o' || !c.has('#')) {
		digits = ""
	}
	zeros := c.precision - len(digits)
	if c.precision < 0 && c.has('0') && !c.has('-') {
		zeros = c.width - len(prefix) - len(digits)
	}
	p.pad(c, prefix, zeros, digits)
}

// real reads an argument as strtold does. The result is nil for what is not a number.
func (p *printer) real() *big.Float {
	const mantissa, longest = 64, 400 // those of x86's long double, and of any sensible number
	arg := p.next()
	if code, ok := p.character(arg); ok || arg == "" {
		return new(big.Float).SetUint64(code)
	}
	whole := strings.TrimLeft(arg, " \t\n")
	for text := whole[:min(len(whole), longest)]; text != ""; text = text[:len(text)-1] {
		number := text
		if strings.ContainsAny(text, "xX") && !strings.ContainsAny(text, "pP") {
			number += "p0"
		}
		x, err := strconv.ParseFloat(number, 64)
		if errors.Is(err, strconv.ErrSyntax) || strings.Contains(text, "_") {
			continue
		}
		if text != whole {
			p.status = p.failf(1, "printf: %s: invalid number", arg)
		}
		if math.IsNaN(x) {
			return nil
		} else if x != 0 && !math.IsInf(x, 0) {
			if exact, _, err := big.ParseFloat(number, 0, mantissa, big.ToNearestEven); err == nil {
				return exact
			}
		}
		return big.NewFloat(x)
	}
	p.status = p.failf(1, "printf: %s: invalid number", arg)
	return new(big.Float)
}

func (p *printer) float(c conversion) {
	x, body := p.real(), "nan"
	prefix := c.sign(x != nil && x.Signbit())
	if x != nil && x.IsInf() {
		body = "inf"
	} else if x != nil {
		body = formatFloat(x.Abs(x), c)
	}
	if c.verb < 'a' {
		body = strings.ToUpper(body)
	}
	zeros := 0
	if c.has('0') && !c.has('-') && x != nil && !x.IsInf() {
		zeros = c.width - len(prefix) - len(body)
	}
	p.pad(c, prefix, zeros, body)
}

func formatFloat(x *big.Float, c conversion) string {
	verb, precision := c.verb|0x20, c.precision
	if verb == 'a' {
		return strings.NewReplacer("p+0", "p+", "p-0", "p-").Replace(x.Text('x', precision))
	} else if precision < 0 {
		precision = 6
	}
	if verb == 'g' {
		verb, precision = 'e', max(precision, 1)-1
		_, exponent, _ := strings.Cut(x.Text('e', precision), "e")
		if e, _ := strconv.Atoi(exponent); e >= -4 && e <= precision {
			verb, precision = 'f', precision-e
		}
	}
	digits, exponent, scientific := strings.Cut(x.Text(verb, precision), "e")
	if c.has('#') && precision == 0 {
		digits += "."
	} else if !c.has('#') && precision > 0 && c.verb|0x20 == 'g' {
		digits = strings.TrimSuffix(strings.TrimRight(digits, "0"), ".")
	}
	if scientific {
		return digits + "e" + exponent
	}
	return digits
}
