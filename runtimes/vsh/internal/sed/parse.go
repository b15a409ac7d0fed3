package sed

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// address is a line's number (kind 'n'), first~step ('s'), '$', a pattern ('/'),
// or as the end of a range '+' or '~' with a number. Kind 0 is none.
type address struct {
	kind         byte
	number, step int
	re           *regex.Regexp // nil for the last that was used
}

// step is one command of the script.
type step struct {
	name     byte
	from, to address
	negate   bool
	text     []byte // also a label or a file's name
	number   int    // where a jump leads, an exit code, or a width
	file     *output
	change   *substitution
	mapping  map[string]string

	// Within a range, active is set and last is its end if that is a number.
	active bool
	last   int
}

// parser keeps its first error, after which it is at the end of the text.
type parser struct {
	*editor
	text              string
	at                int
	extended, sandbox bool
	err               error
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf("-e expression #1, char %d: %s", p.at, fmt.Sprintf(format, args...))
	}
	p.at = len(p.text)
}

func (p *parser) peek() byte {
	if p.at < len(p.text) {
		return p.text[p.at]
	}
	return 0
}

func (p *parser) take(b byte) bool {
	if p.at == len(p.text) || p.text[p.at] != b {
		return false
	}
	p.at++
	return true
}

func (p *parser) skip(set string) string {
	start := p.at
	p.at = len(p.text) - len(strings.TrimLeft(p.text[p.at:], set))
	return p.text[start:p.at]
}

func (p *parser) until(set string) string {
	rest := p.text[p.at:]
	if i := strings.IndexAny(rest, set); i >= 0 {
		rest = rest[:i]
	}
	p.at += len(rest)
	return rest
}

func (p *parser) integer() (int, bool) {
	p.skip(" \t")
	digits := p.skip("0123456789")
	n, _ := strconv.Atoi(digits) // an overflow gives the largest number
	return min(n, 1<<60), digits != ""
}

func (p *parser) parse() ([]step, error) {
	var script []step
	var open []int
	labels := map[string]int{}
	for p.skip(" \t\r\n\f\v;"); p.at < len(p.text); p.skip(" \t\r\n\f\v;") {
		if err := p.call.Reserve(512); err != nil {
			return nil, err
		}
		s := p.step()
		switch s.name {
		case '{':
			open = append(open, len(script))
		case '}':
			if len(open) == 0 {
				p.fail("unexpected `}'")
			} else {
				script[open[len(open)-1]].number, open = len(script), open[:len(open)-1]
			}
			continue
		case ':':
			labels[string(s.text)] = len(script)
			continue
		case '#', 'v':
			continue
		}
		script = append(script, s)
	}
	if len(open) > 0 {
		p.fail("unmatched `{'")
	}
	for i, s := range script {
		if s.name == 'b' || s.name == 't' || s.name == 'T' {
			target, known := labels[string(s.text)]
			if len(s.text) == 0 {
				target = len(script)
			} else if !known && p.err == nil {
				p.call.Warnf("can't find label for jump to `%s'", s.text)
				p.err = badIO
			}
			script[i].number = target
		}
	}
	return script, p.err
}

func (p *parser) step() (s step) {
	if s.from = p.address(false); s.from.kind != 0 {
		if p.skip(" \t"); p.take(',') {
			p.skip(" \t")
			if s.to = p.address(true); s.to.kind == 0 {
				p.fail("unexpected `,'")
			}
		}
	}
	s.negate = strings.Contains(p.skip(" \t!"), "!")
	if s.name = p.peek(); s.name == '\n' || s.name == ';' || !p.take(s.name) {
		p.fail("missing command")
		return s
	}
	if s.from.kind == 'n' && s.from.number == 0 && s.to.kind != '/' && (s.name != 'r' || s.to.kind != 0) {
		p.fail("invalid usage of line address 0")
	} else if s.from.kind != 0 && strings.IndexByte(":}#", s.name) >= 0 {
		p.fail("%c doesn't want any addresses", s.name)
	}
	p.arguments(&s)
	return s
}

func (p *parser) arguments(s *step) {
	switch s.name {
	case '{':
		return
	case '#':
		p.until("\n")
	case 'a', 'i', 'c':
		s.text = p.lines()
		return
	case ':', 'b', 't', 'T', 'v':
		p.skip(" \t")
		if s.text = []byte(p.until(" \t\r\n;}")); s.name == ':' && len(s.text) == 0 {
			p.fail(`":" lacks a label`)
		}
		return
	case 'r', 'R':
		s.text = []byte(p.fileName())
	case 'w', 'W':
		s.file = p.outputFile()
	case 'q', 'Q', 'l':
		var given bool
		if s.number, given = p.integer(); !given && s.name == 'l' {
			s.number = p.width
		} else if s.name != 'l' && s.to.kind != 0 {
			p.fail("command only uses one address")
		}
	case 's':
		p.substitution(s)
	case 'y':
		s.mapping = p.mapping()
	case 'e':
		p.fail("the e command is not supported; pipe the output to sh")
	case '}', '=', 'd', 'D', 'F', 'g', 'G', 'h', 'H', 'n', 'N', 'p', 'P', 'x', 'z':
	default:
		p.fail("unknown command: `%c'", s.name)
	}
	if p.skip(" \t\r"); p.at < len(p.text) && strings.IndexByte("\n;}#", p.peek()) < 0 {
		p.at++
		p.fail("extra characters after command")
	}
}

