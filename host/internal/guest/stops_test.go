package guest

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/host/internal/wasmtest"
)

const (
	spinBody = "\x0c\x00\x0b" // what follows the head of a loop that never ends
	vector   = "\xfd\x0c0123456789abcdef"
	nullFunc = "\xd0\x70"
)

// withGlobals adds a global section to a module of [wasmtest.Module].
func withGlobals(wasm []byte, section string) []byte {
	const memorySection = "\x05\x03\x01\x00\x10"
	return bytes.Replace(wasm, []byte(memorySection), []byte(memorySection+"\x06"+string(rune(len(section)))+section), 1)
}

// ambiguousModules are those that the meter and wazero would not read alike.
func ambiguousModules() map[string][]byte {
	code := func(instructions string) []byte { return wasmtest.Module(instructions+"\x00", "") }
	spin := code("\x03\x40" + spinBody)
	return map[string][]byte{
		"a loop in a SIMD opcode":    code(vector + vector + "\xfd\xae\x03\x40" + spinBody),
		"a padded SIMD opcode":       code(vector + "\xfd\x8c\x000123456789abcdef"),
		"a SIMD opcode of 3 bytes":   code(vector + vector + "\xfd\xae\x81\x00"),
		"a typed block":              code("\x02\x63\x70" + nullFunc + "\x0b"),
		"a typed loop":               code("\x03\x64\x00" + spinBody),
		"a padded typed block":       code("\x02\xe3\x7f\x70" + nullFunc + "\x0b"),
		"a block type of 6 bytes":    code("\x02\x81\x80\x80\x80\x80\x03\x40" + spinBody + "\x00\x0b"),
		"a typed select":             code(nullFunc + nullFunc + "\x41\x00\x1c\x01\x63\x70"),
		"a padded select":            code("\x41\x00\x41\x00\x41\x00\x1c\x81\x00\x7f"),
		"a padded memory.size":       code("\x3f\x80\x00"),
		"a padded memory.fill":       code("\x41\x00\x41\x00\x41\x00\xfc\x0b\x80\x00"),
		"a typed local":              bytes.Replace(code("\x01\x01\x01"), []byte("\x00\x01\x01\x01\x00\x0b"), []byte("\x01\x01\x63\x00\x00\x0b"), 1),
		"a global that is cut short": withGlobals(spin, "\x00\x7e\x01\x42\xff\xff\xff\xff\xff\xff\xff\x3f\x0b\x7b\x01\xfd\x0c01234"),
	}
}

func TestEncodingsThatCouldHideALoopAreRefused(t *testing.T) {
	for name, wasm := range ambiguousModules() {
		if err := Check(wasm, ""); err == nil || !strings.Contains(err.Error(), "not a usable WebAssembly module") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestALoopAfterAnyKindOfOperandIsStopped(t *testing.T) {
	for _, before := range []string{
		vector + vector + "\xfd\xae\x01\x1a", vector + "\xfd\x15\x03\x1a", "\x41\x00" + vector + "\xfd\x54\x00\x03\x03\x1a",
		"\x02\x81\x80\x80\x80\x00\x41\x03\x0b\x1a", nullFunc + nullFunc + "\x41\x00\x1c\x01\x70\x1a", "\x3f\x00\x1a",
	} {
		wasm := withGlobals(wasmtest.Module(before+"\x03\x40"+spinBody+"\x00", ""), "\x01\x7b\x01"+vector+"\x0b")
		if err := deliver(wasm, 4<<20, 20*time.Millisecond); err == nil || !strings.Contains(err.Error(), "time limit") {
			t.Errorf("after %x: got %v", before, err)
		}
	}
}

// mustStop fails unless a module is refused, or its run ends.
func mustStop(t *testing.T, wasm []byte) {
	t.Helper()
	ended := make(chan error, 1)
	go func() { ended <- deliver(wasm, 4<<20, 5*time.Millisecond) }()
	select {
	case <-ended:
	case <-time.After(time.Minute):
		t.Fatalf("an accepted module did not stop: %x", wasm)
	}
}

func FuzzAcceptedModulesStop(f *testing.F) {
	f.Add(wasmtest.Module("\x03\x40"+spinBody+"\x00", ""))
	for _, wasm := range ambiguousModules() {
		f.Add(wasm)
	}
	f.Fuzz(mustStop)
}

// Random bytes seldom make a module, so these go where they could hide the head of a loop.
func FuzzAcceptedInstructionsStop(f *testing.F) {
	for _, head := range []string{"\x03\x40", "\xfd\xae\x03\x40", "\xfd\xae\x01\x03\x40", "\x02\x40\x0b\x03\x7f", "\x41\x00\x1c\x01\x7b\x03\x40"} {
		f.Add(head)
	}
	f.Fuzz(func(t *testing.T, head string) {
		mustStop(t, wasmtest.Module(vector+vector+head+spinBody+"\x00", ""))
	})
}
