// Package quickjson is a short cut through encoding/json for plain structs.
//
// In WebAssembly a function call is dear, and encoding/json makes several for
// each byte, which was most of what a plugin added to a request. This package
// handles the common shapes in tight loops, gives the same results, and hands
// everything else to encoding/json.
//
// Only guests decode with it: the decoder uses package unsafe and trusts its
// input to be valid, so the host reads what guests send with encoding/json.
package quickjson

import (
	"encoding"
	"encoding/json"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"
)

// Appender is a [json.Marshaler] that can write its valid, compact JSON in place.
type Appender interface {
	json.Marshaler
	AppendJSON([]byte) []byte
}

type kind uint8

const (
	other kind = iota // left to encoding/json
	text
	boolean
	integer // int or int64, which are alike on the 64-bit targets that take this path
	unsigned
	raw
	pointer
	slice
	object
	dynamic // an empty interface
	appender
)

// plan says how to read and write one type.
type plan struct {
	kind   kind
	typ    reflect.Type
	size   uintptr
	isMap  bool
	elem   *plan
	fields []field
	// sample is a nil pointer to an appender, whose method table serves for any other.
	sample Appender
}

// words is the layout of an interface.
type words struct{ table, data unsafe.Pointer }

type field struct {
	name      string
	key       string // the name, quoted and followed by a colon
	offset    uintptr
	omitEmpty bool
	plan      *plan
}

var plans = struct {
	sync.Mutex
	byType map[reflect.Type]*plan
}{byType: map[reflect.Type]*plan{}}

// recent spares most lookups the lock and the hashing, which cost as much as a small message.
var recent [509]atomic.Pointer[plan]

// target returns the plan and the address of what a pointer points to. Callers are
// not generic, as a copy of their code for each type would always run cold.
func target(v any) (*plan, unsafe.Pointer) {
	p := planFor(reflect.TypeOf(v))
	if p.kind != pointer {
		panic("quickjson: not a pointer")
	}
	return p.elem, (*words)(unsafe.Pointer(&v)).data
}

func planFor(t reflect.Type) *plan {
	id := (*words)(unsafe.Pointer(&t)).data
	slot := &recent[uintptr(id)/8%uintptr(len(recent))]
	if p := slot.Load(); p != nil && (*words)(unsafe.Pointer(&p.typ)).data == id {
		return p
	}
	plans.Lock()
	defer plans.Unlock()
	p := build(t)
	slot.Store(p)
	return p
}

func build(t reflect.Type) *plan {
	if p := plans.byType[t]; p != nil {
		return p
	}
	p := &plan{typ: t, size: t.Size(), isMap: t.Kind() == reflect.Map}
	plans.byType[t] = p // before its parts, which may lead back to it
	switch k := t.Kind(); {
	case t == reflect.TypeFor[json.RawMessage]():
		p.kind = raw
	case k == reflect.Pointer:
		p.kind, p.elem = pointer, build(t.Elem())
	case k == reflect.Interface && t.NumMethod() == 0:
		p.kind = dynamic
	case k != reflect.Interface && t.Implements(reflect.TypeFor[Appender]()):
		p.kind, p.sample = appender, reflect.Zero(reflect.PointerTo(t)).Interface().(Appender)
	case custom(t):
	case k == reflect.String:
		p.kind = text
	case k == reflect.Bool:
		p.kind = boolean
	case (k == reflect.Int || k == reflect.Int64) && p.size == 8:
		p.kind = integer
	case k == reflect.Uint64:
		p.kind = unsigned
	case k == reflect.Slice && t.Elem().Kind() != reflect.Uint8:
		p.kind, p.elem = slice, build(t.Elem())
	case k == reflect.Struct && p.addFields(t, 0):
		p.kind = object
	}
	return p
}

func custom(t reflect.Type) bool {
	ptr := reflect.PointerTo(t)
	return t == reflect.TypeFor[json.Number]() ||
		ptr.Implements(reflect.TypeFor[json.Marshaler]()) || ptr.Implements(reflect.TypeFor[json.Unmarshaler]()) ||
		ptr.Implements(reflect.TypeFor[encoding.TextMarshaler]()) || ptr.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// addFields reports false for a struct that needs encoding/json's finer rules.
func (p *plan) addFields(t reflect.Type, base uintptr) bool {
	for i := range t.NumField() {
		f := t.Field(i)
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case f.Anonymous:
			if f.Tag != "" || f.Type.Kind() != reflect.Struct || !p.addFields(f.Type, base+f.Offset) {
				return false
			}
			continue
		case !f.IsExported():
			continue
		case name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != "" || options != "" && options != "omitempty":
			return false
		}
		for _, earlier := range p.fields {
			if earlier.name == name {
				return false
			}
		}
		p.fields = append(p.fields, field{name: name, key: `"` + name + `":`, offset: base + f.Offset, omitEmpty: options != "", plan: build(f.Type)})
	}
	return true
}
