package regex

import (
	"strconv"
	"strings"
)

// SyntaxError is what is wrong with a pattern, in the C library's words.
type SyntaxError string

func (e SyntaxError) Error() string { return string(e) }

const (
	errTooBig  SyntaxError = "Regular expression too big"
	errBracket SyntaxError = "Unmatched [, [^, [:, [., or [="

	maxNesting      = 1000
	maxRepeat       = 32767
	maxInstructions = 4 << 20
)

type kind uint8

const (
	kindSet kind = iota
	kindChar
	kindAssert
	kindBackref
	kindGroup
	kindSequence
	kindChoice
	kindRepeat
)

type node struct {
	kind     kind
	lazy     bool // of a repeat; for a back-reference, whether it ignores case
	assert   assertion
	char     rune
	set      *set
	min, max int32 // max is -1 for no bound; min is also a group's number
	subs     []*node
}

type parser struct {
	Options
	rest          string
	groups, first int // first is the number of groups in earlier patterns
	closed        uint16
	names         map[string]int
	chars         map[rune]*set
}

func (p *parser) parseAny(patterns []string) (*node, error) {
	tree := &node{kind: kindChoice}
	for _, pattern := range patterns {
		p.rest, p.first, p.closed = pattern, p.groups, 0
		sub, err := p.parse()
		if err != nil {
			return nil, err
		}
		tree.subs = append(tree.subs, sub)
	}
	if len(tree.subs) == 1 {
		tree = tree.subs[0]
	} else if p.Syntax < Perl {
		tree = shareHeads(tree.subs, 0)
	}
	switch {
	case p.Line:
		tree = sequence(p.anchor(textStart), tree, p.anchor(textEnd))
	case p.Word:
		tree = sequence(assert(noWordBefore), tree, assert(noWordAfter))
	}
	return tree, nil
}

// shareHeads makes a trie of a list of words, or each step would try them all.
func shareHeads(branches []*node, depth int) *node {
	const deepest = 6
	choice, heads, tails := &node{kind: kindChoice}, []*node{}, map[rune][]*node{}
	for _, b := range branches {
		if len(branches) < 8 || depth == deepest || b.kind != kindSequence || len(b.subs) == 0 || b.subs[0].kind != kindChar {
			choice.subs = append(choice.subs, b)
			continue
		}
		head := b.subs[0]
		if tails[head.char] == nil {
			heads = append(heads, head)
		}
		tails[head.char] = append(tails[head.char], sequence(b.subs[1:]...))
	}
	for _, head := range heads {
		choice.subs = append(choice.subs, sequence(head, shareHeads(tails[head.char], depth+1)))
	}
	return choice
}

func (p *parser) parse() (*node, error) {
	switch p.Syntax {
	case Perl, Ripgrep:
		return p.parseRE2()
	case Fixed:
		tree := sequence()
		for p.rest != "" {
			tree.subs = append(tree.subs, p.char(p.next()))
		}
		return tree, nil
	}
	return p.choice(0)
}

func sequence(subs ...*node) *node { return &node{kind: kindSequence, subs: subs} }
func assert(a assertion) *node     { return &node{kind: kindAssert, assert: a} }

func (p *parser) anchor(a assertion) *node {
	if p.Multiline {
		a += lineStart - textStart
	}
	return assert(a)
}

func (p *parser) char(r rune) *node {
	if p.chars[r] == nil {
		p.chars[r] = p.class(&set{ranges: []rune{r, r}}).set
	}
	return &node{kind: kindChar, char: r, set: p.chars[r]}
}

func (p *parser) class(s *set) *node {
	s.fold, s.bytes = p.IgnoreCase, p.Bytes
	return &node{kind: kindSet, set: s.seal()}
}

func (p *parser) next() rune {
	r, n := decode(p.rest, p.Bytes)
	p.rest = p.rest[n:]
	return r
}

func (p *parser) take(prefix string) (ok bool) {
	p.rest, ok = strings.CutPrefix(p.rest, prefix)
	return ok
}

// operator spells one of the operators that a basic expression escapes.
func (p *parser) operator(escaped string) string {
	if p.Syntax == Basic {
		return escaped
	}
	return escaped[1:]
}

func (p *parser) at(escaped string) bool { return strings.HasPrefix(p.rest, p.operator(escaped)) }

