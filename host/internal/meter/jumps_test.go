package meter

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/tetratelabs/wazero"
)

// randomJumps returns the body of a function in Go's shape. It takes the block
// to start at, and returns a hash of the blocks that it went through.
func randomJumps(random *rand.Rand, forwardOnly bool) []byte {
	const blocks, pc, hash, steps = 8, 0, 1, 2
	const add, mul, and, eq, ret, tee = 0x6a, 0x6c, 0x71, 0x46, 0x0f, 0x22
	body := append([]byte{1, 2, typeI32, opLoop, typeEmpty}, bytes.Repeat([]byte{opBlock, typeEmpty}, blocks)...)
	body = append(body, opLocalGet, pc, opBrTable, blocks, 0, 1, 2, 3, 4, 5, 6, 7, 0)
	for block := range byte(blocks) {
		body = append(body, opEnd,
			opLocalGet, hash, opI32Const, 31, mul, opI32Const, block, add, opLocalGet, pc, add, opLocalSet, hash,
			opLocalGet, steps, opI32Const, 1, add, tee, steps, opI32Const, 50, eq, opIf, typeEmpty, opLocalGet, hash, ret, opEnd)
		// Now and then the target is past the table, or another local is set.
		to, local := byte(random.IntN(blocks+1)), byte(pc)
		if forwardOnly && (to <= block || to == blocks) {
			continue
		} else if !forwardOnly && random.IntN(6) == 0 {
			local = hash
		}
		body = append(body, opLocalGet, hash, opI32Const, 1<<random.IntN(5), and, opIf, typeEmpty, opI32Const, to, opLocalSet, local, opBr, blocks-block, opEnd)
	}
	return append(body, opEnd, opLocalGet, hash, opEnd)
}

func TestStraightJumpsGoWhereTheTableWould(t *testing.T) {
	runtime := wazero.NewRuntimeWithConfig(t.Context(), wazero.NewRuntimeConfigInterpreter())
	defer runtime.Close(t.Context())
	run := func(body []byte) (results [10]uint64) {
		const oneFunction = "\x01\x06\x01\x60\x01\x7f\x01\x7f" + "\x03\x02\x01\x00" + "\x07\x05\x01\x01f\x00\x00"
		module, err := runtime.Instantiate(t.Context(), appendSized([]byte(header+oneFunction+"\x0a"), appendSized([]byte{1}, body)))
		if err != nil {
			t.Fatal(err)
		}
		defer module.Close(t.Context())
		for start := range results {
			out, err := module.ExportedFunction("f").Call(t.Context(), uint64(start))
			if err != nil {
				t.Fatal(err)
			}
			results[start] = out[0]
		}
		return results
	}
	random := rand.New(rand.NewPCG(3, 4))
	var s straightener
	for round := range 200 {
		forwardOnly := round%4 == 0
		body := randomJumps(random, forwardOnly)
		straight := s.straighten(&reader{data: body})
		if got, want := run(straight), run(body); got != want {
			t.Fatalf("round %d: got %v, want %v", round, got, want)
		}
		if forwardOnly && straight[3] != opBlock {
			t.Fatalf("round %d: a function that only jumps forward still has its loop", round)
		}
	}
}
