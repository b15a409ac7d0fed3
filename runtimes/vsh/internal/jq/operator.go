package jq

import (
	"math"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// vacant fills the spare room of an array. Whoever adds to the array first may use that room.
type vacant struct{}

func (m *machine) concatenate(a, b []any) []any {
	size := len(a) + len(b)
	if len(b) == 0 || size <= cap(a) && a[:size][len(a)] == (vacant{}) {
		return append(a, b...)
	}
	m.allocate(slotBytes * (size + size/4))
	out := append(append(make([]any, 0, size+size/4), a...), b...)
	for i := size; i < cap(out); i++ {
		out[:cap(out)][i] = vacant{}
	}
	return out
}

func (m *machine) merge(a, b *object, deep bool, depth int) *object {
	m.descend(depth)
	for key, value := range b.all() {
		if inner, ok := value.(*object); ok && deep {
			if outer, ok := a.get(key).(*object); ok {
				value = m.merge(outer, inner, true, depth+1)
			}
		}
		a = m.with(a, key, value)
	}
	return a
}

// operation is the quick way for operands that have one output each.
func (m *machine) operation(op gojq.Operator, left, right *filter) *filter {
	return computed(func(e *env, in any) (any, error) {
		b, err := right.one(e, in)
		if err != nil {
			return nil, err
		}
		mark := m.hold(b)
		v, err := left.one(e, in)
		if err == nil {
			m.hold(v)
			v, err = m.operate(op, v, b)
		}
		m.release(mark)
		return v, err
	})
}

func (m *machine) operate(op gojq.Operator, a, b any) (any, error) {
	switch op {
	case gojq.OpEq, gojq.OpNe:
		return m.compare(a, b, 0) == 0 == (op == gojq.OpEq), nil
	case gojq.OpLt, gojq.OpGe:
		return m.compare(a, b, 0) < 0 == (op == gojq.OpLt), nil
	case gojq.OpGt, gojq.OpLe:
		return m.compare(a, b, 0) > 0 == (op == gojq.OpGt), nil
	case gojq.OpAlt:
		if truthy(a) {
			return a, nil
		}
		return b, nil
	}
	x, leftNumeric := toNumber(a)
	y, rightNumeric := toNumber(b)
	switch {
	case !leftNumeric || !rightNumeric:
		return m.combine(op, a, b)
	case op == gojq.OpAdd:
		return x + y, nil
	case op == gojq.OpSub:
		return x - y, nil
	case op == gojq.OpMul:
		return x * y, nil
	case op == gojq.OpDiv && y != 0:
		return x / y, nil
	case op == gojq.OpMod && toInt64(y) != 0:
		return float64(toInt64(x) % toInt64(y)), nil
	}
	return nil, throw("%s and %s cannot be divided because the divisor is zero", m.describe(a), m.describe(b))
}

// toInt64 truncates an operand of %, which uses all 64 bits where [integer] stops at 53.
func toInt64(n float64) int64 {
	if n >= math.MinInt64 && n < math.MaxInt64 {
		return int64(n)
	} else if n > 0 {
		return math.MaxInt64
	}
	return math.MinInt64
}

// combine is arithmetic on what is not two numbers.
func (m *machine) combine(op gojq.Operator, a, b any) (any, error) {
	if op == gojq.OpAdd && a == nil {
		return b, nil
	} else if op == gojq.OpAdd && b == nil {
		return a, nil
	} else if _, numeric := toNumber(a); numeric && op == gojq.OpMul && typeOf(b) == "string" {
		a, b = b, a
	}
	switch x := a.(type) {
	case string:
		if y, ok := b.(string); ok && op == gojq.OpAdd {
			return m.Join(x, y), nil
		} else if ok && op == gojq.OpDiv {
			return m.split(x, y), nil
		} else if times, ok := toNumber(b); ok && op == gojq.OpMul {
			if !(times > 0) {
				return nil, nil
			}
			m.allocate(integer(float64(len(x)) * times))
			return strings.Repeat(x, max(integer(times), 1)), nil
		}
	case []any:
		if y, ok := b.([]any); ok && op == gojq.OpAdd {
			return m.concatenate(x, y), nil
		} else if ok && op == gojq.OpSub {
			m.allocate(elementBytes * len(x))
			return slices.DeleteFunc(slices.Clone(x), func(v any) bool {
				m.Check()
				return slices.ContainsFunc(y, func(other any) bool { return m.compare(v, other, 0) == 0 })
			}), nil
		}
	case *object:
		if y, ok := b.(*object); ok && (op == gojq.OpAdd || op == gojq.OpMul) {
			return m.merge(x, y, op == gojq.OpMul, 0), nil
		}
	}
	verbs := map[gojq.Operator]string{gojq.OpAdd: "added", gojq.OpSub: "subtracted", gojq.OpMul: "multiplied", gojq.OpDiv: "divided", gojq.OpMod: "divided (remainder)"}
	return nil, throw("%s and %s cannot be %s", m.describe(a), m.describe(b), verbs[op])
}

func (m *machine) split(s, separator string) []any {
	if s == "" {
		return []any{}
	}
	m.allocate(3 * slotBytes * strings.Count(s, separator))
	return each(strings.Split(s, separator), func(part string) any { return m.detach(part, s) })
}
