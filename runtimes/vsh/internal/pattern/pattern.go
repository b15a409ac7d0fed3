// Package pattern matches bash's patterns, in time that is polynomial in the
// text whatever the pattern.
package pattern

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxNesting bounds groups within groups. Deeper ones are taken as text.
const maxNesting = 32

// Mode says how a pattern is read.
type Mode uint8

// The modes may be combined.
const (
	Extended Mode = 1 << iota // ?(...) and its like
	Fold                      // ignore case
	Bytes                     // the C locale
)

// element is one step of a pattern. Its kind is 0 for text, one of "*?[", or
// "(" for a group, whose operator is its text.
type element struct {
	kind    byte
	text    string
	choices [][]element
}

// Pattern is a compiled pattern. It is safe for concurrent use.
type Pattern struct {
	elements []element
	mode     Mode
	grouped  bool
}

// Stop is asked during a long match whether to give up, in which case nothing matches.
type Stop func() bool

// Compile reads a pattern, in which a backslash quotes. None is malformed.
func Compile(src string, mode Mode) *Pattern {
	p := &Pattern{mode: mode}
	p.elements = p.parse(src, 0)
	return p
}

func (p *Pattern) parse(src string, depth int) (elements []element) {
	var text []byte
	add := func(e element) {
		if len(text) > 0 {
			elements, text = append(elements, element{text: string(text)}), text[:0]
		}
		if e.kind != 0 && (e.kind != '*' || len(elements) == 0 || elements[len(elements)-1].kind != '*') {
			elements = append(elements, e)
		}
	}
	// Once one has no end, none after it is looked for, which keeps this linear.
	groups, sets := p.mode&Extended != 0 && depth < maxNesting, true
	for i := 0; i < len(src); i++ {
		c := src[i]
		if groups && i+1 < len(src) && src[i+1] == '(' && strings.IndexByte("?*+@!", c) >= 0 {
			choices, size := splitGroup(src[i+2:])
			if groups = size > 0; groups {
				group := element{kind: '(', text: src[i : i+1]}
				for _, choice := range choices {
					group.choices = append(group.choices, p.parse(choice, depth+1))
				}
				add(group)
				p.grouped, i = true, i+1+size
				continue
			}
		}
		size := 0
		if c == '[' && sets {
			size = setLength(src[i:])
			sets = size > 0 || len(src) < 1024
		}
		switch {
		case size > 0:
			add(element{kind: c, text: src[i+1 : i+size-1]})
			i += size - 1
		case c == '*' || c == '?':
			add(element{kind: c})
		case c == '\\' && i+1 < len(src):
			i++
			fallthrough
		default:
			text = append(text, src[i])
		}
	}
	add(element{})
	return elements
}

func splitGroup(src string) (choices []string, size int) {
	for i, start, depth := 0, 0, 0; i < len(src); i++ {
		switch c := src[i]; {
		case c == '\\':
			i++
		case c == '[':
			i += max(setLength(src[i:min(i+1024, len(src))])-1, 0)
		case c == '(':
			depth++
		case c == ')' && depth > 0:
			depth--
		case c == ')':
			return append(choices, src[start:i]), i + 1
		case c == '|' && depth == 0:
			choices, start = append(choices, src[start:i]), i+1
		}
	}
	return nil, 0
}

// setLength returns the length of the [set] with which src starts, or 0.
func setLength(src string) int {
	first := 1
	if len(src) > 1 && (src[1] == '!' || src[1] == '^') {
		first++
	}
	for i := first; i < len(src); i++ {
		switch c := src[i]; {
		case c == '\\':
			i++
		case c == '[':
			i += max(classLength(src[i:])-1, 0)
		case c == ']' && i > first:
			return i + 1
		}
	}
	return 0
}

// classLength returns the length of a leading [:class:], [=c=] or [.c.], or 0.
func classLength(src string) int {
	if len(src) < 4 || src[0] != '[' || src[1] != ':' && src[1] != '=' && src[1] != '.' {
		return 0
	}
	if end := strings.Index(src[2:min(len(src), 32)], src[1:2]+"]"); end >= 0 {
		return end + 4
	}
	return 0
}

