package jq

import (
	"slices"
	"unsafe"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/guard"
)

// census counts what a program can reach, and what is shared only once.
type census struct {
	*guard.Census
	*machine
	arrays map[*any]bool // by their last slot
	seen   map[any]bool  // trails
	// deep has what lies too deep for Go's stack, and is counted afterwards.
	deep []any
}

func (m *machine) countHeld(total *guard.Census) {
	m.censuses++
	c := census{Census: total, machine: m, arrays: map[*any]bool{}, seen: map[any]bool{}}
	if c.Bytes += m.loose; m.inputs.json != nil {
		c.Bytes += cap(m.inputs.json.buf)
	}
	for c.deep = append(slices.Clone(m.roots), m.inputs.queued); len(c.deep) > 0; {
		next := c.deep[len(c.deep)-1]
		c.deep = c.deep[:len(c.deep)-1]
		c.add(next, 0)
	}
	for last := range m.wholes {
		if !c.arrays[last] {
			delete(m.wholes, last)
		}
	}
}

func (c *census) add(v any, depth int) {
	const deepest = 500
	if depth++; depth > deepest {
		c.deep = append(c.deep, v)
		return
	}
	switch v := v.(type) {
	case float64:
		c.Bytes += 8
	case string:
		c.Bytes += slotBytes
		c.Text(v)
	case longInteger:
		c.Bytes += slotBytes
		c.Text(string(v))
	case []any:
		c.array(v, depth)
	case *object:
		c.object(v, depth)
	case *trail:
		for ; v != nil && !c.seen[v]; v = v.parent {
			c.seen[v], c.Bytes = true, c.Bytes+elementBytes
			c.add(v.key, depth)
		}
	case *[]any:
		c.array(*v, depth)
	case *place:
		c.add(v.value, depth)
		c.add(v.path, depth)
	case *[]place:
		c.Bytes += int(unsafe.Sizeof(place{})) * cap(*v)
		for i := range *v {
			c.add(&(*v)[i], depth)
		}
	case *editor:
		c.add(v.root, depth)
	case thrown:
		c.add(v.value, depth)
	}
}

func (c *census) array(list []any, depth int) {
	const few = 4
	c.Check()
	if c.Bytes += int(unsafe.Sizeof(list)); cap(list) == 0 {
		return
	}
	last := lastSlot(list)
	// Remembering a few scalars would take more memory than they do.
	if whole := c.wholes[last]; whole != nil || cap(list) > few || slices.ContainsFunc(list[:cap(list)], isContainer) {
		if c.arrays[last] {
			return
		} else if c.arrays[last] = true; whole != nil {
			list = whole
		}
	}
	c.Bytes += slotBytes * cap(list)
	for _, v := range list[:cap(list)] {
		c.add(v, depth)
	}
}

func (c *census) object(o *object, depth int) {
	for ; o != nil && o.counted != c.censuses; o = o.heir {
		o.counted = c.censuses
		c.Bytes += objectBytes + elementBytes*cap(o.members) + indexBytes*len(o.index)
		for _, m := range o.members {
			c.Text(m.key)
			c.add(m.value, depth)
		}
		c.add(o.undo, depth)
	}
}
