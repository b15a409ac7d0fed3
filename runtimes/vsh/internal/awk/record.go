package awk

import (
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// record is $0 and its fields, each made from the other only when it is needed.
type record struct {
	line   string
	fields []string
	// assigned has the fields as values, once one of them has been assigned.
	assigned     []value
	separator    value  // the value of splitBy when the line was set
	splitBy      *cell  // FS, FPAT or FIELDWIDTHS
	joiner       string // OFS when a field was last assigned
	split, stale bool
	borrowed     bool // line is a part of a longer string
}

func (m *machine) setLine(line string) {
	m.line, m.separator, m.split, m.stale, m.borrowed, m.assigned = line, m.splitter.value, false, false, false, m.assigned[:0]
	m.splitBy = m.splitter
}

func (m *machine) whole() string {
	if m.stale {
		m.rebuild()
	}
	return m.line
}

func (m *machine) rebuild() {
	out := m.scratch[:0]
	for i, field := range m.fields {
		if i > 0 {
			out = m.grow(out, m.joiner)
		}
		out = m.grow(out, field)
	}
	m.line, m.stale = m.finish(out), false
}

func (m *machine) count() int {
	if !m.split {
		m.splitLine()
	}
	return len(m.fields)
}

func (m *machine) splitLine() {
	separator := m.text(m.separator)
	clear(m.fields) // or those past the new end would keep their records alive
	if m.split, m.fields = true, m.fields[:0]; m.splitBy != m.fs {
		m.splitByContent(separator)
		return
	} else if m.rs.s != "" || m.rs.kind == numeric || len(separator) > 1 {
		m.fields = m.cut(m.fields, m.line, separator, nil)
		return
	}
	for row := range strings.SplitSeq(m.line, "\n") { // in a paragraph, a newline parts fields too
		m.fields = m.cut(m.fields, row, separator, nil)
	}
}

func (m *machine) field(i int) value {
	switch {
	case i == 0:
		return value{s: m.whole(), kind: input, part: m.borrowed}
	case i < 0:
		m.fail("negative field index $%d", i)
	case i > m.count():
		return fromInput("")
	case len(m.assigned) > 0:
		return m.assigned[i-1]
	}
	return partOfInput(m.fields[i-1])
}

func (m *machine) setField(i int, v value) {
	if i == 0 {
		m.setLine(m.text(v))
		m.borrowed = v.part
		return
	} else if i < 0 {
		m.fail("negative field index $%d", i)
	}
	m.setCount(max(i, m.count()))
	m.fields[i-1], m.assigned[i-1] = m.text(v), v
}

func (m *machine) setCount(n int) {
	if n < 0 {
		m.fail("NF is set to a negative value")
	} else if n > m.count() || n > cap(m.assigned) {
		m.Allocate(48 * min(n, 1<<50))
	}
	clear(m.fields[min(n, len(m.fields)):])
	m.fields = append(m.fields[:min(n, len(m.fields))], make([]string, max(n-len(m.fields), 0))...)
	for m.assigned = m.assigned[:min(n, len(m.assigned))]; len(m.assigned) < n; {
		m.assigned = append(m.assigned, partOfInput(m.fields[len(m.assigned)]))
	}
	m.stale, m.joiner = true, m.text(m.ofs.value)
}

// cut appends the fields of s, by a regular expression or else by the rules for FS.
func (m *machine) cut(fields []string, s, separator string, re *regex.Regexp) []string {
	add := func(field string) {
		if len(fields) == cap(fields) {
			m.Allocate(32 * len(fields))
		}
		fields = append(fields, field)
	}
	switch {
	case s == "":
	case re != nil || len(separator) > 1:
		if re == nil {
			re = m.regexp(separator)
		}
		from := 0
		for start, end := m.findSeparator(re, s, 0); start >= 0; start, end = m.findSeparator(re, s, from) {
			add(s[from:start])
			from = end
		}
		add(s[from:])
	case separator == " ":
		for i := 0; i < len(s); i++ {
			start := i
			for i < len(s) && !isBlank(s[i]) {
				i++
			}
			if i > start {
				add(s[start:i])
			}
		}
	case separator == "":
		for s != "" {
			n := m.skip(s, 1)
			add(s[:n])
			s = s[n:]
		}
	default:
		start, b := 0, separator[0]
		for i := range len(s) {
			if s[i] == b {
				add(s[start:i])
				start = i + 1
			}
		}
		add(s[start:])
	}
	return fields
}
