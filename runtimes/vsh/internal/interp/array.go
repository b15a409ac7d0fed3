package interp

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// array is an indexed array. Its methods that only read accept nil.
type array struct {
	values []string
	// indexes is nil while they are 0, 1, 2 and so on.
	indexes []int64
	bytes   int64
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
	if i, found := a.search(index); found {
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
	i, found := a.search(index)
	if found {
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
	i, found := a.search(index)
	if !found {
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

func (a *array) clone() *array {
	return &array{slices.Clone(a.values), slices.Clone(a.indexes), a.bytes}
}

// table is an associative array.
type table struct {
	entries      map[string]tableEntry
	bytes, added int64
}

type tableEntry struct {
	value string
	order int64
}

func newTable() *table { return &table{entries: map[string]tableEntry{}} }

func (t *table) put(key, value string) {
	e, found := t.entries[key]
	if !found {
		key = strings.Clone(key) // it may be part of a long expression
		t.added++
		t.bytes += int64(len(key)) + entryCost/2
		e.order = t.added
	}
	t.bytes += int64(len(value) - len(e.value))
	t.entries[key] = tableEntry{value, e.order}
}

func (t *table) remove(key string) {
	if e, found := t.entries[key]; found {
		t.bytes -= int64(len(key)+len(e.value)) + entryCost/2
		delete(t.entries, key)
	}
}

func (t *table) clone() *table { return &table{maps.Clone(t.entries), t.bytes, t.added} }

// keys returns the keys in the order of bash's hash table, so that a script
// that does not sort them prints the same here: by FNV-1 hash over 1024
// buckets, and within a bucket the newest first.
func (t *table) keys() []string {
	type placed struct {
		key    string
		bucket uint32
		order  int64
	}
	buckets := uint32(1024)
	for len(t.entries) > 2*int(buckets) {
		buckets *= 4
	}
	list := make([]placed, 0, len(t.entries))
	for key, e := range t.entries {
		hash := uint32(2166136261)
		for i := range len(key) {
			hash = hash*16777619 ^ uint32(int8(key[i]))
		}
		list = append(list, placed{key, hash % buckets, e.order})
	}
	slices.SortFunc(list, func(a, b placed) int { return cmp.Or(cmp.Compare(a.bucket, b.bucket), cmp.Compare(b.order, a.order)) })
	keys := make([]string, len(list))
	for i, p := range list {
		keys[i] = p.key
	}
	return keys
}
