// Package guest runs plugin modules on Extism and wazero. It moves frames in
// and out of instances and holds them to their time and memory limits; it knows
// nothing of what the frames mean.
package guest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	extism "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/meter"
)

// Module is a compiled plugin.
type Module struct {
	// Cached says that the disk cache spared the compiling.
	Cached bool

	compiled      *extism.CompiledPlugin
	cache         wazero.CompilationCache
	initialMemory uint64
}

// Check finds the faults of a module that show without compiling it. One that
// is in the cache has none.
func Check(wasm []byte, cacheDir string) error {
	if cacheDir != "" {
		if _, err := os.Stat(filepath.Join(folderOf(wasm, cacheDir), meteredFile)); err == nil {
			return nil
		}
	}
	_, err := prepare(wasm)
	return err
}

func prepare(wasm []byte) (meter.Module, error) {
	metered, err := meter.Rewrite(wasm, meter.Import{Module: abi.CallModule, Name: abi.CallImport})
	if err == nil && !slices.Contains(metered.Exports, abi.EventExport) {
		err = fmt.Errorf("the module does not export %q (a Go plugin needs -buildmode=c-shared)", abi.EventExport)
	}
	if err == nil {
		err = checkImports(metered.Imports)
	}
	return metered, err
}

// Compile checks and compiles a module. Machine code is kept under cacheDir,
// unless that is empty or cannot be written. If the cache lacks the module,
// Compile first calls onMiss, as the work then takes seconds.
func Compile(wasm []byte, cacheDir string, onMiss func()) (*Module, error) {
	dir := folderOf(wasm, cacheDir)
	var metered meter.Module
	var kept bool
	if cacheDir != "" {
		metered, kept = keptMetered(dir)
	}
	if !kept {
		var err error
		if metered, err = prepare(wasm); err != nil {
			return nil, err
		}
	}
	if cacheDir == "" {
		onMiss()
		return compile(metered, "")
	}
	_ = os.Chtimes(dir, time.Time{}, time.Now()) // marks it as used, if it is there and writable
	entries, _ := filepath.Glob(filepath.Join(dir, "*", "*"))
	cached := len(entries) > 0
	if !cached {
		onMiss()
	}
	m, err := compile(metered, dir)
	if err != nil {
		// The fault may be a damaged cache, or a full disk.
		_ = os.RemoveAll(dir)
		return compile(metered, "")
	}
	if !kept {
		keepMetered(dir, metered)
	}
	if m.Cached = cached; !cached {
		pruneCache(cacheDir)
	}
	return m, nil
}

func compile(metered meter.Module, dir string) (m *Module, err error) {
	ctx := experimental.WithCompilationWorkers(context.Background(), runtime.GOMAXPROCS(0))
	// A cache also holds the machine code in memory until it is closed, so
	// each module has its own.
	m = &Module{cache: wazero.NewCompilationCache(), initialMemory: metered.InitialMemory}
	if dir != "" {
		if m.cache, err = wazero.NewCompilationCacheWithDir(dir); err != nil {
			return nil, err
		}
	}
	i64 := []extism.ValueType{extism.ValueTypeI64}
	m.compiled, err = extism.NewCompiledPlugin(ctx,
		extism.Manifest{Wasm: []extism.Wasm{extism.WasmData{Data: metered.Wasm}}},
		extism.PluginConfig{EnableWasi: true, RuntimeConfig: wazero.NewRuntimeConfig().WithCompilationCache(m.cache)},
		[]extism.HostFunction{extism.NewHostFunctionWithStack(abi.CallImport, hostCall, i64, i64)})
	if err != nil {
		return nil, errors.Join(err, m.cache.Close(ctx))
	}
	return m, nil
}

// Close frees the module. Its instances must be closed first.
func (m *Module) Close() {
	tidySoon()
	ctx := context.Background()
	_ = m.compiled.Close(ctx) // there is nothing to do about a failure to free
	_ = m.cache.Close(ctx)
}
