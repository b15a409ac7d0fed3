package meter

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// wazero checks the bounds of each load and store, which is half of a Go
// module's machine code and of its time. It leaves a check out only if the very
// same address has passed one for a larger offset. So where straight code makes
// several accesses near one address, a merger puts the lowest address in a new
// local, has the furthest byte checked first, and turns the rest into offsets.
//
// Code that would trap in that stretch traps sooner, which ends the instance
// all the same. No other code traps, unless it wraps around a memory of 4 GiB.
type merger struct {
	out   []byte
	edits []edit
	stack []value
	// locals has what is known of the first ones, and known says of which.
	locals [256]value
	known  []uint64
	roots  int
	// accesses are those of the stretch so far.
	accesses []access
	// firstTemp is the index of the first new local, and temps is how many there are.
	firstTemp, temps uint64
}

// value is, in its low 32 bits, delta more than the unknown number root.
type value struct {
	root  int
	delta int32
	// pushed is where the instruction ends that put it on the stack.
	pushed int
}

// The roots that are no base of an access: 0, and whatever was on the stack before the stretch.
const constant, older = -1, 0

type access struct {
	value
	offset, size int64
	// from and to are where the offset stands.
	from, to int
}

// edit puts text in the place of a function's bytes from one position to another.
type edit struct {
	from, to int
	text     []byte
}

// reach bounds the deltas and offsets that are merged.
const reach = 1 << 16

// accessSizes has the bytes that each load, and then each store, touches.
var accessSizes = [...]int64{4, 8, 4, 8, 1, 1, 2, 2, 1, 1, 2, 2, 4, 4, 4, 8, 4, 8, 1, 2, 1, 2, 4}

// merge returns the body of a function that has so many parameters. The result
// is good until the next call.
func (m *merger) merge(r *reader, parameters uint64) []byte {
	whole := r.data
	at := func() int { return len(whole) - len(r.data) }
	groups := r.uint()
	declared := at()
	m.firstTemp, m.temps, m.edits = parameters, 0, m.edits[:0]
	for n := groups; n > 0 && r.err == nil; n-- {
		m.firstTemp += r.uint()
		r.byte()
	}
	copied := at()
	for r.more() {
		if !m.step(r, at) {
			m.endStretch()
		}
	}
	if m.endStretch(); r.err != nil || m.temps == 0 {
		return whole
	}
	m.out = append(binary.AppendUvarint(m.out[:0], groups+1), whole[declared:copied]...)
	m.out = append(binary.AppendUvarint(m.out, m.temps), typeI32)
	slices.SortFunc(m.edits, func(a, b edit) int { return cmp.Compare(a.from, b.from) })
	for _, e := range m.edits {
		m.out, copied = append(append(m.out, whole[copied:e.from]...), e.text...), e.to
	}
	m.out = append(m.out, whole[copied:]...)
	return m.out
}

// step follows one instruction, and reports false if that ends the stretch.
func (m *merger) step(r *reader, at func() int) bool {
	var result value
	switch op := r.byte(); {
	case op == opLocalGet:
		local := r.uint()
		if local < uint64(len(m.locals)) {
			result = m.locals[local]
		}
		if result.root == older {
			result = m.unknown()
			m.set(local, result)
		}
	case op == opLocalSet, op == opLocalTee:
		result = m.pop()
		if m.set(r.uint(), result); op == opLocalSet {
			return true
		}
	case op == opI32Const, op == opI64Const:
		result = value{root: constant, delta: int32(r.int())}
	case op == opI32Wrap, op == opI64ExtendU:
		result = m.pop()
	case op == opI32Add, op == opI64Add, op == opI32Sub, op == opI64Sub:
		operand := m.pop()
		if op == opI32Sub || op == opI64Sub {
			operand.delta = -operand.delta
		}
		if result = m.pop(); operand.root != constant {
			result = m.unknown()
		} else {
			result.delta += operand.delta
		}
	case op >= opFirstLoad && op <= opLastStore:
		if m.access(op, r, at); op >= opFirstStore {
			return true
		}
		result = m.unknown()
	case op == opGlobalSet, op == opDrop:
		r.immediates(op)
		m.pop()
		return true
	case op == prefixMisc:
		r.miscImmediates()
		return false
	case op == opLoop:
		r.uint()
		return false
	default:
		r.immediates(op)
		count, plain := operands(op)
		if !plain {
			return false
		}
		m.stack, result = m.stack[:max(0, len(m.stack)-count)], m.unknown()
	}
	result.pushed = at()
	m.stack = append(m.stack, result)
	return true
}

// operands says how many values an instruction takes, if all it does is make one of them.
func operands(op byte) (count int, plain bool) {
	switch {
	case op == opGlobalGet, op == 0x43, op == 0x44:
		return 0, true
	case op == 0x1b: // select
		return 3, true
	case op == opI32Eqz, op == 0x50, op >= 0x67 && op <= 0x69, op >= 0x79 && op <= 0x7b,
		op >= 0x8b && op <= 0x91, op >= 0x99 && op <= 0x9f, op >= 0xa7 && op <= 0xc4:
		return 1, true
	}
	return 2, op > opI32Eqz && op < opI32Wrap
}

func (m *merger) unknown() value {
	m.roots++
	return value{root: m.roots}
}

func (m *merger) set(local uint64, v value) {
	if local < uint64(len(m.locals)) {
		m.locals[local], m.known = v, append(m.known, local)
	}
}

func (m *merger) pop() (v value) {
	if last := len(m.stack) - 1; last >= 0 {
		v, m.stack = m.stack[last], m.stack[:last]
	}
	return v
}

func (m *merger) access(op byte, r *reader, at func() int) {
	if op >= opFirstStore {
		m.pop()
	}
	r.uint() // the alignment
	from, offset := at(), r.uint()
	if v := m.pop(); v.root > older && offset < reach && v.delta > -reach && v.delta < reach {
		m.accesses = append(m.accesses, access{value: v, offset: int64(offset), size: accessSizes[op-opFirstLoad], from: from, to: at()})
	}
}

func (m *merger) endStretch() {
	slices.SortFunc(m.accesses, func(a, b access) int { return cmp.Or(a.root-b.root, a.pushed-b.pushed) })
	for rest, temp := m.accesses, uint64(0); len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].root == rest[0].root {
			n++
		}
		if n > 1 {
			m.share(rest[:n], m.firstTemp+temp)
			temp++
		}
		rest, m.temps = rest[n:], max(m.temps, temp)
	}
	for _, local := range m.known {
		m.locals[local] = value{}
	}
	m.accesses, m.stack, m.known = m.accesses[:0], m.stack[:0], m.known[:0]
}

// share has accesses of one root go by a local. The first is the one whose address is pushed first.
func (m *merger) share(accesses []access, local uint64) {
	lowest, furthest := int64(reach), int64(-reach)
	for _, a := range accesses {
		lowest, furthest = min(lowest, int64(a.delta)), max(furthest, int64(a.delta)+a.offset+a.size-1)
	}
	for i, a := range accesses {
		text := []byte{opDrop}
		if i == 0 {
			text = append(appendInt([]byte{opI32Const}, lowest-int64(a.delta)), opI32Add, opLocalTee)
			text = append(binary.AppendUvarint(text, local), opI32Load8U, 0)
			text = append(binary.AppendUvarint(text, uint64(furthest-lowest)), opDrop)
		}
		m.edits = append(m.edits,
			edit{a.pushed, a.pushed, binary.AppendUvarint(append(text, opLocalGet), local)},
			edit{a.from, a.to, binary.AppendUvarint(nil, uint64(int64(a.delta)-lowest+a.offset))})
	}
}
