package meter

import (
	"encoding/binary"
	"errors"
	"slices"
)

const (
	typeI32       = 0x7f
	typeI64       = 0x7e
	typeV128      = 0x7b
	typeFuncref   = 0x70
	typeExternref = 0x6f
	typeEmpty     = 0x40
	typeFunction  = 0x60
	mutable       = 1

	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1a
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opFirstLoad    = 0x28
	opLastStore    = 0x3e
	opI32Const     = 0x41
	opI64Const     = 0x42
	opI32Eqz       = 0x45
	opI64LtS       = 0x53
	opI32ShrU      = 0x76
	opI64Sub       = 0x7d
	opI64ExtendU   = 0xad
	prefixMisc     = 0xfc
	prefixVector   = 0xfd

	// fuel is 65,536 in LEB128: the loops and calls between two ticks, which
	// take well under a millisecond.
	fuel = "\x80\x80\x04"
)

// meterCode puts a check at the head of each loop, and of each function that
// could otherwise recurse unchecked. A bulk memory operation pays by its length.
func (w *rewriter) meterCode(r *reader) []byte {
	global := func(op byte, index uint64) string { return string(binary.AppendUvarint([]byte{op}, index)) }
	getFuel, setFuel := global(opGlobalGet, w.globals), global(opGlobalSet, w.globals)
	getTemp, setTemp := global(opGlobalGet, w.globals+1), global(opGlobalSet, w.globals+1)
	code := func(ops ...byte) string { return string(ops) }
	check := getFuel + code(opI64Const, 1, opI64Sub) + setFuel +
		getFuel + code(opI64Const, 0, opI64LtS, opIf, typeEmpty, opI64Const) + fuel + setFuel +
		code(opI64Const, 0x7f) + global(opCall, uint64(w.hookIndex)) + code(opDrop, opEnd)
	charge := setTemp + getFuel + getTemp + code(opI32Const, 6, opI32ShrU, opI64ExtendU, opI64Sub) + setFuel + getTemp

	count := r.uint()
	out := binary.AppendUvarint(make([]byte, 0, len(r.data)+len(r.data)/8), count)
	var function []byte
	var jumps straightener
	for i := uint64(0); i < count && r.err == nil; i++ {
		body := &reader{data: r.bytes(r.uint())}
		if straight := jumps.straighten(body); body.err == nil {
			body.data = straight
		}
		function = w.meterFunction(function[:0], body, check, charge)
		if body.err != nil {
			r.fail(body.err)
		}
		out = appendSized(out, function)
	}
	return out
}

func (w *rewriter) meterFunction(out []byte, r *reader, check, charge string) []byte {
	uncopied := r.data
	copyUpTo := func(rest []byte) {
		out, uncopied = append(out, uncopied[:len(uncopied)-len(rest)]...), rest
	}
	r.locals()
	copyUpTo(r.data)
	entry, calls := len(out), false
	for r.more() {
		before := r.data
		switch op := r.byte(); op {
		case opLoop:
			r.blockType()
			copyUpTo(r.data)
			out = append(out, check...)
		case opGlobalGet, opGlobalSet:
			if r.uint() >= w.globals {
				r.fail(errors.New("a function uses a global that does not exist"))
			}
		case prefixMisc:
			if r.miscImmediates() {
				copyUpTo(before)
				out = append(out, charge...)
			}
		default:
			calls = calls || op == opCall || op == opCallIndirect
			r.immediates(op)
		}
	}
	copyUpTo(nil)
	if calls {
		out = slices.Insert(out, entry, []byte(check)...)
	}
	return out
}
