package script

import (
	"fmt"
	"strconv"
	"strings"
)

// piece is a stretch of a word under brace expansion: text, a choice, or a sequence.
type piece struct {
	text    string
	choices [][]piece
	// A sequence has count terms, from first on.
	first, step, count int64
	width              int
	letters            bool
}

// Braces is a word cut up for brace expansion, which works on its source text.
type Braces struct{ pieces []piece }

// SplitBraces prepares the brace expansion of a word's source.
func SplitBraces(host Host, raw string) (b Braces, err error) {
	r := NewReader(host, raw, 1)
	defer r.catch(&err)
	return Braces{r.pieces()}, nil
}

// Count returns how many words there will be. It is a float as it may be vast.
func (b Braces) Count() float64 {
	total := 1.0
	for _, p := range b.pieces {
		n := float64(p.count)
		for _, choice := range p.choices {
			n += Braces{choice}.Count()
		}
		total *= max(n, 1)
	}
	return total
}

// Each gives the source of each word in turn, until yield returns false.
func (b Braces) Each(yield func(string) bool) {
	walk(nil, b.pieces, func(word []byte) bool { return yield(string(word)) })
}

func walk(prefix []byte, pieces []piece, yield func([]byte) bool) bool {
	if len(pieces) == 0 {
		return yield(prefix)
	}
	p, rest := &pieces[0], pieces[1:]
	prefix = append(prefix, p.text...)
	if p.choices == nil && p.count == 0 {
		return walk(prefix, rest, yield)
	}
	for _, choice := range p.choices {
		if !walk(prefix, choice, func(word []byte) bool { return walk(word, rest, yield) }) {
			return false
		}
	}
	for i := range p.count {
		if !walk(p.term(prefix, p.first+i*p.step), rest, yield) {
			return false
		}
	}
	return true
}

func (p *piece) term(b []byte, n int64) []byte {
	switch {
	case p.letters && n == '\\':
		return append(b, "''"...)
	case p.letters && n == '`':
		return append(b, "\\`"...)
	case p.letters:
		return append(b, byte(n))
	case p.width > 0:
		return fmt.Appendf(b, "%0*d", p.width, n)
	}
	return strconv.AppendInt(b, n, 10)
}

// skip steps over one character, or all of a quotation or an expansion.
func (r *Reader) skip() {
	switch c := r.src[r.pos]; c {
	case '\\':
		r.pos = min(r.pos+2, len(r.src))
	case '\'', '`':
		r.quotedText(c, c == '`')
	case '"':
		r.double(false)
	case '$':
		r.dollar(new(run), inWord)
	default:
		r.pos++
	}
}

func (r *Reader) pieces() (pieces []piece) {
	r.enter()
	done := 0
	for r.pos < len(r.src) {
		open := r.pos
		if r.skip(); r.src[open] != '{' || open == 0 && r.peek(0) == '}' {
			continue
		}
		p, ok := r.group()
		if r.spend(r.pos - open); !ok {
			r.pos = open + 1
			continue
		}
		r.enter() // each piece deepens the walk
		p.text, done = r.src[done:open], r.pos
		pieces = append(pieces, p)
	}
	return append(pieces, piece{text: r.src[done:]})
}

// group reads what follows an opening brace.
func (r *Reader) group() (p piece, ok bool) {
	cuts := []int{r.pos - 1}
	for depth := 0; r.pos < len(r.src); r.skip() {
		switch c := r.src[r.pos]; {
		case c == '{':
			depth++
		case c == '}' && depth > 0:
			depth--
		case c == ',' && depth == 0:
			cuts = append(cuts, r.pos)
		case c == '}' && len(cuts) > 1:
			cuts = append(cuts, r.pos)
			for i := range len(cuts) - 1 {
				r.spend(tokenCost)
				p.choices = append(p.choices, r.inner(r.src[cuts[i]+1:cuts[i+1]]).pieces())
			}
			r.pos++
			return p, true
		case c == '}' && strings.Contains(r.src[cuts[0]:r.pos], ".."):
			r.pos++
			return sequence(r.src[cuts[0]+1 : r.pos-1])
		}
	}
	return p, false
}

func sequence(text string) (p piece, ok bool) {
	terms := strings.SplitN(text, "..", 3)
	p.step = 1
	if len(terms) == 3 {
		step, err := strconv.ParseInt(terms[2], 10, 63)
		if err != nil {
			return p, false
		}
		p.step = max(step, -step, 1)
	}
	first, err := strconv.ParseInt(terms[0], 10, 64)
	last, err2 := strconv.ParseInt(terms[1], 10, 64)
	isLetter := func(s string) bool { return len(s) == 1 && s != "_" && IsName(s) }
	if p.letters = isLetter(terms[0]) && isLetter(terms[1]); p.letters {
		first, last = int64(terms[0][0]), int64(terms[1][0])
	} else if err != nil || err2 != nil {
		return p, false
	}
	for _, term := range terms[:2] {
		if digits := strings.TrimPrefix(term, "-"); len(digits) > 1 && digits[0] == '0' {
			p.width = max(len(terms[0]), len(terms[1]))
		}
	}
	p.first, p.count = first, int64(min(uint64(max(first, last)-min(first, last))/uint64(p.step), 1<<62))+1
	if last < first {
		p.step = -p.step
	}
	return p, true
}
