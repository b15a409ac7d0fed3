package meter

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/tetratelabs/wazero"
)

// randomAccesses returns the body of a function that takes an address of each
// width, and moves, loads and stores around them.
func randomAccesses(random *rand.Rand) []byte {
	const narrow, wide, sum = 0, 1, 2
	const i64Load8U, i64Load, i64Store8, i64Store, i64Xor, i64And = 0x31, 0x29, 0x3c, 0x37, 0x85, 0x83
	body := []byte{1, 1, typeI64}
	emit := func(ops ...byte) { body = append(body, ops...) }
	pick := func(ops ...byte) byte { return ops[random.IntN(len(ops))] }
	small := func(op byte) { body = appendInt(append(body, op), random.Int64N(200)-100) }
	address := func() {
		switch random.IntN(6) {
		case 0:
			emit(opLocalGet, narrow)
		case 1:
			emit(opLocalGet, wide, opI32Wrap)
		case 2:
			emit(opLocalGet, wide)
			small(opI64Const)
			emit(pick(opI64Add, opI64Sub), opI32Wrap)
		case 3:
			emit(opLocalGet, narrow)
			small(opI32Const)
			emit(pick(opI32Add, opI32Sub), opLocalTee, narrow)
		case 4:
			emit(opLocalGet, narrow, opI64ExtendU, opLocalTee, wide, opI32Wrap)
		default:
			emit(opLocalGet, narrow, opLocalGet, sum, opI64Const, 15, i64And, opI32Wrap, opI32Add)
		}
	}
	access := func(op byte) { body = binary.AppendUvarint(append(body, op, 0), random.Uint64N(150)) }
	for range 8 {
		conditional := random.IntN(4) == 0
		if conditional {
			emit(opLocalGet, sum, opI64Const, 1, i64And, opI32Wrap, opIf, typeEmpty)
		}
		address()
		address()
		access(pick(i64Load8U, i64Load))
		emit(opLocalGet, sum, i64Xor, opLocalTee, sum)
		if access(pick(i64Store8, i64Store)); conditional {
			emit(opEnd)
		}
	}
	return append(body, opLocalGet, sum, opEnd)
}

func TestMergedAccessesDoWhatSingleOnesWould(t *testing.T) {
	runtime := wazero.NewRuntimeWithConfig(t.Context(), wazero.NewRuntimeConfigInterpreter())
	defer runtime.Close(t.Context())
	random := rand.New(rand.NewPCG(5, 6))
	initial := make([]byte, pageSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(initial) // never fails
	// run returns the memory and then the result, or nil after a trap.
	run := func(body []byte, narrow, wide uint64) []byte {
		const oneFunction = "\x01\x07\x01\x60\x02\x7f\x7e\x01\x7e" + "\x03\x02\x01\x00" + "\x05\x03\x01\x00\x01" + "\x07\x05\x01\x01f\x00\x00"
		module, err := runtime.Instantiate(t.Context(), appendSized([]byte(header+oneFunction+"\x0a"), appendSized([]byte{1}, body)))
		if err != nil {
			t.Fatal(err)
		}
		defer module.Close(t.Context())
		module.Memory().Write(0, initial)
		out, err := module.ExportedFunction("f").Call(t.Context(), narrow, wide)
		if err != nil {
			return nil
		}
		memory, _ := module.Memory().Read(0, pageSize)
		return binary.AppendUvarint(bytes.Clone(memory), out[0])
	}
	// Addresses near either end of the memory, and one with high bits that do not count.
	near := func() uint64 {
		return []uint64{0, pageSize / 2, pageSize - 300, 7<<32 + 500}[random.IntN(4)] + random.Uint64N(300)
	}
	var m merger
	merged, trapped := 0, 0
	const rounds = 2000
	for round := range rounds {
		body, narrow, wide := randomAccesses(random), near()&(1<<32-1), near()
		want := run(body, narrow, wide)
		if got := run(m.merge(&reader{data: body}, 2), narrow, wide); !bytes.Equal(got, want) {
			t.Fatalf("round %d: the results differ; trapped: %v merged, %v as it was", round, got == nil, want == nil)
		}
		if merged += min(1, int(m.temps)); want == nil {
			trapped++
		}
	}
	if merged < rounds/2 || trapped < rounds/20 || trapped > rounds/2 {
		t.Errorf("of %d functions %d were changed and %d trapped, which tests too little", rounds, merged, trapped)
	}
}
