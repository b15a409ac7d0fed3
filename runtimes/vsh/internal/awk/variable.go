package awk

import "slices"

// hasCell reports whether an expression is an element or a variable, other than NF.
func (c *compiler) hasCell(n *node) bool {
	return n.op == opElement || n.op == tokenName && (n.text != "NF" || slices.Contains(c.params, n.text))
}

// use notes that a name is used as an array or as a scalar.
func (c *compiler) use(n *node, asArray bool) {
	name := n.text
	if n.op != tokenName {
		return
	}
	if slices.Contains(c.params, name) {
		name = " " + name
	} else if (name == "SYMTAB" || name == "FUNCTAB") && c.dialect != mawk {
		c.fail("%s is not supported", name)
	}
	if was, used := c.isArray[name]; used && was != asArray {
		c.fail("%s is used both as an array and as a scalar", n.text)
	}
	c.isArray[name] = asArray
}

// fixed returns the cell of a global scalar, which is known before the program runs, or nil.
func (c *compiler) fixed(n *node) *cell {
	if n.op != tokenName || n.text == "NF" || isSplitter(n.text) || slices.Contains(c.params, n.text) {
		return nil
	}
	c.use(n, false)
	return c.global(n.text)
}

func (c *compiler) cell(n *node) func() *cell {
	m := c.machine
	if n.op == opElement {
		subscript := c.subscript(n.args)
		return func() *cell { return m.element(subscript()) }
	} else if i := slices.Index(c.params, n.text); i >= 0 {
		return func() *cell { return &m.frame[i] }
	}
	global := m.global(n.text)
	return func() *cell { return global }
}

func (c *compiler) array(n *node) func() *array {
	if !c.hasCell(n) {
		c.fail("the name of an array is expected, not %s", n.op)
	}
	c.use(n, true)
	m, variable := c.machine, c.cell(n)
	return func() *array { return m.arrayOf(variable()) }
}

// subscript compiles an array and the subscripts that follow it.
func (c *compiler) subscript(args []*node) func() (*array, key) {
	m, a, k := c.machine, c.array(args[0]), c.key(args[1:])
	if args[0].text == "PROCINFO" && args[0].op == tokenName {
		return func() (*array, key) { return a(), m.procinfoKey(a(), k()) }
	}
	if args[0].op != opElement {
		return func() (*array, key) { return a(), k() }
	}
	// A call in the subscript may delete an inner array, which a census must still find.
	return func() (*array, key) {
		inner := a()
		m.frames = append(m.frames, []cell{{array: inner}})
		at := k()
		m.frames = slices.Delete(m.frames, len(m.frames)-1, len(m.frames))
		return inner, at
	}
}

func (c *compiler) key(subscripts []*node) func() key {
	m := c.machine
	if len(subscripts) > 1 {
		parts := []*node{subscripts[0]}
		for _, next := range subscripts[1:] {
			parts = append(parts, &node{op: tokenName, text: "SUBSEP"}, next)
		}
		subscripts = []*node{{op: opConcat, args: parts}}
	}
	subscript := c.value(subscripts[0])
	return func() key {
		v := subscript()
		if v.kind == numeric && v.n >= 1 && v.n < 1e9 && float64(int(v.n)) == v.n {
			return key{index: int(v.n)}
		}
		return textKey(m.text(v))
	}
}

// place is where an assignment goes: a cell, or else a field, or NF.
type place struct {
	cell    *cell
	field   int
	isCount bool
	// splitter says that the cell is FS, FPAT or FIELDWIDTHS.
	splitter bool
}

func (m *machine) globalPlace(name string) place {
	return place{cell: m.global(name), splitter: isSplitter(name)}
}

func (c *compiler) place(n *node) func() place {
	switch n = ungroup(n); {
	case c.hasCell(n):
		c.use(n, false)
		variable, splitter := c.cell(n), n.op == tokenName && isSplitter(n.text) && !slices.Contains(c.params, n.text)
		return func() place { return place{cell: variable(), splitter: splitter} }
	case n.op == "$":
		index := c.number(n.args[0])
		return func() place { return place{field: integer(index())} }
	case n.op != tokenName:
		c.fail("cannot assign to %s", n.op)
	}
	return func() place { return place{isCount: true} }
}

func (m *machine) load(p place) value {
	switch {
	case p.cell != nil:
		return p.cell.value
	case p.isCount:
		return number(float64(m.count()))
	}
	return m.field(p.field)
}

func (m *machine) store(p place, v value) {
	switch {
	case p.cell != nil:
		if p.cell.value = v; p.splitter {
			m.splitter = p.cell
		}
	case p.isCount:
		m.setCount(integer(v.number()))
	default:
		m.setField(p.field, v)
	}
}

func (c *compiler) setter(n *node) func(value) {
	if global := c.fixed(n); global != nil {
		return func(v value) { global.value = v }
	}
	m, target := c.machine, c.place(n)
	return func(v value) { m.store(target(), v) }
}

func (c *compiler) assignment(n *node) func() value {
	m, from := c.machine, c.value(n.args[1])
	if global := c.fixed(n.args[0]); global != nil {
		return func() value {
			global.value = from()
			return global.value
		}
	}
	target := c.place(n.args[0])
	return func() value {
		v, p := holding(m, from(), target)
		m.store(p, v)
		return v
	}
}

// update compiles += and the like. With old, it yields the value from before.
func (c *compiler) update(target *node, op byte, operand func() float64, old bool) func() float64 {
	m := c.machine
	if global := c.fixed(target); global != nil && op == '+' {
		return func() float64 {
			by, before := operand(), global.number()
			if global.value = number(before + by); old {
				return before
			}
			return global.n
		}
	}
	where := c.place(target)
	return func() float64 {
		by, p := operand(), where()
		before := m.load(p).number()
		after := m.calculate(op, before, by)
		if m.store(p, number(after)); old {
			return before
		}
		return after
	}
}
