package awk

import (
	"strconv"
	"strings"
)

// splitting is gawk's other ways to find fields. Of FS, FPAT and FIELDWIDTHS, the one that was assigned last holds.
type splitting struct {
	fpat, widths, splitter *cell
}

func isSplitter(name string) bool { return name == "FS" || name == "FPAT" || name == "FIELDWIDTHS" }

func (m *machine) prepareSplitting() {
	m.fpat, m.widths, m.splitter = m.global("FPAT"), m.global("FIELDWIDTHS"), m.fs
	if m.dialect == gawk {
		m.fpat.value = text("[^[:space:]]+")
	}
}

func (m *machine) splitByContent(rule string) {
	if m.splitBy == m.widths {
		m.splitByWidths(rule)
	} else {
		m.splitByPattern(rule)
	}
}

func (m *machine) addField(field string) {
	if len(m.fields) == cap(m.fields) {
		m.Allocate(32 * len(m.fields))
	}
	m.fields = append(m.fields, field)
}

// splitByPattern makes a field of each match, but for an empty one right after a field.
func (m *machine) splitByPattern(pattern string) {
	re, s := m.regexp(pattern), m.line
	for from, last := 0, -1; from <= len(s) && s != ""; {
		start, end, err := re.Find(s, from)
		if m.Must(err); start < 0 {
			return
		}
		if end > last {
			m.addField(s[start:end])
		}
		from, last = max(end, start+re.Width(s, start)), end
	}
}

// splitByWidths takes a list of WIDTH or SKIP:WIDTH, where the last width may be * for the rest.
func (m *machine) splitByWidths(list string) {
	rest, ended := m.line, false
	for entry := range strings.FieldsSeq(list) {
		before, width, skips := strings.Cut(entry, ":")
		if !skips {
			before, width = "0", before
		}
		skipped, skipErr := strconv.ParseUint(before, 10, 31)
		n, err := strconv.ParseUint(width, 10, 31)
		if width == "*" {
			n, err = uint64(len(rest)+1), nil
		}
		if skipErr != nil || err != nil || n == 0 || ended {
			m.fail("invalid FIELDWIDTHS value, near %.100q", entry)
		}
		if ended = width == "*"; rest != "" {
			rest = rest[m.skip(rest, int(skipped)):]
			end := m.skip(rest, int(n))
			m.addField(rest[:end])
			rest = rest[end:]
		}
	}
}
