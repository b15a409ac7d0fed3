package bc

import (
	"bufio"
	"cmp"
	"fmt"
	"math/big"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// machine is the state of a running program.
type machine struct {
	call *command.Call
	out  *bufio.Writer
	// A line is broken with a backslash at lineLength, unless that is 0.
	column, lineLength int

	scale, inputBase int
	outputBase       int
	// variables also has the elements of arrays, as "name[index".
	variables map[string]*number
	functions map[string]*function
	calls     int64
	result    *number
}

type function struct {
	// locals begins with the parameters.
	locals     []string
	parameters int
	body       statement
}

func (m *machine) apply(operator string, left *number, right expression) *number {
	result, err := calculate(operator, left, right(), m.scale)
	must(cmp.Or(err, m.call.Err()))
	if result.size() > maxDigits {
		must(errTooLong)
	}
	return result
}

// setting returns a variable that the machine obeys, with its range, or nil.
func (m *machine) setting(name string) (value *int, lowest, highest int) {
	switch name {
	case "scale":
		return &m.scale, 0, maxDigits
	case "ibase":
		return &m.inputBase, 2, 36
	case "obase":
		return &m.outputBase, 2, 16
	}
	return nil, 0, 0
}

func (m *machine) get(key string) *number {
	if setting, _, _ := m.setting(key); setting != nil {
		return integer(*setting)
	}
	return cmp.Or(m.variables[key], &number{})
}

func (m *machine) set(key string, value *number) *number {
	if setting, lowest, highest := m.setting(key); setting != nil {
		if value.int() < lowest || value.int() > highest {
			must(fmt.Errorf("%s must be from %d to %d", key, lowest, highest))
		}
		*setting = value.int()
		return value
	}
	must(m.call.Reserve(value.bytes()))
	if old := m.variables[key]; old != nil {
		m.call.Release(old.bytes())
	}
	m.variables[key] = value
	return value
}

func (n *number) bytes() int64 { return int64(128 + n.digits.BitLen()/8) }

// callFunction gives locals dynamic scope, as bc does: they hide the variables of their names until the call returns.
func (m *machine) callFunction(name string, args []expression) *number {
	values := make([]*number, len(args))
	for i, arg := range args {
		values[i] = arg()
	}
	f := m.functions[name]
	if f == nil {
		return m.builtin(name, values)
	} else if len(args) != f.parameters {
		must(fmt.Errorf("%s takes %d arguments", name, f.parameters))
	}
	m.calls++
	defer func() { m.calls-- }()
	must(cmp.Or(m.call.Budget.Depth(m.calls), m.call.Err()))
	for i, local := range f.locals {
		hidden := m.get(local)
		must(m.call.Reserve(hidden.bytes()))
		defer func() {
			m.call.Release(hidden.bytes())
			m.set(local, hidden)
		}()
		m.set(local, integer(0))
		if i < len(values) {
			m.set(local, values[i])
		}
	}
	if f.body() != returning {
		return integer(0)
	}
	return m.result
}

func (m *machine) builtin(name string, args []*number) *number {
	switch {
	case len(args) != 1:
	case name == "sqrt":
		root, err := squareRoot(args[0], m.scale)
		must(err)
		return root
	case name == "scale":
		return integer(args[0].scale)
	case name == "length":
		return integer(max(len(new(big.Int).Abs(&args[0].digits).String()), args[0].scale))
	}
	panic(failure{fmt.Errorf("the function %s is not defined", name)})
}

func (m *machine) show(n *number) {
	m.write(m.set("last", n).text(m.outputBase))
}

func (m *machine) write(text string) {
	for _, b := range []byte(text) {
		if m.column++; b == '\n' {
			m.column = 0
		} else if m.column == m.lineLength-1 {
			_, _ = m.out.WriteString("\\\n") // the next write meets the error again
			m.column = 1
		}
		must(m.out.WriteByte(b))
	}
}