func (p *parser) choice(depth int) (*node, error) {
	if depth > maxNesting {
		return nil, errTooBig
	}
	tree := &node{kind: kindChoice}
	for more := true; more; more = p.take(p.operator(`\|`)) {
		branch, err := p.branch(depth)
		if err != nil {
			return nil, err
		}
		tree.subs = append(tree.subs, branch)
	}
	if len(tree.subs) == 1 {
		return tree.subs[0], nil
	}
	return tree, nil
}

func (p *parser) branch(depth int) (*node, error) {
	tree, stacked := sequence(), 0
	for p.rest != "" && !p.at(`\|`) && (depth == 0 || !p.at(`\)`)) {
		last := len(tree.subs) - 1
		bare := last < 0 || tree.subs[last].kind == kindAssert
		var repeat *node
		var err error
		if !bare || p.Syntax == Extended || p.Syntax == Basic && !p.Lenient && p.at(`\{`) {
			if repeat, err = p.repeat(); err != nil {
				return nil, err
			}
		}
		switch {
		case repeat == nil:
			atom, err := p.atom(depth, last < 0)
			if err != nil {
				return nil, err
			}
			tree.subs, stacked = append(tree.subs, atom), 0
		case bare && !p.Lenient:
			return nil, SyntaxError("Invalid preceding regular expression")
		case last >= 0:
			if stacked++; stacked > 16 {
				return nil, errTooBig
			}
			repeat.subs = []*node{tree.subs[last]}
			tree.subs[last] = repeat
		}
	}
	return tree, nil
}

// repeat reads a repetition operator, if one is next.
func (p *parser) repeat() (*node, error) {
	switch {
	case p.take("*"):
		return &node{kind: kindRepeat, max: -1}, nil
	case p.take(p.operator(`\+`)):
		return &node{kind: kindRepeat, min: 1, max: -1}, nil
	case p.take(p.operator(`\?`)):
		return &node{kind: kindRepeat, max: 1}, nil
	case !p.at(`\{`):
		return nil, nil
	}
	inside := p.rest[len(p.operator(`\{`)):]
	after := strings.TrimLeft(inside, "0123456789,")
	bounds := inside[:len(inside)-len(after)]
	after, closed := strings.CutPrefix(after, p.operator(`\}`))
	low, high, ranged := strings.Cut(bounds, ",")
	const invalid = SyntaxError(`Invalid content of \{\}`)
	switch {
	case !closed && p.Syntax == Extended && p.Lenient, p.Syntax == Awk && (!closed || bounds == ""):
		return nil, nil
	case !closed && !strings.Contains(after, p.operator(`\}`)):
		return nil, SyntaxError(`Unmatched \{`)
	case !closed || bounds == "" || strings.Contains(high, ","):
		return nil, invalid
	}
	least, _ := strconv.Atoi("0" + low) // an overflow gives the largest number
	most, _ := strconv.Atoi("0" + high)
	switch {
	case max(least, most) > maxRepeat:
		return nil, errTooBig
	case !ranged:
		most = least
	case high == "":
		most = -1
	case most < least:
		return nil, invalid
	}
	p.rest = after
	return &node{kind: kindRepeat, min: int32(least), max: int32(most)}, nil
}

func (p *parser) atom(depth int, first bool) (*node, error) {
	switch {
	case p.take(p.operator(`\(`)):
		p.groups++
		number := p.groups
		sub, err := p.choice(depth + 1)
		if err == nil && !p.take(p.operator(`\)`)) {
			err = SyntaxError(`Unmatched ( or \(`)
		}
		p.closed |= 1 << (number - p.first)
		return &node{kind: kindGroup, min: int32(number), subs: []*node{sub}}, err
	case p.at(`\)`) && (p.Syntax == Basic || p.Escapes):
		return nil, SyntaxError(`Unmatched ) or \)`)
	}
	r := p.next()
	switch {
	case r == '.' && p.Multiline:
		return p.class(&set{negate: true, ranges: []rune{'\n', '\n'}}), nil
	case r == '.':
		return p.class(&set{negate: true}), nil
	case r == '[':
		return p.bracket()
	case r == '^' && (first || p.Syntax != Basic):
		return p.anchor(textStart), nil
	case r == '$' && (p.Syntax != Basic || p.rest == "" || p.at(`\)`) || p.at(`\|`)):
		return p.anchor(textEnd), nil
	case r == '\\':
		return p.escape()
	}
	return p.char(r), nil
}
