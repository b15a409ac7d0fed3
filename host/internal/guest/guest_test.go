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

func deliver(wasm []byte, memory uint64, limit time.Duration) error {
	module, err := Compile(wasm, "", func() {})
	if err != nil {
		return err
	}
	defer module.Close()
	in, err := module.Instantiate(Options{Memory: memory, Timeout: limit, Log: slog.New(slog.DiscardHandler), Call: bytes.Clone})
	if err != nil {
		return err
	}
	defer in.Close()
	return in.Deliver([]byte("{}"))
}

func TestMisbehavingGuestsAreStoppedAndNamed(t *testing.T) {
	const loop, again, end, unreachable = "\x03\x40", "\x0c\x00", "\x0b", "\x00"
	const load, store = "\x41\x00\x28\x02\x00", "\x36\x02\x00" // of the counter at address 0
	add := func(n string) string { return "\x41\x00" + load + "\x41" + n + "\x6a" + store }
	for name, c := range map[string]struct{ code, want string }{
		"spin":      {loop + again + end + unreachable, "time limit of 50ms"},
		"bulk spin": {loop + "\x41\x00\x41\x00\x41\x80\x80\xc0\x00\xfc\x0b\x00" + again + end + unreachable, "time limit"},
		// It calls itself twice at each of 60 levels, and has no loop.
		"call tree": {load + "\x41\x3c\x48\x04\x40" + add("\x01") + "\x10\x01\x1a\x10\x01\x1a" + add("\x7f") + end + wasmtest.ReturnZero, "time limit"},
		"grow":      {loop + "\x41\x01\x40\x00\x41\x7f\x47\x0d\x00" + end + unreachable, "memory limit of 4.0 MiB"},
		"trap":      {unreachable, "unreachable"},
		"failure":   {"\x41\x07", "returned 7"},
		"refuel":    {"\x42\x01\x24\x00" + wasmtest.ReturnZero, "global that does not exist"},
		"table":     {"\xd0\x70\x41\x01\xfc\x0f\x00", "table.grow"},
	} {
		// Past its deadline any failure is called overtime, so only a guest that never ends gets a short one.
		limit := time.Minute
		if strings.HasPrefix(c.want, "time limit") {
			limit = 50 * time.Millisecond
		}
		if err := deliver(wasmtest.Module(c.code, ""), 4<<20, limit); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
}

func TestALargeEventGetsMoreTime(t *testing.T) {
	module, err := Compile(wasmtest.Module("\x03\x40\x0c\x00\x0b\x00", ""), "", func() {}) // it spins
	if err != nil {
		t.Fatal(err)
	}
	defer module.Close()
	const limit = 20 * time.Millisecond
	in, err := module.Instantiate(Options{Memory: 4 << 20, Timeout: limit, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	in.wire.opened = true
	began := time.Now()
	if err := in.Deliver(make([]byte, 4*bytesPerTimeout)); err == nil || time.Since(began) < 5*limit {
		t.Errorf("it was stopped after %v with %v", time.Since(began), err)
	}
}

// The offset is written out, since compiled plugins depend on it.
func TestGuestWaitsInTheImportForItsNextEvent(t *testing.T) {
	// It waits for events until one is not 2 bytes long, and returns that length less 3.
	const next = "\x42\x01\x10\x00\xa7"
	module, err := Compile(wasmtest.Module("\x03\x40\x41\x00"+next+"\x36\x02\x00\x41\x00\x28\x02\x00\x41\x02\x46\x0d\x00\x0b\x41\x00\x28\x02\x00\x41\x03\x6b", ""), "", func() {})
	if err != nil {
		t.Fatal(err)
	}
	defer module.Close()
	in, err := module.Instantiate(Options{Memory: 4 << 20, Timeout: time.Minute, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close() // while it waits
	in.wire.opened = true
	for _, event := range []string{"init", "ab", "cd", "end", "again", "ef"} {
		if err := in.Deliver([]byte(event)); err != nil {
			t.Fatalf("%s: %v", event, err)
		}
	}
	if err := in.Deliver([]byte("seven..")); err == nil || !strings.Contains(err.Error(), "returned 4") {
		t.Errorf("got %v", err)
	}
	if err := in.Deliver([]byte("init")); err != nil {
		t.Error(err)
	}
}

func TestLoadErrorsNameWhatWasWanted(t *testing.T) {
	good := wasmtest.Module(wasmtest.ReturnZero, "")
	if err := deliver(good, 4<<20, time.Minute); err != nil {
		t.Fatal(err)
	}
	for want, err := range map[string]error{
		"not a WebAssembly module":         deliver([]byte("#!/bin/sh"), 4<<20, time.Minute),
		"unexpected EOF":                   deliver(good[:len(good)-12], 4<<20, time.Minute),
		`does not export "sandhost_event"`: deliver(bytes.Replace(good, []byte("_event"), []byte("_other"), 1), 4<<20, time.Minute),
		`does not import "sandhost_call"`:  deliver(bytes.Replace(good, []byte("_call"), []byte("_fall"), 1), 4<<20, time.Minute),
		"needs 1.0 MiB to start":           deliver(good, 512<<10, time.Minute),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestCacheIsUsedSurvivesDamageAndIsBounded(t *testing.T) {
	dir := t.TempDir()
	missed := func(note string) (miss bool) {
		m, err := Compile(wasmtest.Module(wasmtest.ReturnZero, note), dir, func() { miss = true })
		if err != nil {
			t.Fatal(err)
		}
		m.Close()
		return miss
	}
	if first, second := missed(""), missed(""); !first || second {
		t.Errorf("missed %v, then %v", first, second)
	}
	if m, err := Compile(append(wasmtest.Module(wasmtest.ReturnZero, ""), "\x00\x09\x08.debug_x"...), dir, func() { t.Error("DWARF cost a compile") }); err == nil {
		m.Close()
	} else {
		t.Error(err)
	}
	metered, _ := filepath.Glob(dir + "/*/" + meteredFile)
	kept, ok := keptMetered(filepath.Dir(metered[0]))
	if want, _ := prepare(wasmtest.Module(wasmtest.ReturnZero, "")); !ok || !bytes.Equal(kept.Wasm, want.Wasm) || kept.InitialMemory != want.InitialMemory {
		t.Errorf("the rewritten module was not kept as it is")
	}
	if err := os.Truncate(metered[0], 40); err != nil {
		t.Fatal(err)
	}
	if _, ok := keptMetered(filepath.Dir(metered[0])); ok || missed("") {
		t.Error("a damaged rewriting was taken, or cost the machine code")
	}
	files, _ := filepath.Glob(dir + "/*/*/*")
	for _, file := range files {
		if err := os.Truncate(file, 20); err != nil {
			t.Fatal(err)
		}
	}
	missed("")
	for i := range cachedModules + 2 {
		missed(strings.Repeat("x", i))
	}
	if entries, _ := os.ReadDir(dir); len(files) == 0 || len(entries) != cachedModules {
		t.Errorf("%d files were damaged, and %d modules are kept", len(files), len(entries))
	}
}

func FuzzCheck(f *testing.F) {
	f.Add(wasmtest.Module("\x03\x40\x0e\x01\x00\x00\x0b\xfd\x0c0123456789abcdef\x1a\x10\x01", ""))
	f.Fuzz(func(t *testing.T, wasm []byte) {
		if metered, err := prepare(wasm); err == nil && !bytes.HasPrefix(metered.Wasm, wasm[:8]) {
			t.Error("the header was lost")
		}
	})
}
