package awk

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// cell is a variable or an element.
type cell struct {
	value
	array *array
	// caller is the unset variable that was passed for this parameter. It becomes
	// an array if this does.
	caller *cell
}

type element struct {
	cell
	key     string
	deleted bool
}

// array lists the keys 1, 2, 3… first, and the others in the order of their making.
type array struct {
	dense []*element // for keys from 1 on; nil where one is deleted
	named map[string]*element
	order []*element
	count int
}

// key is a subscript: a positive number, or else text.
type key struct {
	index int
	name  string
}

func textKey(s string) key {
	if len(s) == 0 || len(s) > 9 || s[0] == '0' {
		return key{name: s}
	}
	index := 0
	for i := range len(s) {
		if !isDigit(s[i]) {
			return key{name: s}
		}
		index = index*10 + int(s[i]-'0')
	}
	return key{index, s}
}

func (k key) String() string {
	if k.index > 0 && k.name == "" {
		return strconv.Itoa(k.index)
	}
	return k.name
}

func (m *machine) arrayOf(c *cell) *array {
	switch {
	case c.array != nil:
	case c.kind != unset:
		m.fail("a scalar is used as an array")
	case c.caller != nil:
		c.array = m.arrayOf(c.caller)
	default:
		m.Allocate(elementBytes)
		c.array = &array{}
	}
	return c.array
}

func (a *array) find(k key) *element {
	if k.index > 0 && k.index <= len(a.dense) {
		return a.dense[k.index-1]
	} else if len(a.named) == 0 {
		return nil
	}
	return a.named[k.String()]
}

// element returns the cell for a key, which it makes if need be.
func (m *machine) element(a *array, k key) *cell {
	e := a.find(k)
	if e != nil {
		return &e.cell
	}
	m.Allocate(elementBytes + len(k.name))
	e = &element{}
	switch a.count++; {
	case k.index == len(a.dense)+1:
		a.dense = append(a.dense, e)
	case k.index > 0 && k.index <= len(a.dense):
		a.dense[k.index-1] = e
	default:
		if a.named == nil {
			a.named = map[string]*element{}
		}
		e.key = strings.Clone(k.String()) // or it would keep its whole record alive
		a.named[e.key], a.order = e, append(a.order, e)
	}
	return &e.cell
}

func (m *machine) put(a *array, name string, v value) { m.element(a, textKey(name)).value = v }

// fill replaces all elements with those numbered 1 to n, reusing what it can.
func (m *machine) fill(a *array, n int, at func(i int) value) {
	old := a.dense
	*a = array{dense: old[:0]}
	for i := range n {
		if i < len(old) && old[i] != nil {
			a.dense, a.count = append(a.dense, old[i]), i+1
		}
		*m.element(a, key{index: i + 1}) = cell{value: at(i)}
	}
	clear(old[min(n, len(old)):])
}

func (a *array) delete(k key) {
	e := a.find(k)
	if e == nil {
		return
	}
	if a.count--; k.index > 0 && k.index <= len(a.dense) {
		a.dense[k.index-1] = nil
		return
	}
	delete(a.named, e.key)
	if *e = (element{deleted: true}); len(a.order) > 2*len(a.named)+16 {
		a.order = slices.DeleteFunc(a.order, func(e *element) bool { return e.deleted })
	}
}

// keys lists the keys in one of gawk's orders, such as "@val_num_desc", or else in the array's own.
func (m *machine) keys(a *array, order string) []key {
	m.Allocate(keyBytes * a.count)
	keys := make([]key, 0, a.count)
	for i, e := range a.dense {
		if e != nil {
			keys = append(keys, key{index: i + 1})
		}
	}
	for _, e := range a.order {
		if !e.deleted {
			keys = append(keys, textKey(e.key))
		}
	}
	if order == "" || order == "@unsorted" {
		return keys
	}
	words := strings.Split(order, "_")
	if len(words) != 3 || words[0] != "@ind" && words[0] != "@val" || !slices.Contains([]string{"str", "num", "type"}, words[1]) || words[2] != "asc" && words[2] != "desc" {
		m.fail("the order %q is not supported; use one such as @ind_str_asc or @val_num_desc", order)
	}
	slices.SortStableFunc(keys, func(i, j key) int {
		m.Check()
		x, y := text(i.String()), text(j.String())
		tie := strings.Compare(x.s, y.s)
		if words[0] == "@val" {
			x, y = a.find(i).value, a.find(j).value
		}
		_, xNumeric := x.asNumber()
		_, yNumeric := y.asNumber()
		switch {
		case words[1] == "num" || words[1] == "type" && xNumeric && yNumeric:
			return cmp.Or(cmp.Compare(x.number(), y.number()), tie)
		case words[1] == "type" && xNumeric != yNumeric:
			return cmp.Compare(truth(yNumeric), truth(xNumeric))
		}
		return cmp.Or(strings.Compare(m.foldCase(m.text(x)), m.foldCase(m.text(y))), tie)
	})
	if words[2] == "desc" {
		slices.Reverse(keys)
	}
	return keys
}
