package awk

import (
	"slices"
	"strconv"
)

// maxHeight bounds Go's stack whatever the limit on calls is.
const maxHeight = 500_000

// compiler turns syntax into closures over a machine.
type compiler struct {
	*machine
	functions map[string]*function
	params    []string
	// isArray has how each name in sight has been used. A parameter's has a space before it.
	isArray map[string]bool
}

func compile(m *machine, prog program) (begin, rules, end statement) {
	c := &compiler{machine: m, functions: prog.functions, isArray: map[string]bool{"ARGV": true, "ENVIRON": true}}
	for _, f := range prog.functions {
		c.params = f.params
		f.run = c.statement(f.body)
		for _, name := range f.params {
			delete(c.isArray, " "+name)
		}
	}
	c.params = nil
	return inOrder(each(prog.begin, c.statement)), inOrder(each(prog.rules, c.rule)), inOrder(each(prog.end, c.statement))
}

func each[From, To any](list []From, convert func(From) To) []To {
	out := make([]To, len(list))
	for i, item := range list {
		out[i] = convert(item)
	}
	return out
}

func inOrder(list []statement) statement {
	if len(list) == 1 {
		return list[0]
	}
	return func() flow {
		for _, s := range list {
			if ended := s(); ended != onward {
				return ended
			}
		}
		return onward
	}
}

func (c *compiler) rule(r rule) statement {
	if r.from == nil {
		return c.statement(r.action)
	} else if r.to == nil {
		return c.statement(&node{op: "if", args: []*node{r.from, r.action, nil}})
	}
	from, to, action, within := c.condition(r.from), c.condition(r.to), c.statement(r.action), false
	return func() flow {
		if !within && !from() {
			return onward
		}
		within = !to()
		return action()
	}
}

func (c *compiler) statement(n *node) statement {
	m := c.machine
	if n == nil {
		return func() flow { return onward }
	}
	switch n.op {
	case opBlock:
		return inOrder(each(n.args, c.statement))
	case "if":
		condition, then, otherwise := c.condition(n.args[0]), c.statement(n.args[1]), c.statement(n.args[2])
		return func() flow {
			if condition() {
				return then()
			}
			return otherwise()
		}
	case "for", "do":
		return c.loop(n)
	case opForIn:
		return c.forIn(n)
	case "break", "continue", "next", "nextfile":
		ended := map[string]flow{"break": breaking, "continue": continuing, "next": nextRecord, "nextfile": nextFile}[n.op]
		return func() flow { return ended }
	case "exit":
		if n.args[0] == nil {
			return func() flow { return exiting }
		}
		code := c.number(n.args[0])
		return func() flow { m.status = integer(code()); return exiting }
	case "return":
		result := func() value { return value{} }
		if n.args[0] != nil {
			result = c.value(n.args[0])
		}
		return func() flow { m.result = result(); return returning }
	case "delete":
		if target := n.args[0]; target.op == opElement {
			subscript := c.subscript(target.args)
			return func() flow {
				a, k := subscript()
				a.delete(k)
				return onward
			}
		}
		a := c.array(n.args[0])
		return func() flow { *a() = array{}; return onward }
	case "print", "printf":
		return c.print(n)
	}
	if isNumeric(n) {
		run := c.number(n)
		return func() flow { run(); return onward }
	}
	run := c.value(n)
	return func() flow { run(); return onward }
}

func (c *compiler) loop(n *node) statement {
	m, first, step, body := c.machine, c.statement(n.args[0]), c.statement(n.args[2]), c.statement(n.args[3])
	condition, always := func() bool { return true }, n.op == "do"
	if n.args[1] != nil {
		condition = c.condition(n.args[1])
	}
	return func() flow {
		first()
		for round := int64(1); always && round == 1 || condition(); round++ {
			m.Round(round)
			if ended := body(); ended == breaking {
				break
			} else if ended > continuing {
				return ended
			}
			step()
		}
		return onward
	}
}

func (c *compiler) forIn(n *node) statement {
	m, set, a, body, settings := c.machine, c.setter(n.args[0]), c.array(n.args[1]), c.statement(n.args[2]), c.global("PROCINFO")
	return func() flow {
		order := ""
		if settings.array != nil {
			order = m.element(settings.array, key{name: "sorted_in"}).s
		}
		keys, outer := m.keys(a(), order), len(m.listings)
		m.listings = append(m.listings, keys)
		defer func() { m.listings = slices.Delete(m.listings, outer, len(m.listings)) }()
		for _, k := range keys {
			m.Check()
			set(text(k.String()))
			if ended := body(); ended == breaking {
				break
			} else if ended > continuing {
				return ended
			}
		}
		return onward
	}
}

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

func (c *compiler) print(n *node) statement {
	m, args, formatted := c.machine, each(n.args[1:], c.value), n.op == "printf"
	if len(args) == 0 {
		args = append(args, func() value { return m.field(0) })
	}
	var target func() string
	if n.args[0] != nil {
		target = c.string(n.args[0])
	}
	return func() flow {
		to := m.stdout
		if target != nil {
			to = m.output(n.text, target())
		}
		values, out := m.arguments(args), m.scratch[:0]
		if formatted {
			out = m.format(out, m.text(values[0]), values[1:])
		} else {
			out = m.appendLine(out, values)
		}
		m.scratch = out[:0]
		_, err := to.out.Write(out)
		if m.Must(err); to == m.stderr {
			_ = to.out.Flush() // there is nowhere to say that it failed
		}
		return onward
	}
}

func (m *machine) appendLine(out []byte, values []value) []byte {
	for i, v := range values {
		if i > 0 {
			out = m.grow(out, m.text(m.ofs.value))
		}
		switch {
		case v.kind != numeric:
			out = m.grow(out, v.s)
		case isWhole(v.n):
			out = strconv.AppendInt(out, int64(v.n), 10)
		default:
			out = m.grow(out, m.formatNumber(v.n, m.ofmt))
		}
	}
	return m.grow(out, m.text(m.ors.value))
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

// use notes that a name is used as an array or as a scalar.
func (c *compiler) use(n *node, asArray bool) {
	name := n.text
	if n.op != tokenName {
		return
	} else if slices.Contains(c.params, name) {
		name = " " + name
	}
	if was, used := c.isArray[name]; used && was != asArray {
		c.fail("%s is used both as an array and as a scalar", n.text)
	}
	c.isArray[name] = asArray
}
