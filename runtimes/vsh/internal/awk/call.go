package awk

// maxHeight bounds Go's stack whatever the limit on calls is.
const maxHeight = 500_000

// arguments evaluates onto the stack, and returns what it has added. That lasts
// until the next expression is evaluated.
func (m *machine) arguments(args []func() value) []value {
	base := len(m.stack)
	for _, arg := range args {
		v := arg()
		m.stack = append(m.stack, v)
	}
	values := m.stack[base:]
	m.stack = m.stack[:base]
	return values
}

func (c *compiler) callFunction(n *node) func() value {
	m, f := c.machine, c.functions[n.text]
	if f == nil {
		m.fail("function %s is never defined", n.text)
	} else if len(n.args) > len(f.params) {
		m.fail("too many arguments in a call of %s", n.text)
	}
	args := each(n.args, c.argument)
	return func() value {
		var frame []cell
		if last := len(f.spare) - 1; last >= 0 {
			frame, f.spare = f.spare[last], f.spare[:last]
		} else {
			m.Allocate(cellBytes * len(f.params))
			frame = make([]cell, len(f.params))
		}
		m.frames = append(m.frames, frame)
		for i, arg := range args {
			arg(&frame[i])
		}
		outer := m.frame
		m.frame, m.depth, m.height = frame, m.depth+1, m.height+f.body.height+1
		m.Check()
		if m.Must(m.call.Budget.Depth(int64(m.depth))); m.height > maxHeight {
			m.fail("the calls of %s are nested too deeply", n.text)
		}
		ended := f.run()
		clear(frame)
		m.frame, m.frames, f.spare = outer, m.frames[:len(m.frames)-1], append(f.spare, frame)
		m.depth, m.height = m.depth-1, m.height-f.body.height-1
		if ended > returning {
			panic(ended)
		} else if ended != returning {
			return value{}
		}
		return m.result
	}
}

// argument passes a scalar by value, and an array, or what may become one, by reference.
func (c *compiler) argument(n *node) func(param *cell) {
	if !c.hasCell(n) {
		v := c.value(n)
		return func(param *cell) { param.value = v() }
	}
	variable := c.cell(n)
	return func(param *cell) {
		if from := variable(); from.kind == unset {
			param.array, param.caller = from.array, from
		} else {
			param.value = from.value
		}
	}
}
