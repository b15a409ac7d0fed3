package interp

import (
	"maps"
	"slices"
	"strings"
)

// cheapShift is the most elements that are moved at once, to make or close a gap.
const cheapShift = 256

// array is an indexed array.
type array struct {
	values []string
	// indexes is nil while they are 0, 1, 2 and so on.
	indexes []int64
	// late has the changes that would have moved many values, until they are
	// merged. All lie before the last value. They have added extra elements.
	late  map[int64]lateChange
	extra int
	bytes int64
	grown growth[int64]
}

type lateChange struct {
	value string
	set   bool
}

// growth holds long elements with room to spare, so that += in a loop is linear.
type growth[K comparable] map[K]*strings.Builder

// extend returns an element's old text with more after it.
func (g *growth[K]) extend(key K, old, more string) string {
	const long = 512
	b := (*g)[key]
	if b == nil {
		if len(old) < long {
			return old + more
		} else if *g == nil {
			*g = growth[K]{}
		}
		b = new(strings.Builder)
		b.WriteString(old)
		(*g)[key] = b
	}
	b.WriteString(more)
	return b.String()
}

// keep forgets an element that is given any value but the one that has grown.
func (g growth[K]) keep(key K, value string) {
	if b := g[key]; b != nil && b.String() != value {
		delete(g, key)
	}
}

func newArray(values ...string) *array { return &array{values: values, bytes: sizeOf(values)} }

func (a *array) search(index int64) (int, bool) {
	if a.indexes != nil {
		return slices.BinarySearch(a.indexes, index)
	}
	return int(max(min(index, int64(len(a.values))), 0)), index >= 0 && index < int64(len(a.values))
}

func (a *array) index(i int) int64 {
	if a.indexes == nil {
		return int64(i)
	}
	return a.indexes[i]
}

// end returns the index after the last.
func (a *array) end() int64 {
	if len(a.values) == 0 {
		return 0
	}
	return a.index(len(a.values)-1) + 1
}

func (a *array) get(index int64) (string, bool) {
	if change, found := a.late[index]; found {
		return change.value, change.set
	} else if i, found := a.search(index); found {
		return a.values[i], true
	}
	return "", false
}

func (a *array) makeSparse() {
	if a.indexes == nil {
		a.indexes = make([]int64, len(a.values), len(a.values)+1)
		for i := range a.indexes {
			a.indexes[i] = int64(i)
		}
	}
}

func (a *array) put(index int64, value string) {
	a.grown.keep(index, value)
	i, found := a.search(index)
	if _, changed := a.late[index]; changed || !found && len(a.values)-i > cheapShift {
		a.postpone(index, lateChange{value, true})
		return
	} else if found {
		a.bytes += int64(len(value) - len(a.values[i]))
		a.values[i] = value
		return
	}
	if a.indexes != nil || index != int64(i) {
		a.makeSparse()
		a.indexes = slices.Insert(a.indexes, i, index)
	}
	a.values = slices.Insert(a.values, i, value)
	a.bytes += int64(len(value)) + stringCost
}

func (a *array) remove(index int64) {
	delete(a.grown, index)
	if index == a.end()-1 {
		a.merge()
	}
	i, found := a.search(index)
	if _, changed := a.late[index]; changed || found && i > 0 && len(a.values)-i > cheapShift {
		a.postpone(index, lateChange{})
		return
	} else if !found {
		return
	}
	a.bytes -= int64(len(a.values[i])) + stringCost
	if i < len(a.values)-1 {
		a.makeSparse()
	}
	if i == 0 && a.indexes != nil { // a queue's usual step
		a.values[0] = ""
		a.values, a.indexes = a.values[1:], a.indexes[1:]
		return
	}
	if a.values = slices.Delete(a.values, i, i+1); a.indexes != nil {
		a.indexes = slices.Delete(a.indexes, i, i+1)
	}
}

func (a *array) postpone(index int64, change lateChange) {
	if old, set := a.get(index); set {
		a.bytes, a.extra = a.bytes-int64(len(old))-stringCost, a.extra-1
	}
	if change.set {
		a.bytes, a.extra = a.bytes+int64(len(change.value))+stringCost, a.extra+1
	}
	if i, found := a.search(index); found {
		a.values[i] = ""
	}
	if a.late == nil {
		a.late = map[int64]lateChange{}
	}
	if a.late[index] = change; len(a.late) > len(a.values)/4 {
		a.merge()
	}
}

func (a *array) merge() {
	merged := a.merged()
	a.values, a.indexes, a.late, a.extra = merged.values, merged.indexes, nil, 0
}

// merged returns the array with no late changes. It leaves a alone, which other shells may be reading.
func (a *array) merged() *array {
	if len(a.late) == 0 {
		return a
	}
	changed := slices.Sorted(maps.Keys(a.late))
	all := &array{values: make([]string, 0, a.count()), indexes: make([]int64, 0, a.count())}
	for i, value := range a.values {
		replaced := false
		for ; len(changed) > 0 && changed[0] <= a.index(i); changed = changed[1:] {
			if change := a.late[changed[0]]; change.set {
				all.values, all.indexes = append(all.values, change.value), append(all.indexes, changed[0])
			}
			replaced = changed[0] == a.index(i)
		}
		if !replaced {
			all.values, all.indexes = append(all.values, value), append(all.indexes, a.index(i))
		}
	}
	return all
}

func (a *array) count() int { return len(a.values) + a.extra }

func (a *array) clone() *array {
	return &array{values: slices.Clone(a.values), indexes: slices.Clone(a.indexes), late: maps.Clone(a.late), extra: a.extra, bytes: a.bytes}
}
