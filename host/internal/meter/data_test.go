package meter

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tetratelabs/wazero"
)

// memoryOf returns the memory with which wazero starts a module that has this data section.
func memoryOf(t *testing.T, section []byte) []byte {
	t.Helper()
	runtime := wazero.NewRuntimeWithConfig(t.Context(), wazero.NewRuntimeConfigInterpreter())
	defer runtime.Close(t.Context())
	module, err := runtime.Instantiate(t.Context(), appendSized([]byte(header+"\x05\x03\x01\x00\x01\x0b"), section))
	if err != nil {
		t.Fatal(err)
	}
	memory, _ := module.Memory().Read(0, pageSize)
	return slices.Clone(memory)
}

func TestJoinedDataFillsMemoryAlike(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 100 {
		const segments = 40
		section, at, inOrder := []byte{segments}, 0, round%4 != 0
		for range segments {
			if at += random.IntN(2 * maxGap); !inOrder {
				at = random.IntN(2000)
			}
			data := binary.AppendUvarint(nil, random.Uint64())
			section = appendSized(append(section, 0, opI32Const, byte(at)|0x80, byte(at>>7)|0x80, byte(at>>14), opEnd), data)
			at += len(data)
		}
		joined := joinData(section)
		if !bytes.Equal(memoryOf(t, joined), memoryOf(t, section)) {
			t.Fatalf("round %d: the memories differ", round)
		}
		if inOrder && joined[0] >= segments {
			t.Fatalf("round %d: nothing was joined", round)
		}
		if cut := section[:random.IntN(len(section))]; !bytes.Equal(joinData(cut), cut) {
			t.Fatalf("round %d: a section that is cut short was changed", round)
		}
	}
}
