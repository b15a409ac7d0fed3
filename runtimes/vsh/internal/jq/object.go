package jq

import (
	"iter"
	"maps"
	"slices"
)

// smallObject is the most keys that are searched one by one, and copied on a change.
const smallObject = 16

type member struct {
	key   string
	value any
}

// object is a JSON object that keeps the order of its keys. It never changes
// once it is built. A changed version of a large one takes over its storage and
// leaves a note of the change, so that filling one in a reduce takes linear time.
type object struct {
	members []member
	index   map[string]int
	size    int

	// While heir is set, this is heir cut to size, with undo as the value at undoAt.
	heir    *object
	undo    any
	undoAt  int
	payer   *machine // for the copy that [object.own] makes
	counted uint32   // the last census that has met it
}

func objectOf(pairs ...any) *object {
	o := &object{}
	for pair := range slices.Chunk(pairs, 2) {
		o.put(pair[0].(string), pair[1])
	}
	return o
}

// own gives an old version storage of its own again.
func (o *object) own() {
	if o.heir == nil {
		return
	}
	o.payer.Allocate((elementBytes + indexBytes) * o.size)
	var chain []*object
	newest := o
	for ; newest.heir != nil; newest = newest.heir {
		chain = append(chain, newest)
	}
	members := slices.Clone(newest.members[:o.size])
	for _, version := range slices.Backward(chain) {
		if version.undoAt < o.size {
			members[version.undoAt].value = version.undo
		}
	}
	o.members, o.heir, o.undo = members, nil, nil
}

func (o *object) find(key string) int {
	if o.own(); o.size <= smallObject {
		for i := range o.members {
			if o.members[i].key == key {
				return i
			}
		}
		return -1
	}
	if o.index == nil {
		o.index = make(map[string]int, o.size)
		for i, m := range o.members {
			o.index[m.key] = i
		}
	}
	if i, found := o.index[key]; found {
		return i
	}
	return -1
}

func (o *object) get(key string) any {
	if i := o.find(key); i >= 0 {
		return o.members[i].value
	}
	return nil
}

func (o *object) all() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		for i := range o.size {
			if o.own(); !yield(o.members[i].key, o.members[i].value) {
				return
			}
		}
	}
}

func (o *object) sortedKeys() []string {
	if o.own(); o.index != nil {
		return slices.Sorted(maps.Keys(o.index))
	}
	keys := each(o.members, func(m member) string { return m.key })
	slices.Sort(keys)
	return keys
}

// put is for an object that is still being built.
func (o *object) put(key string, value any) {
	if i := o.find(key); i >= 0 {
		o.members[i].value = value
		return
	} else if o.index != nil {
		o.index[key] = o.size
	}
	o.members, o.size = append(o.members, member{key, value}), o.size+1
}

// with returns a version of o in which key has a value.
func (m *machine) with(o *object, key string, value any) *object {
	at := o.find(key)
	changed := &object{members: o.members, index: o.index, size: o.size}
	if m.allocate(objectBytes + memberBytes); o.size <= smallObject {
		m.allocate(elementBytes * o.size)
		changed.members = append(make([]member, 0, o.size+1), o.members...)
	} else {
		if o.undoAt = o.size; at >= 0 {
			o.undoAt, o.undo = at, o.members[at].value
		}
		o.heir, o.payer, o.members, o.index = changed, m, nil, nil
	}
	if at < 0 {
		changed.members = grow(m, changed.members, 1)
	}
	changed.put(key, value)
	return changed
}
