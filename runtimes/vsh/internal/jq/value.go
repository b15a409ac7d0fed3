package jq

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A value is nil, a bool, a float64, a longInteger, a string, an []any or an *object.

// longInteger is one that a float64 would round. It keeps its digits until it is computed with.
type longInteger string

func each[From, To any](list []From, convert func(From) To) []To {
	out := make([]To, len(list))
	for i, item := range list {
		out[i] = convert(item)
	}
	return out
}

func anyOf[T any](v T) any { return v }

func asList(v any) []any { return v.([]any) }

func parseNumber(text string) (any, bool) {
	digits := strings.TrimPrefix(text, "-")
	small, i := 0, 0
	for ; i < len(digits) && digits[i]-'0' < 10; i++ {
		small = small*10 + int(digits[i]-'0')
	}
	switch {
	case i == len(text) && i > 0 && i < 16:
		return float64(small), true
	case i == len(digits) && i >= 16 && digits[0] != '0':
		return longInteger(text), true
	case text == "nan" || text == "NaN":
		return math.NaN(), true
	case strings.Trim(digits, "0123456789.eE+-") != "":
		return nil, false
	}
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil || math.IsInf(n, 0)
}

func toNumber(v any) (float64, bool) {
	if long, ok := v.(longInteger); ok {
		n, _ := strconv.ParseFloat(string(long), 64) // an overflow gives infinity
		return n, true
	}
	n, ok := v.(float64)
	return n, ok
}

// integer truncates, and keeps far from overflow.
func integer(n float64) int {
	const far = 1 << 53
	if n > -far && n < far {
		return int(n)
	} else if n > 0 {
		return far
	}
	return -far
}

func truthy(v any) bool {
	b, isBool := v.(bool)
	return b || !isBool && v != nil
}

// rank is a value's place in jq's order of types.
func rank(v any) int {
	switch v := v.(type) {
	case nil:
		return 0
	case bool:
		if v {
			return 2
		}
		return 1
	case string:
		return 4
	case []any:
		return 5
	case *object:
		return 6
	}
	return 3
}

func isContainer(v any) bool { return rank(v) > rank("") }

// typeNames goes by [rank].
var typeNames = [...]string{"null", "boolean", "boolean", "number", "string", "array", "object"}

func typeOf(v any) string { return typeNames[rank(v)] }

// thrown is an error that try can catch.
type thrown struct{ value any }

func (thrown) Error() string { return "an error of the filter" }

func throw(format string, args ...any) error { return thrown{fmt.Sprintf(format, args...)} }

// describe gives a value's type and its first few bytes.
func (m *machine) describe(v any) string {
	const longest = 14
	e := encoder{machine: m, limit: longest}
	if e.value(v, 0); len(e.out) > longest {
		e.out = append(e.out[:longest-3], "..."...)
	}
	return fmt.Sprintf("%s (%s)", typeOf(v), strings.ToValidUTF8(string(e.out), "\ufffd"))
}

func (m *machine) compare(a, b any, depth int) int {
	if order := cmp.Compare(rank(a), rank(b)); order != 0 {
		return order
	}
	switch a := a.(type) {
	case string:
		return strings.Compare(a, b.(string))
	case []any:
		m.descend(depth)
		return slices.CompareFunc(a, b.([]any), func(x, y any) int { return m.compare(x, y, depth+1) })
	case *object:
		m.descend(depth)
		keys, b := a.sortedKeys(), b.(*object)
		order := slices.Compare(keys, b.sortedKeys())
		for i := 0; i < len(keys) && order == 0; i++ {
			order = m.compare(a.get(keys[i]), b.get(keys[i]), depth+1)
		}
		return order
	case longInteger:
		if b, ok := b.(longInteger); ok && a[0] != '-' && b[0] != '-' {
			return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
		}
	}
	x, _ := toNumber(a)
	if y, _ := toNumber(b); !math.IsNaN(x) {
		return cmp.Compare(x, y)
	}
	return -1
}

func (m *machine) contains(a, b any, depth int) bool {
	if m.descend(depth); rank(a) != rank(b) {
		return false
	}
	switch a := a.(type) {
	case string:
		return strings.Contains(a, b.(string))
	case []any:
		return !slices.ContainsFunc(b.([]any), func(wanted any) bool {
			return !slices.ContainsFunc(a, func(held any) bool { return m.contains(held, wanted, depth+1) })
		})
	case *object:
		for key, wanted := range b.(*object).all() {
			if a.find(key) < 0 || !m.contains(a.get(key), wanted, depth+1) {
				return false
			}
		}
		return true
	}
	return m.compare(a, b, depth) == 0
}

// elements returns the values of an array or an object.
func (m *machine) elements(v any) ([]any, error) {
	switch v := v.(type) {
	case []any:
		return v, nil
	case *object:
		m.allocate(elementBytes * v.size)
		v.own()
		return each(v.members, func(m member) any { return m.value }), nil
	}
	return nil, throw("Cannot iterate over %s", m.describe(v))
}
