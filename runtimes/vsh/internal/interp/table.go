package interp

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// table is an associative array.
type table struct {
	entries      map[string]tableEntry
	bytes, added int64
	grown        growth[string]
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
	t.grown.keep(key, value)
}

func (t *table) remove(key string) {
	if e, found := t.entries[key]; found {
		t.bytes -= int64(len(key)+len(e.value)) + entryCost/2
		delete(t.entries, key)
		delete(t.grown, key)
	}
}

func (t *table) clone() *table {
	return &table{entries: maps.Clone(t.entries), bytes: t.bytes, added: t.added}
}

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
