package guest

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/host/internal/wasmtest"
)

func TestMachineCodeRunsFromAFileThatIsChecked(t *testing.T) {
	dir := t.TempDir()
	name := filepath.Join(dir, "code")
	if err := os.WriteFile(name, []byte("left by another processor"), 0o600); err != nil {
		t.Fatal(err)
	}
	const store = "\x41\x00\x41\x01\x36\x02\x00" // enough of them outweigh Extism's own module
	module, err := Compile(wasmtest.Module(strings.Repeat(store, 4000)+wasmtest.ReturnZero, ""), "", func() {})
	if err != nil {
		t.Fatal(err)
	}
	defer module.Close()
	in, err := module.Instantiate(Options{Memory: 2 << 20, Timeout: time.Minute, Log: slog.New(slog.DiscardHandler), Call: bytes.Clone})
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	if err := mapFromFile(machineCode(module.cache), name); err != nil {
		t.Fatal(err)
	}
	if maps, _ := os.ReadFile("/proc/self/maps"); !bytes.Contains(maps, []byte(name)) {
		t.Error("the file is not mapped")
	}
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	if err := in.Deliver([]byte("{}")); err != nil {
		t.Errorf("after the cache was deleted: %v", err)
	}
}
