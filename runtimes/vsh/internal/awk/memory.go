package awk

import (
	"strings"
	"unsafe"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/guard"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// What things cost beside their text.
const (
	cellBytes    = int(unsafe.Sizeof(cell{}))
	valueBytes   = int(unsafe.Sizeof(value{}))
	keyBytes     = int(unsafe.Sizeof(key{}))
	elementBytes = 120
)

// census counts what a program can reach. Whatever is held while an expression
// is evaluated must be in its sight: see [holding].
type census struct {
	*guard.Census
	*machine
	arrays map[*array]bool
	todo   []*array
	copied int
}

func (m *machine) countHeld(total *guard.Census) {
	c := census{Census: total, machine: m, arrays: map[*array]bool{}}
	for _, global := range m.globals {
		c.cell(global)
	}
	for _, frame := range m.frames {
		c.Bytes += cellBytes * len(frame)
		for i := range frame {
			c.cell(&frame[i])
		}
	}
	for len(c.todo) > 0 {
		a := c.todo[len(c.todo)-1]
		c.todo = c.todo[:len(c.todo)-1]
		c.array(a)
	}
	for _, keys := range m.listings {
		c.Bytes += keyBytes * len(keys)
		for _, k := range keys {
			c.Text(k.name)
		}
	}
	// The arguments of a built-in function lie past the end of the stack.
	for _, values := range [][]value{m.stack[:cap(m.stack)], m.assigned[:cap(m.assigned)]} {
		c.Bytes += valueBytes * cap(values)
		for i := range values {
			c.value(&values[i])
		}
	}
	m.lastASCII = ""
	c.Text(m.line)
	c.Bytes += 16*cap(m.fields) + cap(m.scratch)
}

// value gives a part bytes of its own, since it would keep the whole alive uncounted.
func (c *census) value(v *value) {
	if v.part {
		c.Check()
		// Many may share one part, so the copies can be much more than was allocated.
		if c.copied += len(v.s); c.copied > c.Reserved() {
			c.Must(c.call.Budget.Fits(int64(c.copied - c.Reserved())))
		}
		v.s, v.part = strings.Clone(v.s), false
	}
	c.Text(v.s)
}

func (c *census) cell(of *cell) {
	c.value(&of.value)
	if a := of.array; a != nil && !c.arrays[a] {
		c.arrays[a], c.todo = true, append(c.todo, a)
	}
}

func (c *census) array(a *array) {
	c.Bytes += elementBytes
	for _, list := range [][]*element{a.dense, a.order} {
		c.Bytes += 8 * cap(list)
		for _, e := range list {
			if e != nil {
				c.Bytes += elementBytes
				c.Text(e.key)
				c.cell(&e.cell)
			}
		}
	}
}

// holding keeps a value in the sight of a census while something else is evaluated.
func holding[T any](m *machine, v value, evaluate func() T) (value, T) {
	at := len(m.stack)
	m.stack = append(m.stack, v)
	result := evaluate()
	v, m.stack = m.stack[at], m.stack[:at]
	return v, result
}

// grow is append for a result that may outgrow the memory limit.
func (m *machine) grow(out []byte, s string) []byte {
	if len(out)+len(s) > cap(out) {
		out = m.enlarge(out, len(s))
	}
	return append(out, s...)
}

func (m *machine) enlarge(out []byte, n int) []byte {
	m.Allocate(len(out) + n)
	out, err := command.Grow(m.call.Budget, out, n)
	m.Must(err)
	return out
}

// finish copies a result out of the scratch buffer.
func (m *machine) finish(out []byte) string {
	const long = 64 << 10
	if len(out) > long && cap(out) <= len(out)+len(out)/4 { // it takes the buffer with it
		m.scratch = nil
		m.Allocate(cap(out))
		return regex.View(out)
	}
	m.scratch = out[:0]
	m.Allocate(len(out))
	return string(out)
}