func (p *parser) fileName() string {
	p.skip(" \t")
	name := p.until("\n")
	if p.sandbox {
		p.fail("e/r/w commands disabled in sandbox mode")
	} else if name == "" {
		p.fail("missing filename in r/R/w/W commands")
	}
	return name
}

func (p *parser) outputFile() (o *output) {
	if name := p.fileName(); p.err == nil {
		if o, p.err = p.create(name); p.err != nil {
			p.at = len(p.text)
		}
	}
	return o
}

func (p *parser) address(end bool) (a address) {
	switch b := p.peek(); {
	case '0' <= b && b <= '9':
		a.kind = 'n'
		a.number, _ = p.integer()
		if p.skip(" \t"); p.take('~') {
			if a.step, _ = p.integer(); a.step > 0 {
				a.kind = 's'
			}
		}
	case end && (p.take('+') || p.take('~')):
		a.kind = b
		a.number, _ = p.integer()
	case p.take('$'):
		a.kind = b
	case b == '/' || p.take('\\'):
		pattern := p.delimited(p.delimiter(), true, "unterminated address regex")
		a.kind, a.re = '/', p.compile(pattern, p.skip("IM "))
	}
	return a
}

func (p *parser) compile(pattern, flags string) *regex.Regexp {
	if pattern == "" || p.err != nil {
		return nil
	}
	options := regex.Options{
		IgnoreCase: strings.ContainsAny(flags, "iI"), Multiline: strings.ContainsAny(flags, "mM"), Escapes: true, Bytes: p.bytes, Reserve: p.call.Reserve,
	}
	if p.extended {
		options.Syntax = regex.Extended
	}
	re, err := regex.Compile(p.call.Context, pattern, options)
	if err != nil {
		p.fail("%v", err)
	}
	return re
}

func (p *parser) delimiter() byte {
	b := p.peek()
	p.take(b)
	return b
}

// delimited reads up to a delimiter that is neither escaped nor, in a pattern, within brackets.
func (p *parser) delimited(delimiter byte, pattern bool, unterminated string) string {
	var out []byte
	for !p.take(delimiter) {
		rest, n := p.text[p.at:], 1
		switch {
		case rest == "" || rest == `\` || rest[0] == '\n':
			p.fail("%s", unterminated)
			return ""
		case rest[0] == '[' && pattern:
			n = bracketLength(rest)
		case rest[0] == '\\' && (rest[1] == '\n' || rest[1] == delimiter && (pattern || delimiter != '&')):
			p.at++
		case rest[0] == '\\':
			n = 2
		}
		out = append(out, p.text[p.at:p.at+n]...)
		p.at += n
	}
	return string(out)
}

// bracketLength measures a bracket expression, or the rest of the line if it has no end.
func bracketLength(s string) int {
	i := len(s) - len(strings.TrimPrefix(strings.TrimPrefix(s[1:], "^"), "]"))
	for ; i < len(s) && s[i] != '\n'; i++ {
		if s[i] == ']' {
			return i + 1
		} else if s[i] == '[' && i+1 < len(s) && strings.IndexByte(":.=", s[i+1]) >= 0 {
			if end := strings.Index(s[i+2:min(len(s), i+16)], s[i+1:i+2]+"]"); end >= 0 {
				i += end + 3
			}
		}
	}
	return i
}

// lines reads the text of a, i or c, in the classic form or on the same line.
func (p *parser) lines() (text []byte) {
	if p.skip(" \t"); p.at == len(p.text) {
		p.fail("expected \\ after `a', `c' or `i'")
	}
	if p.take('\\') && !p.take('\n') && p.at == len(p.text) {
		return nil
	}
	for p.at < len(p.text) && !p.take('\n') {
		b := p.delimiter()
		if b == '\\' {
			coded, n := regex.Unescape(p.text[p.at:], false)
			if p.at == len(p.text) {
				break
			} else if b, p.at = coded, p.at+n; n == 0 {
				b = p.delimiter()
			}
		}
		text = append(text, b)
	}
	return append(text, '\n')
}