// Literal returns the one text that the pattern matches, if it has no wildcard.
func (p *Pattern) Literal() (string, bool) {
	if len(p.elements) == 1 && p.elements[0].kind == 0 {
		return p.elements[0].text, true
	}
	return "", len(p.elements) == 0
}

// NamesDot reports whether the pattern spells out a leading dot, as it must to
// match a hidden file.
func (p *Pattern) NamesDot() bool { return namesDot(p.elements) }

func namesDot(elements []element) bool {
	for _, e := range elements {
		for _, choice := range e.choices {
			if e.text != "!" && namesDot(choice) {
				return true
			}
		}
		if e.kind != '(' || e.text != "?" && e.text != "*" {
			return e.kind == 0 && e.text[0] == '.'
		}
	}
	return false
}

// next returns the first character of s. A stray byte is itself, out of Unicode's range.
func (p *Pattern) next(s string) (rune, int) {
	if s[0] < utf8.RuneSelf {
		return rune(s[0]), 1
	}
	if r, size := utf8.DecodeRuneInString(s); size > 1 && p.mode&Bytes == 0 {
		return r, size
	}
	return unicode.MaxRune + rune(s[0]), 1
}

// step returns how much of s an element of fixed length matches, or -1.
func (p *Pattern) step(e *element, s string) int {
	if e.kind == 0 {
		if n := len(e.text); strings.HasPrefix(s, e.text) || p.mode&Fold != 0 && len(s) >= n && strings.EqualFold(s[:n], e.text) {
			return n
		}
		return -1
	}
	if s == "" {
		return -1
	}
	r, size := p.next(s)
	if e.kind == '?' {
		return size
	}
	set, negated := e.text, e.text[0] == '!' || e.text[0] == '^'
	if negated {
		set = set[1:]
	}
	if p.inSet(set, r) == negated {
		return -1
	}
	return size
}

func (p *Pattern) inSet(set string, r rune) bool {
	member := func() rune {
		if n := classLength(set); n > 4 && set[1] != ':' {
			c, _ := p.next(set[2:])
			set = set[n:]
			return c
		}
		if len(set) > 1 && set[0] == '\\' {
			set = set[1:]
		}
		c, size := p.next(set)
		set = set[size:]
		return c
	}
	for set != "" {
		if n := classLength(set); n > 0 && set[1] == ':' {
			if inClass(set[2:n-2], r) {
				return true
			}
			set = set[n:]
			continue
		}
		low := member()
		high := low
		if len(set) > 1 && set[0] == '-' {
			set = set[1:]
			high = member()
		}
		if low <= r && r <= high || p.mode&Fold != 0 && unicode.ToLower(low) <= unicode.ToLower(r) && unicode.ToLower(r) <= unicode.ToLower(high) {
			return true
		}
	}
	return false
}

// inClass adds bash's own classes to those of POSIX.
func inClass(name string, r rune) bool {
	switch name {
	case "word":
		return r == '_' || InPOSIXClass("alnum", r)
	case "ascii":
		return r < utf8.RuneSelf
	}
	return InPOSIXClass(name, r)
}

// InPOSIXClass reports whether r is in a class such as "alpha". An unknown class is empty.
func InPOSIXClass(name string, r rune) bool {
	digit := '0' <= r && r <= '9'
	switch name {
	case "alpha":
		return unicode.IsLetter(r)
	case "digit":
		return digit
	case "alnum":
		return digit || unicode.IsLetter(r)
	case "upper":
		return unicode.IsUpper(r)
	case "lower":
		return unicode.IsLower(r)
	case "space":
		return unicode.IsSpace(r)
	case "blank":
		return r == ' ' || r == '\t'
	case "punct":
		return unicode.IsPunct(r) || unicode.IsSymbol(r)
	case "print":
		return unicode.IsGraphic(r)
	case "graph":
		return unicode.IsGraphic(r) && !unicode.IsSpace(r)
	case "cntrl":
		return unicode.IsControl(r)
	case "xdigit":
		return digit || 'a' <= r|0x20 && r|0x20 <= 'f'
	}
	return false
}
