package jq

import (
	"math"
	"slices"
	"unicode/utf8"
)

// trail is how a value was reached. It is nil where nobody asks, or the value is computed.
type trail struct {
	parent *trail
	key    any
	length int
}

// place is a value, and how it was reached.
type place struct {
	value any
	path  *trail
}

func (p *trail) to(key any) *trail {
	if p == nil {
		return nil
	}
	return &trail{p, key, p.length + 1}
}

func (m *machine) keysOf(p *trail) []any {
	m.allocate(elementBytes * p.length)
	keys := make([]any, p.length)
	for ; p.length > 0; p = p.parent {
		keys[p.length-1] = p.key
	}
	return keys
}

// eachPath visits the places that a filter selects.
func (m *machine) eachPath(f *filter, e *env, in any, visit func(keys []any) error) error {
	return f.run(e, in, &trail{}, func(v any, p *trail) error {
		if p == nil {
			return throw("Invalid path expression with result %s", m.describe(v))
		}
		return visit(m.keysOf(p))
	})
}

// bounds reads the key of a slice, which is an object with a start and an end.
func bounds(key *object, length int) (start, end int, err error) {
	limits := [2]float64{0, float64(length)}
	for i, name := range [...]string{"start", "end"} {
		if n, ok := toNumber(key.get(name)); ok && n < 0 {
			limits[i] = n + float64(length)
		} else if ok {
			limits[i] = n
		} else if key.get(name) != nil {
			return 0, 0, throw("Start and end indices of an array slice must be numbers")
		}
	}
	start = min(max(integer(limits[0]), 0), length)
	return start, min(max(integer(math.Ceil(limits[1])), start), length), nil
}

func position(key any, length int) (int, bool) {
	n, ok := toNumber(key)
	if n < 0 {
		n += float64(length)
	}
	return integer(math.Floor(n)), ok
}

func skipCharacters(s string, n int) int {
	for i := range s {
		if n--; n < 0 {
			return i
		}
	}
	return len(s)
}

func (m *machine) index(v, key any) (any, error) {
	span, isSlice := key.(*object)
	switch v := v.(type) {
	case nil:
		if rank(key) > rank(true) && typeOf(key) != "array" {
			return nil, nil
		}
	case *object:
		if name, ok := key.(string); ok {
			return v.get(name), nil
		}
	case []any:
		if i, ok := position(key, len(v)); ok && i >= 0 && i < len(v) {
			return v[i], nil
		} else if ok {
			return nil, nil
		} else if isSlice {
			start, end, err := bounds(span, len(v))
			return m.slice(v, start, end), err
		} else if run, ok := key.([]any); ok {
			return m.occurrences(len(v)-len(run)+1, func(i int) bool { return len(run) > 0 && m.compare(v[i:i+len(run)], run, 0) == 0 }), nil
		}
	case string:
		if isSlice {
			start, end, err := bounds(span, utf8.RuneCountInString(v))
			return m.detach(v[skipCharacters(v, start):skipCharacters(v, end)], v), err
		}
	}
	return nil, cannotIndex(v, key)
}

func cannotIndex(v, key any) error {
	if name, ok := key.(string); ok {
		return throw("Cannot index %s with string %q", typeOf(v), name[:min(len(name), 200)])
	}
	return throw("Cannot index %s with %s", typeOf(v), typeOf(key))
}

func (m *machine) occurrences(n int, at func(int) bool) []any {
	found := []any{}
	for i := range n {
		if m.Check(); at(i) {
			m.allocate(elementBytes)
			found = append(found, float64(i))
		}
	}
	return found
}

func (m *machine) getPath(v any, keys []any) (_ any, err error) {
	for i := 0; i < len(keys) && err == nil; i++ {
		v, err = m.index(v, keys[i])
	}
	return v, err
}

// editor sets one path after another in a value. owned has, for each depth of
// the last path, the array that it has copied there and may change in place.
type editor struct {
	*machine
	root  any
	owned []*any
}

func (e *editor) set(keys []any, v any) error {
	e.owned = append(e.owned[:min(len(e.owned), len(keys))], make([]*any, max(len(keys)-len(e.owned), 0))...)
	root, err := e.setBelow(e.root, keys, 0, v)
	e.root = root
	return err
}

