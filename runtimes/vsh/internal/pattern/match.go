package pattern

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// matcher is one use of a pattern.
type matcher struct {
	*Pattern
	stop    Stop
	steps   int
	stopped bool
}

func (m *matcher) spend(n int) bool {
	if m.steps += n; m.steps > 1<<14 {
		m.steps, m.stopped = 0, m.stopped || m.stop()
	}
	return !m.stopped
}

// Match reports whether the pattern matches all of s.
func (p *Pattern) Match(s string, stop Stop) bool {
	m := matcher{Pattern: p, stop: stop}
	return m.match(s)
}

func (m *matcher) match(s string) bool {
	if m.grouped {
		ends := m.ends(m.elements, s, []int{0})
		return len(ends) > 0 && ends[len(ends)-1] == len(s)
	}
	if n := len(m.elements); n > 0 && m.elements[n-1].kind == 0 && m.mode&Fold == 0 && !strings.HasSuffix(s, m.elements[n-1].text) {
		return false
	}
	return m.shortest(s, true) >= 0
}

// shortest returns the length of the shortest match at the start of s, or of
// all s, or -1. Without groups, only the latest star need ever take more.
func (m *matcher) shortest(s string, whole bool) int {
	star, resume := -1, 0
	for i, at := 0, 0; m.spend(1); {
		if i == len(m.elements) {
			if !whole || at == len(s) {
				return at
			} else if star == i {
				return len(s)
			}
		} else if e := &m.elements[i]; e.kind == '*' {
			i++
			star, resume = i, at
			continue
		} else if n := m.step(e, s[at:]); n >= 0 {
			i, at = i+1, at+n
			continue
		}
		if star < 0 || resume == len(s) {
			break
		}
		_, size := m.next(s[resume:])
		resume += size
		if e := &m.elements[star]; e.kind == 0 && m.mode&Fold == 0 {
			skip := strings.Index(s[resume:], e.text)
			if skip < 0 {
				break
			}
			resume += skip
		}
		i, at = star, resume
	}
	return -1
}

// ends returns, in order, the offsets at which elements can end if they begin at any of starts.
func (m *matcher) ends(elements []element, s string, starts []int) []int {
	for i := 0; i < len(elements) && len(starts) > 0; i++ {
		var ends []int
		switch e := &elements[i]; e.kind {
		case '*':
			ends = m.from(s, starts[0])
		case '(':
			ends = m.group(e, s, starts)
		default:
			for _, at := range starts {
				if n := m.step(e, s[at:]); n >= 0 {
					ends = append(ends, at+n)
				}
			}
		}
		if !m.spend(len(starts) + len(ends)) {
			return nil
		}
		starts = ends
	}
	return starts
}

// from returns every boundary of a character from an offset on.
func (m *matcher) from(s string, at int) []int {
	offsets := make([]int, 0, len(s)-at+1)
	for at < len(s) {
		_, size := m.next(s[at:])
		offsets, at = append(offsets, at), at+size
	}
	return append(offsets, at)
}

func union(a, b []int) []int {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}

func (m *matcher) once(e *element, s string, starts []int) (ends []int) {
	for _, choice := range e.choices {
		ends = union(ends, m.ends(choice, s, starts))
	}
	return ends
}

func (m *matcher) group(e *element, s string, starts []int) (ends []int) {
	switch e.text {
	case "@":
		return m.once(e, s, starts)
	case "?":
		return union(starts, m.once(e, s, starts))
	case "!":
		for i := 0; i < len(starts) && m.spend(len(s)); i++ {
			matched := m.once(e, s, starts[i:i+1])
			ends = union(ends, slices.DeleteFunc(m.from(s, starts[i]), func(at int) bool {
				_, found := slices.BinarySearch(matched, at)
				return found
			}))
		}
		return ends
	}
	seen := map[int]bool{}
	for fresh := starts; len(fresh) > 0 && !m.stopped; {
		fresh = slices.DeleteFunc(m.once(e, s, fresh), func(at int) bool { return seen[at] })
		for _, at := range fresh {
			seen[at] = true
		}
		ends = append(ends, fresh...)
	}
	if e.text == "*" {
		return union(ends, starts)
	}
	return union(ends, nil)
}

func (m *matcher) boundary(s string, at int) bool {
	if at == len(s) || m.mode&Bytes != 0 || utf8.RuneStart(s[at]) {
		return true
	}
	for start := at - 1; start >= max(at-3, 0); start-- {
		if _, size := utf8.DecodeRuneInString(s[start:]); start+size > at {
			return false
		}
	}
	return true
}

func (m *matcher) prefix(s string, longest bool) int {
	if m.grouped {
		switch ends := m.ends(m.elements, s, []int{0}); {
		case len(ends) == 0:
			return -1
		case longest:
			return ends[len(ends)-1]
		default:
			return ends[0]
		}
	}
	least := m.shortest(s, false)
	if least < 0 || !longest || !slices.ContainsFunc(m.elements, func(e element) bool { return e.kind == '*' }) {
		return least
	}
	for n := len(s); n > least && !m.stopped; n-- {
		if m.boundary(s, n) && m.match(s[:n]) {
			return n
		}
	}
	return least
}

// Prefix returns the length of the shortest or longest match that starts s, or -1.
func (p *Pattern) Prefix(s string, longest bool, stop Stop) int {
	m := matcher{Pattern: p, stop: stop}
	return m.prefix(s, longest)
}

// Suffix returns where the shortest or longest match that ends s begins, or -1.
func (p *Pattern) Suffix(s string, longest bool, stop Stop) int {
	m := matcher{Pattern: p, stop: stop}
	for i := 0; i <= len(s) && !m.stopped; i++ {
		at := len(s) - i
		if longest {
			at = i
		}
		if m.boundary(s, at) && m.match(s[at:]) {
			return at
		}
	}
	return -1
}

// Find returns the leftmost longest match in s, or -1 twice.
func (p *Pattern) Find(s string, stop Stop) (start, end int) {
	if text, ok := p.Literal(); ok && p.mode&Fold == 0 {
		if start = strings.Index(s, text); start < 0 {
			return -1, -1
		}
		return start, start + len(text)
	}
	m := matcher{Pattern: p, stop: stop}
	for at := 0; at < max(len(s), 1) && !m.stopped; at++ {
		if !m.boundary(s, at) {
			continue
		}
		if n := m.prefix(s[at:], true); n >= 0 {
			return at, at + n
		} else if len(p.elements) > 0 && p.elements[0].kind == '*' {
			break
		}
	}
	return -1, -1
}
