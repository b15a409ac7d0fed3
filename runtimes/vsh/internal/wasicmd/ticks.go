package wasicmd

import (
	"encoding/binary"
	"slices"
	"strings"
)

// wazero can stop a module by leaving its machine code at the top of every
// loop, which makes a program up to four times slower. So loops are given a countdown
// instead, and only every thousandth round calls a function that is added to the
// module. That leaves for Go, which lets the garbage collector in, and traps if
// the host has set the global stopGlobal.
const stopGlobal = "sandhost:stop"

// The numbers of sections and instructions in the binary format.
const (
	typeSection, importSection, functionSection, memorySection    = 1, 2, 3, 5
	globalSection, exportSection, startSection, codeSection       = 6, 7, 8, 10
	opUnreachable, opLoop, opIf, opEnd, opCall, opDrop            = 0x00, 0x03, 0x04, 0x0b, 0x10, 0x1a
	opGlobalGet, opGlobalSet, opMemoryGrow, opConst, opEqz, opSub = 0x23, 0x24, 0x40, 0x41, 0x45, 0x6b
	noResult, i32, mutable, functionType, globalKind              = 0x40, 0x7f, 1, 0x60, 3
)

// reader reads the binary format. After a fault it is empty.
type reader struct {
	rest   []byte
	broken bool
}

func (r *reader) take(n uint64) (taken []byte) {
	if n > uint64(len(r.rest)) {
		*r = reader{broken: true}
		return nil
	}
	taken, r.rest = r.rest[:n], r.rest[n:]
	return taken
}

// number reads a LEB128. The value of a signed one is never needed.
func (r *reader) number() (n uint64) {
	for i, b := range r.rest {
		if n |= uint64(b&0x7f) << (7 * i); b < 0x80 {
			r.rest = r.rest[i+1:]
			return n
		}
	}
	*r = reader{broken: true}
	return 0
}

// expect passes a byte that must be one of those allowed.
func (r *reader) expect(allowed string) {
	if b := r.take(1); b == nil || strings.IndexByte(allowed, b[0]) < 0 {
		*r = reader{broken: true}
	}
}

const valueTypes = "\x7f\x7e\x7d\x7c\x7b\x70\x6f"

// blockType passes a type of one byte, or the index of one in at most two.
func (r *reader) blockType() {
	before := r.rest
	r.number()
	if n := len(before) - len(r.rest); r.broken || n > 2 || before[n-1] >= noResult && before[0] != noResult && strings.IndexByte(valueTypes, before[0]) < 0 {
		*r = reader{broken: true}
	}
}

// skipOperands passes what follows an instruction of WebAssembly 2.0. An encoding
// whose end wazero would find elsewhere is a fault, as it could hide a loop.
func (r *reader) skipOperands(op byte) {
	var numbers, bytes uint64
	switch {
	case op <= 0x01, op == 0x05, op == opEnd, op == 0x0f, op == opDrop, op == 0x1b, op >= opEqz && op <= 0xc4, op == 0xd1:
	case op <= opIf:
		r.blockType()
	case op == 0x3f, op == opMemoryGrow:
		r.expect("\x00")
	case op == 0x0c, op == 0x0d, op == opCall, op >= 0x20 && op <= 0x26, op == opConst, op == 0x42, op == 0xd0, op == 0xd2:
		numbers = 1
	case op == 0x11, op >= 0x28 && op <= 0x3e: // call_indirect, loads and stores
		numbers = 2
	case op == 0x0e: // br_table
		numbers = r.number() + 1
	case op == 0x1c: // select, with types
		r.expect("\x01")
		r.expect(valueTypes)
	case op == 0x43, op == 0x44: // floats
		bytes = 4 << (op - 0x43)
	case op == 0xfc: // bulk memory and tables
		if sub := r.number(); sub >= 8 && sub <= 14 && sub%2 == 0 {
			numbers = 2
		} else if sub >= 8 {
			numbers = 1
		}
	case op == 0xfd: // vectors
		first := r.take(1)
		if r.broken {
			return
		}
		switch sub := first[0]; {
		case sub >= 0x80: // wazero runs the opcode's second byte, which must be a nop
			r.expect("\x01")
		case sub <= 11, sub == 92, sub == 93:
			numbers = 2
		case sub <= 13:
			bytes = 16
		case sub >= 21 && sub <= 34:
			bytes = 1
		case sub >= 84 && sub <= 91:
			numbers, bytes = 2, 1
		}
	default:
		*r = reader{broken: true}
	}
	for ; numbers > 0 && !r.broken; numbers-- {
		r.number()
	}
	r.take(bytes)
}

