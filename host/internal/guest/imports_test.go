package guest

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/wasmtest"
)

// importing returns a module that also imports a function, of the same type as [abi.CallImport].
func importing(module, name string) []byte {
	sized := func(text string) string { return string([]byte{byte(len(text))}) + text }
	call, other := sized(abi.CallModule)+sized(abi.CallImport)+"\x00\x00", sized(module)+sized(name)+"\x00\x00"
	wasm := bytes.Replace(wasmtest.Module(wasmtest.ReturnZero, ""), []byte(sized("\x01"+call)), []byte(sized("\x02"+call+other)), 1)
	return bytes.Replace(wasm, []byte(abi.EventExport+"\x00\x01"), []byte(abi.EventExport+"\x00\x02"), 1)
}

func TestALoadErrorNamesTheMissingImport(t *testing.T) {
	for _, module := range []string{"env", "__wbindgen_placeholder__", abi.CallModule, extismModule, "wasi_snapshot_preview1"} {
		err := deliver(importing(module, "frobnicate"), 4<<20, time.Minute)
		if err == nil || !strings.Contains(err.Error(), `"frobnicate"`) || !strings.Contains(err.Error(), module) {
			t.Errorf("an import from %s gave %v", module, err)
		}
	}
	if err := deliver(importing(extismModule, "alloc"), 4<<20, time.Minute); err != nil {
		t.Errorf("an import that the host has gave %v", err)
	}
}
