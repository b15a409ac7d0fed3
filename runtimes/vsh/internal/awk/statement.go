package awk

import (
	"slices"
	"strconv"
)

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
	if prog.beginFile != nil {
		m.onBeginFile = inOrder(each(prog.beginFile, c.statement))
	}
	if prog.endFile != nil {
		m.onEndFile = inOrder(each(prog.endFile, c.statement))
	}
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
			order = m.setting("sorted_in")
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