func (e *editor) setBelow(container any, keys []any, depth int, v any) (any, error) {
	if e.descend(depth); depth == len(keys) {
		return v, nil
	}
	key := keys[depth]
	if typeOf(key) == "object" {
		clear(e.owned) // a slice shares its elements with what the filter has seen
	}
	old, err := e.index(container, key)
	if err == nil {
		v, err = e.setBelow(old, keys, depth+1, v)
	}
	if err != nil {
		return nil, err
	}
	if name, ok := key.(string); ok {
		o, _ := container.(*object)
		if o == nil {
			o = &object{}
		}
		return e.with(o, name, v), nil
	}
	list, isList := container.([]any)
	i, isNumber := position(key, len(list))
	span, isSlice := key.(*object)
	switch middle, ok := v.([]any); {
	case !isList && container != nil || !isNumber && !isSlice:
		return nil, throw("Cannot update field at object index of %s", typeOf(container))
	case isSlice && !ok:
		return nil, throw("A slice of an array can only be assigned another array")
	case isSlice:
		start, end, err := bounds(span, len(list))
		e.allocate(elementBytes * (len(list) + len(middle)))
		return slices.Concat(list[:start], middle, list[end:]), err
	case i < 0:
		return nil, throw("Out of bounds negative array index")
	case i == len(list):
		return e.concatenate(list, []any{v}), nil
	case i > len(list) || e.owned[depth] != &list[0]:
		e.allocate(elementBytes * max(i+1, len(list)))
		longer := make([]any, max(i+1, len(list)))
		copy(longer, list)
		list, e.owned[depth] = longer, &longer[0]
	}
	list[i] = v
	return list, nil
}

// deletePaths removes all the paths at once, so that none shifts another.
func (m *machine) deletePaths(v any, paths [][]any, depth int) (any, error) {
	if m.descend(depth); len(paths) == 0 {
		return v, nil
	} else if v == nil || slices.ContainsFunc(paths, func(keys []any) bool { return len(keys) == 0 }) {
		return nil, nil
	}
	values, err := m.elements(v)
	if err != nil {
		return nil, cannotIndex(v, paths[0][0])
	}
	m.allocate(memberBytes * len(values))
	o, _ := v.(*object)
	below := map[int][][]any{}
	for _, keys := range paths {
		places, rest, err := m.places(o, len(values), keys)
		if err != nil {
			return nil, err
		}
		for i := places[0]; i < places[1]; i++ {
			m.allocate(elementBytes)
			below[i] = append(below[i], rest)
		}
	}
	kept, list := &object{}, []any{}
	for i, value := range values {
		if slices.ContainsFunc(below[i], func(keys []any) bool { return len(keys) == 0 }) {
			continue
		} else if value, err = m.deletePaths(value, below[i], depth+1); err != nil {
			return nil, err
		}
		if list = append(list, value); o != nil {
			o.own()
			kept.put(o.members[i].key, value)
		}
	}
	if o == nil {
		return list, nil
	}
	return kept, nil
}

// places returns the range of members or elements with which a path starts, and the rest of it.
func (m *machine) places(o *object, length int, keys []any) (span [2]int, rest []any, err error) {
	if name, ok := keys[0].(string); ok && o != nil {
		i := o.find(name)
		return [2]int{max(i, 0), i + 1}, keys[1:], nil
	}
	for span = [2]int{0, length}; len(keys) > 0; keys = keys[1:] {
		slice, isSlice := keys[0].(*object)
		if i, ok := position(keys[0], span[1]-span[0]); o != nil || !ok && !isSlice {
			return span, nil, throw("Cannot delete the field at %s", m.describe(keys[0]))
		} else if ok {
			return [2]int{span[0] + max(i, 0), min(span[0]+i+1, span[1])}, keys[1:], nil
		}
		start, end, err := bounds(slice, span[1]-span[0])
		if span = [2]int{span[0] + start, span[0] + end}; err != nil {
			return span, nil, err
		}
	}
	return span, nil, nil
}
