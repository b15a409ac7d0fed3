package awk

import (
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

func (m *machine) compileRegexp(pattern string, ignoreCase bool) *regex.Regexp {
	re, err := regex.Compile(m.call.Context, pattern, regex.Options{Syntax: regex.Awk, Bytes: !m.wide, IgnoreCase: ignoreCase, Reserve: m.call.Reserve})
	if err != nil {
		m.fail("regular expression /%.100s/: %w", pattern, err)
	}
	return re
}

// regexp compiles a pattern that is known only now, or finds it among recent ones.
func (m *machine) regexp(pattern string) *regex.Regexp {
	const kept = 500
	ignoreCase := m.ignoreCase.isTrue()
	cache := &m.patterns[int(truth(ignoreCase))]
	re := (*cache)[pattern]
	if re != nil {
		return re
	}
	if *cache == nil || len(*cache) == kept {
		for _, old := range *cache {
			m.call.Release(old.Held())
		}
		*cache = map[string]*regex.Regexp{}
	}
	re = m.compileRegexp(pattern, ignoreCase)
	(*cache)[pattern] = re
	return re
}

func (m *machine) matches(re *regex.Regexp, s string) bool {
	matched, err := re.Match(s)
	m.Must(err)
	return matched
}

// findSeparator returns the first match from a position on that is not empty.
func (m *machine) findSeparator(re *regex.Regexp, s string, from int) (start, end int) {
	for ; from < len(s); from = end + re.Width(s, end) {
		var err error
		start, end, err = re.Find(s, from)
		if m.Must(err); start != end || start < 0 {
			return start, end
		}
	}
	return -1, -1
}

func (c *compiler) split(args []*node) func() value {
	m, subject, into := c.machine, c.value(args[0]), c.array(args[1])
	separator, pattern := func() string { return m.text(m.fs.value) }, func() *regex.Regexp { return nil }
	switch {
	case len(args) == 2:
	case args[2].op != opRegex:
		separator = c.string(args[2])
	case args[2].text == "":
		separator = func() string { return "" }
	default:
		pattern = c.pattern(args[2])
	}
	var parts []string
	return func() value {
		s, by := holding(m, subject(), separator)
		at := len(m.stack)
		m.stack = append(m.stack, s, text(by))
		a := into()
		parts = m.cut(parts[:0], m.text(m.stack[at]), by, pattern())
		m.stack = m.stack[:at]
		m.fill(a, len(parts), func(i int) value { return partOfInput(parts[i]) })
		clear(parts)
		return number(float64(len(parts)))
	}
}

func (c *compiler) match(args []*node) func() value {
	m, subject, pattern := c.machine, c.value(args[0]), c.pattern(args[1])
	var into func() *array
	if len(args) > 2 {
		into = c.array(args[2])
	}
	return func() value {
		v, re := holding(m, subject(), pattern)
		s := m.text(v)
		start, end, err := re.Find(s, 0)
		m.Must(err)
		if m.rstart.value, m.rlength.value = number(0), number(-1); start >= 0 {
			m.rstart.n, m.rlength.n = float64(m.characters(s[:start])+1), float64(m.characters(s[start:end]))
		}
		if into == nil {
			return m.rstart.value
		}
		_, a := holding(m, v, into)
		at, err := re.Submatch(s, max(start, 0))
		m.Must(err)
		*a = array{}
		for i := 0; i < len(at); i += 2 {
			if name := strconv.Itoa(i / 2); at[i] >= 0 {
				m.put(a, name, partOfInput(s[at[i]:at[i+1]]))
				m.put(a, name+m.text(m.subsep.value)+"start", number(float64(m.characters(s[:at[i]])+1)))
				m.put(a, name+m.text(m.subsep.value)+"length", number(float64(m.characters(s[at[i]:at[i+1]]))))
			}
		}
		return m.rstart.value
	}
}

func (c *compiler) substitute(args []*node, all bool) func() value {
	m, pattern, replacement, target := c.machine, c.pattern(args[0]), c.value(args[1]), func() place { return place{} }
	if len(args) > 2 {
		target = c.place(args[2])
	}
	nth := int(truth(!all))
	return func() value {
		re := pattern()
		with, p := holding(m, replacement(), target)
		s, count := m.replace(re, m.text(m.load(p)), m.text(with), nth, false)
		if count > 0 {
			m.store(p, text(s))
		}
		return number(float64(count))
	}
}

func (c *compiler) gensub(args []*node) func() value {
	m, pattern, operands := c.machine, c.pattern(args[0]), each(args[1:], c.value)
	if len(args) == 3 {
		operands = append(operands, func() value { return m.field(0) })
	}
	return func() value {
		re, values := pattern(), m.arguments(operands)
		with, how, s := m.text(values[0]), values[1], m.text(values[2])
		nth := max(integer(how.number()), 1)
		if how.s != "" && how.s[0]|0x20 == 'g' {
			nth = 0
		}
		s, _ = m.replace(re, s, with, nth, true)
		return text(s)
	}
}

// replace replaces the nth match, or all for 0. With groups, \1 and the like stand for them.
func (m *machine) replace(re *regex.Regexp, s, with string, nth int, groups bool) (string, int) {
	out, copied, count, plain := m.scratch[:0], 0, 0, !strings.ContainsAny(with, `\&`)
	var whole [2]int
	for from, last := 0, -1; from <= len(s) && (nth == 0 || count < nth); {
		at, err := whole[:], error(nil)
		if groups {
			at, err = re.Submatch(s, from)
		} else {
			at[0], at[1], err = re.Find(s, from)
		}
		if m.Must(err); at == nil || at[0] < 0 {
			break
		}
		if from = max(at[1], at[0]+re.Width(s, at[0])); at[1] == last {
			continue
		}
		if last, count = at[1], count+1; count < nth {
			continue
		}
		if out, copied = m.grow(out, s[copied:at[0]]), at[1]; plain {
			out = m.grow(out, with)
		} else {
			out = m.expand(out, with, s, at, groups)
		}
	}
	if count == 0 {
		return s, 0
	}
	return m.finish(m.grow(out, s[copied:])), count
}

func (m *machine) expand(out []byte, with, s string, at []int, groups bool) []byte {
	for i := 0; i < len(with); i++ {
		piece := with[i : i+1]
		switch escape := piece == `\` && i+1 < len(with); {
		case piece == "&":
			piece = s[at[0]:at[1]]
		case escape && groups && isDigit(with[i+1]):
			i++
			piece = ""
			if group := 2 * int(with[i]-'0'); group < len(at) && at[group] >= 0 {
				piece = s[at[group]:at[group+1]]
			}
		case escape && !groups && m.dialect == gawk && strings.HasPrefix(with[i:], `\\\\`):
			i += 3
			piece = `\\`
		case escape && !groups && m.dialect == gawk && with[i+1] == '\\' && !strings.HasPrefix(with[i+2:], "&") && !strings.HasPrefix(with[i+2:], `\&`):
			// gawk takes two backslashes for one only before an ampersand.
		case escape && (groups || with[i+1] == '&' || with[i+1] == '\\'):
			i++
			piece = with[i : i+1]
		}
		out = m.grow(out, piece)
	}
	return out
}
