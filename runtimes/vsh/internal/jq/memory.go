package jq

import (
	"strings"
	"unsafe"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// About what the parts of values cost.
const (
	slotBytes    = int(unsafe.Sizeof(any(nil)))
	elementBytes = 2 * slotBytes // with the box of what is in it
	memberBytes  = 2 * elementBytes
	indexBytes   = 48 // of a key in a large object's map
	objectBytes  = int(unsafe.Sizeof(object{}))
	termBytes    = 512 // of Go's stack in a call that is under way, with the copy by which a stack grows
)

// memory is what a census starts from. Go's stack cannot be searched, so whoever
// keeps a value while a filter runs must also [memory.hold] it.
type memory struct {
	// roots has values, and pointers to the variables of loops.
	roots []any
	// loose is the bytes allocated since all that is alive could last be reached from the roots.
	loose int
	// wholes has the arrays that slices keep alive, by their last slot.
	wholes   map[*any][]any
	censuses uint32
}

// hold adds a root, until [memory.release] is given the result.
func (m *memory) hold(root any) (mark int) {
	m.roots, m.loose = append(m.roots, root), 0
	return len(m.roots) - 1
}

func (m *memory) release(mark int) {
	for i := len(m.roots) - 1; i >= mark; i-- { // quicker than clear, for so few
		m.roots[i] = nil
	}
	m.roots = m.roots[:mark]
}

// settle says that what has been allocated is now held, or else garbage.
func (m *memory) settle() { m.loose = 0 }

// allocate is for about n bytes that are about to be used.
func (m *machine) allocate(n int) {
	m.Allocate(n)
	m.loose += n
}

// push appends to a list that is held.
func (m *machine) push(list *[]any, v any) {
	if len(*list) == cap(*list) {
		m.allocate(slotBytes * (len(*list) + len(*list)/4 + 1))
		*list = grow(m, *list, 1)
	}
	m.Allocate(slotBytes)
	*list = append(*list, v)
	m.settle()
}

// grow is [command.Grow], and aborts if there is no room.
func grow[T any](m *machine, s []T, n int) []T {
	s, err := command.Grow(m.call.Budget, s, n)
	m.Must(err)
	return s
}

func lastSlot(list []any) *any { return &list[:cap(list)][cap(list)-1] }

// slice shares the elements of an array, and so keeps all of them alive.
func (m *machine) slice(list []any, start, end int) []any {
	if start == end {
		return []any{}
	} else if start > 0 && m.wholes[lastSlot(list)] == nil {
		m.allocate(memberBytes)
		m.wholes[lastSlot(list)] = list
	}
	return list[start:end]
}

// detach copies a part of a long string, which it would keep alive uncounted.
func (m *machine) detach(part, whole string) string {
	if len(whole) <= memberBytes || len(part) == len(whole) {
		return part
	}
	m.allocate(len(part))
	return strings.Clone(part)
}
