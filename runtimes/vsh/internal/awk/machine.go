package awk

import (
	"fmt"
	"math/rand/v2"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/guard"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// flow is how a statement ends. It is also the panic by which next and exit leave a function.
type flow int

const (
	onward flow = iota
	breaking
	continuing
	returning
	nextRecord
	nextFile
	exiting
)

type statement func() flow

// machine is the state of a running program.
type machine struct {
	guard.Guard
	call *command.Call

	globals map[string]*cell
	// The variables that the machine itself uses.
	nr, fnr, fs, ofs, rs, ors, rt, subsep, convfmt, ofmt, filename, rstart, rlength, ignoreCase *cell

	frame  []cell
	frames [][]cell // also of the calls whose arguments are being evaluated
	// depth counts the calls under way, and height is that of their syntax trees.
	depth, height int
	result        value
	status        int

	record
	streams
	patterns [2]map[string]*regex.Regexp // minding case, and ignoring it
	stack    []value                     // operands that wait for others
	pieces   []string                    // of the concatenation at hand
	listings [][]key                     // of the for-in loops under way
	scratch  []byte
	seed     float64
	random   *rand.Rand
}

func (m *machine) fail(format string, args ...any) { m.Must(fmt.Errorf(format, args...)) }

func (m *machine) global(name string) *cell {
	if m.globals[name] == nil {
		m.globals[name] = &cell{}
	}
	return m.globals[name]
}

func (m *machine) compileRegexp(pattern string, ignoreCase bool) *regex.Regexp {
	re, err := regex.Compile(m.call.Context, pattern, regex.Options{Syntax: regex.Awk, Bytes: true, IgnoreCase: ignoreCase, Reserve: m.call.Reserve})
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
	for ; from < len(s); from = end + 1 {
		var err error
		start, end, err = re.Find(s, from)
		if m.Must(err); start != end || start < 0 {
			return start, end
		}
	}
	return -1, -1
}
