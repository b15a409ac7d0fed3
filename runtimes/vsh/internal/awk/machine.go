package awk

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// abort is the panic that carries an error out of the parser or the closures,
// which would be much slower if each returned one.
type abort struct{ error }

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
	call     *command.Call
	stopped  atomic.Bool
	watchdog *command.Watchdog
	// allocated counts down to the next census, which has last found reserved bytes.
	allocated, reserved int

	globals map[string]*cell
	// The variables that the machine itself uses.
	nr, fnr, fs, ofs, rs, ors, rt, subsep, convfmt, ofmt, filename, rstart, rlength, ignoreCase *cell

	frame  []cell
	frames [][]cell
	height int // of the syntax trees of the calls under way
	result value
	status int

	record
	streams
	patterns [2]map[string]*regex.Regexp // minding case, and ignoring it
	stack    []value                     // the arguments of printf
	pieces   []string                    // the operands of concatenations
	tail     []byte                      // the last long concatenation, with room to go on
	scratch  []byte
	seed     float64
	random   *rand.Rand
}

func (m *machine) fail(format string, args ...any) { panic(abort{fmt.Errorf(format, args...)}) }

func (m *machine) must(err error) {
	if err != nil {
		panic(abort{err})
	}
}

func (m *machine) check() {
	if m.stopped.Load() {
		m.must(m.call.Err())
	}
}

// round is for a loop that begins its nth round.
func (m *machine) round(n int64) {
	if m.check(); n > m.call.Budget.Limits.LoopIterations {
		m.must(m.call.Budget.Loop(n))
	}
}

// allocate is for n bytes that are about to be used. Counting each assignment
// would be slow, so what the variables hold is counted now and then. The watchdog
// covers what no variable holds, such as the operands of calls under way.
func (m *machine) allocate(n int) {
	m.must(m.watchdog.Add(int64(n)))
	if m.allocated -= n; m.allocated < 0 {
		m.census()
	}
}

func (m *machine) census() {
	m.check()
	held, visited := len(m.line)+16*cap(m.fields), len(m.globals)
	for _, c := range m.globals {
		held += c.size()
	}
	// Parameters mostly share their text with the caller, so only their arrays count.
	for _, frame := range m.frames {
		for i := range frame {
			held, visited = held+frame[i].size()-len(frame[i].s), visited+1
		}
	}
	m.call.Release(int64(m.reserved))
	m.reserved = 0
	m.must(m.call.Reserve(int64(held)))
	m.reserved, m.allocated = held, held/2+64*visited+64<<10
}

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
	m.must(err)
	return matched
}

// findSeparator returns the first match from a position on that is not empty.
func (m *machine) findSeparator(re *regex.Regexp, s string, from int) (start, end int) {
	for ; from < len(s); from = end + 1 {
		var err error
		start, end, err = re.Find(s, from)
		if m.must(err); start != end || start < 0 {
			return start, end
		}
	}
	return -1, -1
}

// join concatenates. Adding to the last long result extends it in place, so that
// building a string piece by piece takes linear time.
func (m *machine) join(pieces []string) string {
	const long = 256
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	out, first := m.tail, pieces[0]
	extends := len(first) >= long && first == regex.View(out)
	if extends && size <= cap(out) {
		pieces = pieces[1:]
	} else {
		room := size
		if extends {
			room += size / 4
		}
		m.allocate(room)
		out = make([]byte, 0, room)
	}
	for _, piece := range pieces {
		out = append(out, piece...)
	}
	if size >= long {
		m.tail = out
	}
	return regex.View(out)
}

// grow is append for a result that may outgrow the memory limit.
func (m *machine) grow(out []byte, s string) []byte {
	if size := len(out) + len(s); size > cap(out) {
		m.allocate(size)
	}
	return append(out, s...)
}

// finish copies a result out of the scratch buffer.
func (m *machine) finish(out []byte) string {
	m.allocate(len(out))
	m.scratch = out[:0]
	return string(out)
}
