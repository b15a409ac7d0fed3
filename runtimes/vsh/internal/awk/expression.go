package awk

import (
	"math"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// An expression is compiled for the type that its place needs: a value, a
// number, a string or a condition. Each kind of expression is native to one of them.

func isCondition(n *node) bool {
	switch n.op {
	case "&&", "||", "!", "<", "<=", "==", "!=", ">=", ">", "~", "!~", "in", opRegex:
		return true
	}
	return false
}

func isNumeric(n *node) bool {
	switch n.op {
	case tokenNumber, "+", "-", "*", "/", "%", "^", opNegate, opPlus, opPostfix, "getline":
		return true
	case "=":
		return n.text != ""
	}
	return isCondition(n)
}

func (c *compiler) value(n *node) func() value {
	m := c.machine
	if n = ungroup(n); isNumeric(n) {
		f := c.number(n)
		return func() value { return number(f()) }
	} else if global := c.fixed(n); global != nil {
		return func() value { return global.value }
	}
	switch n.op {
	case tokenString, opConcat:
		f := c.string(n)
		return func() value { return text(f()) }
	case tokenName, opElement:
		if !c.hasCell(n) {
			return func() value { return number(float64(m.count())) }
		}
		c.use(n, false)
		variable := c.cell(n)
		return func() value { return variable().value }
	case "$":
		if n.args[0].op == tokenNumber {
			i := integer(text(n.args[0].text).number())
			return func() value { return m.field(i) }
		}
		index := c.number(n.args[0])
		return func() value { return m.field(integer(index())) }
	case "=":
		return c.assignment(n)
	case "?":
		condition, then, otherwise := c.condition(n.args[0]), c.value(n.args[1]), c.value(n.args[2])
		return func() value {
			if condition() {
				return then()
			}
			return otherwise()
		}
	case tokenCall, tokenBuiltin:
		if n.op == tokenCall || c.functions[n.text] != nil {
			return c.callFunction(n)
		}
		return c.builtin(n)
	}
	c.fail("syntax error: a list in parentheses is not a value")
	return nil
}

func (c *compiler) string(n *node) func() string {
	m := c.machine
	switch n = ungroup(n); n.op {
	case tokenString:
		return func() string { return n.text }
	case opConcat:
		parts := each(n.args, c.value)
		return func() string {
			operands, pieces := m.arguments(parts), m.pieces[:0]
			for _, v := range operands {
				pieces = append(pieces, m.text(v))
			}
			joined := m.Join(pieces[0], pieces[1:]...)
			for i := range pieces {
				operands[i].s, pieces[i] = "", ""
			}
			m.pieces = pieces
			return joined
		}
	}
	v := c.value(n)
	return func() string { return m.text(v()) }
}

// calculate is [arithmetic], but for gawk's refusal to divide by zero.
func (m *machine) calculate(op byte, a, b float64) float64 {
	if b == 0 && m.dialect == gawk && (op == '/' || op == '%') {
		m.fail("division by zero attempted")
	}
	return arithmetic(op, a, b)
}

func arithmetic(op byte, a, b float64) float64 {
	switch op {
	case '+':
		return a + b
	case '-':
		return a - b
	case '*':
		return a * b
	case '/':
		return a / b
	case '^':
		return math.Pow(a, b)
	}
	if x, y := int64(a), int64(b); y > 0 && x >= 0 && float64(x) == a && float64(y) == b && a < 1<<53 {
		return float64(x % y) // math.Mod is slow
	}
	return math.Mod(a, b)
}

func (c *compiler) number(n *node) func() float64 {
	if n = ungroup(n); isCondition(n) {
		f := c.condition(n)
		return func() float64 { return truth(f()) }
	} else if global := c.fixed(n); global != nil {
		return func() float64 { return global.number() }
	} else if !isNumeric(n) {
		v := c.value(n)
		return func() float64 { return v().number() }
	}
	switch n.op {
	case tokenNumber:
		constant := text(n.text).number()
		return func() float64 { return constant }
	case opPlus:
		return c.number(n.args[0])
	case opNegate:
		f := c.number(n.args[0])
		return func() float64 { return -f() }
	case opPostfix:
		by := arithmetic(n.text[0], 0, 1)
		return c.update(n.args[0], '+', func() float64 { return by }, true)
	case "=":
		return c.update(n.args[0], n.text[0], c.number(n.args[1]), false)
	case "getline":
		return c.getline(n)
	}
	a, b, op := c.number(n.args[0]), c.number(n.args[1]), n.op[0]
	switch op {
	case '+':
		return func() float64 { return a() + b() }
	case '-':
		return func() float64 { return a() - b() }
	case '*':
		return func() float64 { return a() * b() }
	}
	return func() float64 { return c.calculate(op, a(), b()) }
}

func (c *compiler) condition(n *node) func() bool {
	m := c.machine
	if n = ungroup(n); !isCondition(n) {
		v := c.value(n)
		return func() bool { return v().isTrue() }
	}
	switch n.op {
	case "!":
		f := c.condition(n.args[0])
		return func() bool { return !f() }
	case "&&":
		a, b := c.condition(n.args[0]), c.condition(n.args[1])
		return func() bool { return a() && b() }
	case "||":
		a, b := c.condition(n.args[0]), c.condition(n.args[1])
		return func() bool { return a() || b() }
	case "in":
		subscript := c.subscript(n.args)
		return func() bool {
			a, k := subscript()
			return a.find(k) != nil
		}
	case opRegex:
		re := c.pattern(n)
		return func() bool { return m.matches(re(), m.whole()) }
	case "~", "!~":
		subject, re, want := c.value(n.args[0]), c.pattern(n.args[1]), n.op == "~"
		return func() bool {
			s, pattern := holding(m, subject(), re)
			return m.matches(pattern, m.text(s)) == want
		}
	}
	return c.comparison(n)
}

func (c *compiler) comparison(n *node) func() bool {
	m, a, b := c.machine, c.value(n.args[0]), c.value(n.args[1])
	less, equal, greater := n.op[0] == '<' || n.op == "!=", len(n.op) == 2 && n.op != "!=", n.op[0] == '>' || n.op == "!="
	return func() bool {
		x, y := a(), value{}
		if x.s == "" {
			y = b()
		} else {
			x, y = holding(m, x, b)
		}
		if x.kind != numeric || y.kind != numeric {
			x.n, y.n = float64(m.compare(x, y)), 0
		}
		if x.n < y.n {
			return less
		} else if x.n > y.n {
			return greater
		}
		return equal
	}
}

// pattern compiles an expression that stands for a regular expression.
func (c *compiler) pattern(n *node) func() *regex.Regexp {
	m := c.machine
	if n.op != opRegex {
		source := c.string(n)
		return func() *regex.Regexp { return m.regexp(source()) }
	}
	re := m.compileRegexp(n.text, false)
	return func() *regex.Regexp {
		if m.ignoreCase.kind != unset {
			return m.regexp(n.text)
		}
		return re
	}
}
