package guest

import (
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/sandhost/sandhost/host/internal/meter"
)

// cachedModules is how many modules the disk cache keeps.
const cachedModules = 48

// meteredFile is in a module's folder of the cache, beside wazero's own folder. It
// holds the rewritten module, the size of its memory, and a CRC of both.
const meteredFile = "metered"

func folderOf(wasm []byte, cacheDir string) string {
	return filepath.Join(cacheDir, hex.EncodeToString(meter.Fingerprint(wasm)[:16]))
}

// keepMetered spares later loads the rewriting, which is half of their time.
func keepMetered(dir string, m meter.Module) {
	data := binary.LittleEndian.AppendUint64(m.Wasm, m.InitialMemory)
	data = binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
	_ = renameio.WriteFile(filepath.Join(dir, meteredFile), data, 0o600, renameio.WithTempDir(dir)) // without it, they rewrite the module
}

func keptMetered(dir string) (_ meter.Module, ok bool) {
	data, _ := os.ReadFile(filepath.Join(dir, meteredFile)) // what is missing fails the check
	end := len(data) - 12
	if end <= 0 || crc32.ChecksumIEEE(data[:end+8]) != binary.LittleEndian.Uint32(data[end+8:]) {
		return meter.Module{}, false
	}
	return meter.Module{Wasm: data[:end], InitialMemory: binary.LittleEndian.Uint64(data[end:])}, true
}

// pruneCache removes the least recently used modules. It is best effort.
func pruneCache(dir string) {
	entries, _ := os.ReadDir(dir)
	var modules []os.FileInfo
	for _, entry := range entries {
		if sum, err := hex.DecodeString(entry.Name()); err != nil || len(sum) != 16 {
			continue
		}
		if info, err := entry.Info(); err == nil {
			modules = append(modules, info)
		}
	}
	slices.SortFunc(modules, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range modules[min(len(modules), cachedModules):] {
		_ = os.RemoveAll(filepath.Join(dir, info.Name()))
	}
}
