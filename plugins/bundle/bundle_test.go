package bundle

import (
	"bytes"
	"io/fs"
	"os"
	"testing"
)

func TestAModuleIsWholeAfterItsPagesWereLetGo(t *testing.T) {
	const name = "dist/bash/plugin.wasm"
	want, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if got, err := fs.ReadFile(FS(), "bash/plugin.wasm"); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("read %d bytes of %d: %v", len(got), len(want), err)
		}
	}
	if !bytes.Equal(embedded(dist, name), want) {
		t.Error("the file's pages were not found, so they stay resident")
	}
}
