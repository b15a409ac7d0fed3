package meter

import (
	"errors"
	"fmt"
)

// The meter and wazero must agree on where each instruction begins, or a loop
// could hide in what the meter takes for an operand. Wherever wazero reads more
// or fewer bytes than WebAssembly 2.0 says, this file accepts only the encodings
// for which the two come to the same place.

// maxLocals is the limit that browsers have. wazero allocates for each local.
const maxLocals = 50_000

// isValueType tells the types of one byte. wazero also takes the typed
// references of later versions, which are longer.
func isValueType(b byte) bool {
	return b >= typeV128 && b <= typeI32 || b == typeFuncref || b == typeExternref
}

func (r *reader) valueType() {
	if b := r.byte(); !isValueType(b) {
		r.fail(fmt.Errorf("type 0x%02x is not part of WebAssembly 2.0", b))
	}
}

func (r *reader) valueTypes() {
	for n := r.uint(); n > 0 && r.err == nil; n-- {
		r.valueType()
	}
}

// blockType skips the type of a block, loop or if, and reports whether it is the empty one.
func (r *reader) blockType() (empty bool) {
	const longest, negative = 5, 0x40
	before := r.data
	r.uint()
	switch encoded := before[:len(before)-len(r.data)]; {
	case r.err != nil:
	case encoded[0] == typeEmpty:
		return true
	case isValueType(encoded[0]):
	case len(encoded) > longest || encoded[len(encoded)-1] >= negative || len(encoded) == longest && encoded[longest-1] > 0x0f:
		r.fail(fmt.Errorf("block type 0x%x is not part of WebAssembly 2.0", encoded))
	}
	return false
}

// exactly skips an operand that has one allowed value, and which wazero takes to be one byte long.
func (r *reader) exactly(want byte, what string) {
	if r.byte() != want {
		r.fail(fmt.Errorf("%s must be the single byte 0x%02x", what, want))
	}
}

func (r *reader) memoryIndex() { r.exactly(0, "the index of a memory") }

// constant skips the expression that gives a global its first value.
func (r *reader) constant() {
	r.immediates(r.byte())
	if r.byte() != opEnd {
		r.fail(errors.New("a global's first value must be one instruction"))
	}
}

// locals skips those that a function's body declares.
func (r *reader) locals() {
	total := uint64(0)
	for n := r.uint(); n > 0 && r.err == nil; n-- {
		if total += min(r.uint(), maxLocals+1); total > maxLocals {
			r.fail(fmt.Errorf("a function has more than %d locals", maxLocals))
		}
		r.valueType()
	}
}

// immediates skips the operands of an instruction of WebAssembly 2.0.
func (r *reader) immediates(op byte) {
	switch {
	case op <= 0x01, op == 0x05, op == opEnd, op == 0x0f, op == opDrop, op == 0x1b, op >= 0x45 && op <= 0xc4, op == 0xd1:
	case op == opBr, op == opBrIf, op == opCall, op >= 0x20 && op <= 0x26, op == opI32Const, op == opI64Const, op == 0xd2:
		r.uint()
	case op == opBlock, op == opIf:
		r.blockType()
	case op == 0x3f, op == 0x40: // memory.size, memory.grow
		r.memoryIndex()
	case op == 0xd0: // ref.null
		r.valueType()
	case op == opCallIndirect, op >= opFirstLoad && op <= opLastStore:
		r.uint()
		r.uint()
	case op == opBrTable:
		for n := r.uint(); n > 0 && r.err == nil; n-- {
			r.uint()
		}
		r.uint()
	case op == 0x1c: // select with types
		r.exactly(1, "the number of types of a select")
		r.valueType()
	case op == 0x43:
		r.bytes(4)
	case op == 0x44:
		r.bytes(8)
	case op == prefixVector:
		r.vectorImmediates()
	default:
		r.fail(fmt.Errorf("instruction 0x%02x is not part of WebAssembly 2.0", op))
	}
}

// miscImmediates skips an instruction after [prefixMisc], and reports whether
// its time grows with the length on top of the stack.
func (r *reader) miscImmediates() bool {
	switch op := r.uint(); op {
	case 0, 1, 2, 3, 4, 5, 6, 7: // saturating conversions
	case 8: // memory.init
		r.uint()
		r.memoryIndex()
		return true
	case 10: // memory.copy
		r.memoryIndex()
		r.memoryIndex()
		return true
	case 11: // memory.fill
		r.memoryIndex()
		return true
	case 12, 14: // table.init, table.copy
		r.uint()
		r.uint()
		return true
	case 17: // table.fill
		r.uint()
		return true
	case 9, 13, 16: // data.drop, elem.drop, table.size
		r.uint()
	case 15:
		r.fail(errors.New("table.grow is not allowed, as the memory limit could not bound it"))
	default:
		r.fail(fmt.Errorf("instruction 0xfc %d is not part of WebAssembly 2.0", op))
	}
	return false
}

// vectorImmediates skips an instruction after [prefixVector]. Its opcode is a
// LEB128 number, of which wazero reads one byte and runs the rest as code. That
// does no harm only if the rest is 0x01, which is a nop.
func (r *reader) vectorImmediates() {
	switch op := r.byte(); {
	case op >= 0x80: // none of these has operands
		r.exactly(1, "the rest of a long SIMD opcode")
	case op <= 11, op == 92, op == 93: // loads and stores
		r.uint()
		r.uint()
	case op == 12, op == 13: // v128.const, i8x16.shuffle
		r.bytes(16)
	case op >= 21 && op <= 34: // lane access
		r.byte()
	case op >= 84 && op <= 91: // lane loads and stores
		r.uint()
		r.uint()
		r.byte()
	}
}