func leb(n uint64) []byte { return binary.AppendUvarint(nil, n) }

func sized(content []byte) []byte { return append(leb(uint64(len(content))), content...) }

// vector is a section: a count, and then the entries.
type vector struct {
	count   uint64
	entries []byte
}

// add appends an entry, and returns its index.
func (v *vector) add(entry ...byte) uint64 {
	v.count, v.entries = v.count+1, append(slices.Clip(v.entries), entry...)
	return v.count - 1
}

// addBody appends a function without locals to the code section.
func (v *vector) addBody(instructions []byte) {
	const noLocals = 0
	v.add(sized(slices.Concat([]byte{noLocals}, instructions, []byte{opEnd}))...)
}

// withTicks returns the module with countdowns, or false if it is of a kind that is not handled here.
func withTicks(module []byte) ([]byte, bool) {
	r := reader{rest: module}
	header, sections, order := r.take(8), map[byte]*vector{}, []byte{}
	for len(r.rest) > 0 {
		// Custom sections, which are number 0, go: their offsets would be wrong.
		if id, body := r.take(1)[0], (reader{rest: r.take(r.number())}); id != 0 {
			count := body.number()
			sections[id], order, r.broken = &vector{count, body.rest}, append(order, id), r.broken || body.broken
		}
	}
	missing := slices.ContainsFunc([]byte{typeSection, functionSection, memorySection, exportSection, codeSection}, func(id byte) bool { return sections[id] == nil })
	if r.broken || missing || sections[startSection] != nil { // a start function would run before the host has the global
		return nil, false
	}
	if sections[globalSection] == nil {
		sections[globalSection], order = &vector{}, slices.Insert(order, slices.Index(order, exportSection), globalSection)
	}
	thousand := []byte{opConst, 0xe8, 0x07}
	countdown := leb(sections[globalSection].add(i32, mutable, opConst, 1, opEnd))
	stop := leb(sections[globalSection].add(i32, mutable, opConst, 0, opEnd))
	sections[exportSection].add(slices.Concat(sized([]byte(stopGlobal)), []byte{globalKind}, stop)...)
	tick := sections[functionSection].add(leb(sections[typeSection].add(functionType, 0, 0))...)
	if imports := sections[importSection]; imports != nil {
		tick += imports.count // a module that imports anything but functions cannot be linked
	}
	get, set := append([]byte{opGlobalGet}, countdown...), append([]byte{opGlobalSet}, countdown...)
	code := sections[codeSection]
	if !code.afterEachLoop(slices.Concat(get, []byte{opConst, 1, opSub}, set, get, []byte{opEqz, opIf, noResult, opCall}, leb(tick), []byte{opEnd})) {
		return nil, false
	}
	body := slices.Concat(thousand, set, []byte{opConst, 0, opMemoryGrow, 0, opDrop, opGlobalGet}, stop, []byte{opIf, noResult, opUnreachable, opEnd})
	if !canInterrupt(sections) {
		code.addBody(body)
	} else {
		code.addBody(slices.Concat(body, []byte{opCall}, leb(tick+1)))
		addInterrupts(sections, tick+1)
	}
	ticking := slices.Clone(header)
	for _, id := range order {
		ticking = append(append(ticking, id), sized(append(leb(sections[id].count), sections[id].entries...))...)
	}
	return ticking, true
}

// afterEachLoop inserts instructions at the top of each loop of the code section.
func (v *vector) afterEachLoop(inserted []byte) bool {
	var entries, rewritten []byte
	functions := reader{rest: v.entries}
	for len(functions.rest) > 0 {
		pending := functions.take(functions.number())
		body := reader{rest: pending}
		for groups := body.number(); groups > 0 && !body.broken; groups-- { // of locals
			body.number()
			body.expect(valueTypes)
		}
		for rewritten = rewritten[:0]; len(body.rest) > 0; {
			op := body.take(1)[0]
			if body.skipOperands(op); op == opLoop {
				rewritten, pending = append(append(rewritten, pending[:len(pending)-len(body.rest)]...), inserted...), body.rest
			}
		}
		if body.broken {
			return false
		}
		rewritten = append(rewritten, pending...)
		entries = append(binary.AppendUvarint(entries, uint64(len(rewritten))), rewritten...)
	}
	v.entries = entries
	return !functions.broken
}
