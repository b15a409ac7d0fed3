// Package bc has the calculator bc, with GNU's common extensions. Each line is compiled to closures, and then run.
package bc

import (
	"bufio"
	"cmp"
	_ "embed"
	"errors"
	"io"
	"strconv"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

//go:embed math.bc
var mathLibrary string

const help = `Usage: bc [-l] [-q] [FILE]...
Calculate with numbers of any length, from the files and then stdin.
  -l  set scale to 20, and define s, c, a, l and e: sine, cosine, arctangent, logarithm and exponential
`

// Commands returns bc.
func Commands() []command.Command { return []command.Command{{Name: "bc", Help: help, Run: run}} }

// The package's own panics, which [parser.runLine] turns back into results.
type (
	syntaxError string
	failure     struct{ error }
	stop        struct{}
)

var errStopped = errors.New("the program has ended")

func must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func run(c *command.Call) error {
	if asked, err := gnu.AnswerVersion(c, "bc"); asked {
		return err
	}
	flags, err := command.ParseFlags("l|mathlib q|quiet", append(strings.Fields(c.Getenv("BC_ENV_ARGS")), c.Args[1:]...))
	if err != nil {
		return err
	}
	m := &machine{
		call: c, out: bufio.NewWriter(c.Stdout), lineLength: 70, inputBase: 10, outputBase: 10,
		variables: map[string]*number{}, functions: map[string]*function{},
	}
	if length, err := strconv.Atoi(c.Getenv("BC_LINE_LENGTH")); err == nil && (length == 0 || length > 2) {
		m.lineLength = length
	}
	if flags.Has("l") {
		err = m.runAll(strings.NewReader(mathLibrary), "the math library")
	}
	for _, name := range append(flags.Operands, "-") {
		if err == nil {
			err = m.runFile(name)
		}
	}
	if errors.Is(err, errStopped) {
		err = nil
	}
	return cmp.Or(err, m.out.Flush())
}

func (m *machine) runFile(name string) error {
	f, err := m.call.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	if name == "-" {
		name = "(standard_in)"
	}
	return m.runAll(f, name)
}

func (m *machine) runAll(source io.Reader, name string) error {
	p := &parser{machine: m, lexer: &lexer{lines: m.call.Lines(source), call: m.call}}
	defer p.lines.Close()
	for {
		more, err := p.runLine()
		if flushed := m.out.Flush(); flushed != nil || m.call.Err() != nil || errors.Is(err, errStopped) || errors.Is(err, syscall.EISDIR) {
			return cmp.Or(flushed, m.call.Err(), err)
		}
		// As in GNU's bc, an error ends only its line, and leaves the exit code at 0.
		if err != nil {
			m.call.Warnf("%s %d: %v", name, p.line, err)
		}
		m.call.Release(p.held)
		if p.held = 0; !more {
			return nil
		}
	}
}

func (p *parser) runLine() (more bool, err error) {
	defer func() {
		switch reason := recover().(type) {
		case nil:
		case stop:
			err = errStopped
		case failure:
			err = reason.error
		case syntaxError:
			err, p.rest, p.token = errors.New(string(reason)), "", ""
		default:
			panic(reason)
		}
	}()
	if more = true; p.peek() == endOfInput {
		return false, nil
	}
	p.sequence("\n", endOfInput)()
	return true, nil
}
