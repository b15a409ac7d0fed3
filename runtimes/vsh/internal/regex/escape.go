package regex

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// escape reads what follows a backslash.
func (p *parser) escape() (*node, error) {
	if p.rest == "" {
		return nil, SyntaxError("Trailing backslash")
	}
	if r, ok := p.coded(); ok {
		return p.char(r), nil
	}
	r := p.next()
	switch r {
	case 'w', 'W':
		return p.class(&set{negate: r == 'W', classes: []func(rune) bool{isWord}}), nil
	case 's', 'S':
		return p.class(&set{negate: r == 'S', classes: []func(rune) bool{isSpace}}), nil
	case 'b':
		return assert(wordEdge), nil
	case 'B':
		return assert(notWordEdge), nil
	case '<':
		return assert(wordStart), nil
	case '>':
		return assert(wordEnd), nil
	case '`':
		return assert(textStart), nil
	case '\'':
		return assert(textEnd), nil
	}
	switch {
	case r == 'y' && p.Syntax == Awk:
		return assert(wordEdge), nil
	case r < '1' || r > '9' || p.Syntax == Awk:
		return p.char(r), nil
	case p.closed&(1<<(r-'0')) == 0:
		return nil, SyntaxError("Invalid back reference")
	}
	return &node{kind: kindBackref, min: int32(p.first) + r - '0', lazy: p.IgnoreCase}, nil
}

// coded reads an escape that stands for a character, after its backslash.
func (p *parser) coded() (rune, bool) {
	if !p.Escapes && p.Syntax != Awk {
		return 0, false
	}
	b, n := Unescape(p.rest, p.Syntax == Awk)
	if p.rest = p.rest[n:]; b < utf8.RuneSelf {
		return rune(b), n > 0
	}
	// The bytes of one character may be spelled one by one.
	spelled, rest := []byte{b}, p.rest
	for !p.Bytes && !utf8.FullRune(spelled) && strings.HasPrefix(rest, `\`) {
		more, n := Unescape(rest[1:], p.Syntax == Awk)
		spelled, rest = append(spelled, more), rest[1+n:]
	}
	r, width := decode(string(spelled), p.Bytes)
	if width > 1 {
		p.rest = rest
	}
	return r, true
}

// Unescape reads one of sed's or awk's escapes for a byte from the text after a
// backslash. It returns the byte and the length read, which is 0 for none.
func Unescape(s string, awk bool) (byte, int) {
	if s == "" {
		return 0, 0
	}
	if i := strings.IndexByte("afnrtvb", s[0]); i >= 0 && (awk || s[0] != 'b') {
		return "\a\f\n\r\t\v\b"[i], 1
	}
	base, from, digits := 8, 1, 3
	switch {
	case s[0] == 'x':
		base, digits = 16, 2
	case awk:
		from = 0
	case s[0] == 'd':
		base = 10
	case s[0] == 'c' && len(s) > 1:
		return strings.ToUpper(s[1:2])[0] ^ 0x40, 2
	case s[0] != 'o':
		return 0, 0
	}
	for to := min(from+digits, len(s)); to > from; to-- {
		if value, err := strconv.ParseUint(s[from:to], base, 16); err == nil {
			return byte(value), to
		}
	}
	return 0, 0
}

// bracket reads what follows a "[".
func (p *parser) bracket() (*node, error) {
	s := &set{negate: p.take("^")}
	if name, _, ok := strings.Cut(p.rest, "]"); ok && (p.Lenient || p.Escapes) && len(name) > 2 && name[0] == ':' &&
		name[len(name)-1] == ':' && namedClass(name[1:len(name)-1]) != nil {
		return nil, SyntaxError("character class syntax is [[:space:]], not [:space:]")
	}
	for first := true; first || !p.take("]"); first = false {
		if p.take("[:") {
			name, rest, closed := strings.Cut(p.rest, ":]")
			if !closed {
				return nil, errBracket
			} else if namedClass(name) == nil {
				return nil, SyntaxError("Invalid character class name")
			}
			p.rest, s.classes = rest, append(s.classes, namedClass(name))
			if p.atRange() && p.Syntax != Awk {
				return nil, SyntaxError("Invalid range end")
			}
			continue
		}
		low, err := p.member()
		high := low
		if err == nil && p.atRange() {
			p.take("-")
			if high, err = p.member(); err == nil && (high < low || p.atRange() && p.Syntax != Awk) {
				err = SyntaxError("Invalid range end")
			}
		}
		if err != nil {
			return nil, err
		}
		s.ranges = append(s.ranges, low, high)
	}
	if s.negate && p.Multiline {
		s.ranges = append(s.ranges, '\n', '\n')
	}
	return p.class(s), nil
}

func (p *parser) atRange() bool { return len(p.rest) > 1 && p.rest[0] == '-' && p.rest[1] != ']' }

func (p *parser) member() (rune, error) {
	if p.rest == "" {
		return 0, errBracket
	}
	if p.take("[.") || p.take("[=") {
		if p.rest == "" {
			return 0, errBracket
		}
		if r := p.next(); p.take(".]") || p.take("=]") {
			return r, nil
		}
		return 0, SyntaxError("Invalid collation character")
	}
	r := p.next()
	if r != '\\' || p.rest == "" {
		return r, nil
	}
	if coded, ok := p.coded(); ok {
		return coded, nil
	}
	if p.Syntax == Awk || p.Escapes && p.rest[0] == '\\' {
		return p.next(), nil
	}
	return r, nil
}
