package host

import (
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/wasmtest"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/drivertest"
)

// usage counts what a leak of modules or instances would add to.
func usage() (heapKiB, mappings, goroutines int) {
	runtime.GC()
	runtime.GC() // the first runs the finalizers that unmap machine code
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	maps, _ := os.ReadFile("/proc/self/maps")
	return int(stats.HeapAlloc >> 10), strings.Count(string(maps), "\n"), runtime.NumGoroutine()
}

func TestAThousandReloadsAndInstancesLeaveMemoryFlat(t *testing.T) {
	dir := t.TempDir()
	write := func(name string, data []byte) {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	write("sandbox.toml", []byte("[plugins.tiny]\npath = \".\""))
	write("plugin.toml", []byte("name = \"tiny\"\nabi = 1"))
	write("plugin.wasm", wasmtest.Module(wasmtest.ReturnZero, ""))
	cfg, err := config.Load(runtimes.Levels{new(drivertest.Fake).Level()}, config.Flags{File: dir + "/sandbox.toml", Listen: "127.0.0.1:0"}, []string{"HOME=" + dir})
	if err != nil {
		t.Fatal(err)
	}
	s, err := Listen(Options{Config: cfg, Bundled: fstest.MapFS{}, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	reload := func(times int) {
		for i := range times {
			write("plugin.wasm", wasmtest.Module(wasmtest.ReturnZero, strconv.Itoa(i%10)))
			if changes, err := s.Reload(); err != nil || len(changes.Replaced) != 1 {
				t.Fatal(changes, err)
			}
		}
	}
	reload(20)
	heap, mappings, goroutines := usage()
	reload(1000)
	// One leaked module is over 100 KiB and several mappings.
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		h, m, g := usage()
		if h < heap+2000 && m < mappings+200 && g <= goroutines+2 {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("heap %d -> %d KiB, mappings %d -> %d, goroutines %d -> %d", heap, h, mappings, m, goroutines, g)
		}
	}
}
