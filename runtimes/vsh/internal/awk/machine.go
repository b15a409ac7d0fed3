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
	nr, fnr, fs, ofs, rs, ors, rt, subsep, convfmt, ofmt, filename, rstart, rlength, ignoreCase, errno *cell

	dialect dialect
	// wide says that text is UTF-8 characters, and not bytes.
	wide bool
	// onBeginFile and onEndFile are nil in a program that has no such rules.
	onBeginFile, onEndFile statement
	inFileRule             bool

	frame  []cell
	frames [][]cell // also of the calls whose arguments are being evaluated
	// depth counts the calls under way, and height is that of their syntax trees.
	depth, height int
	result        value
	status        int

	record
	splitting
	lastASCII string // a long text that is known to have only ASCII
	streams
	editing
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
