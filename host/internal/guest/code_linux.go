package guest

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"unsafe"

	"github.com/tetratelabs/wazero"
	"golang.org/x/sys/unix"
)

// machineCode returns the largest stretch of code that a cache holds, or nil.
// wazero has no call for this, so a test fails if a new version moves it.
func machineCode(cache wazero.CompilationCache) (code []byte) {
	field := func(v reflect.Value, name string) reflect.Value {
		for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		if v.Kind() != reflect.Struct {
			return reflect.Value{}
		}
		return v.FieldByName(name)
	}
	engines := field(reflect.ValueOf(cache), "engs")
	for i := 0; engines.Kind() == reflect.Array && i < engines.Len(); i++ {
		modules := field(engines.Index(i), "compiledModules")
		if modules.Kind() != reflect.Map {
			continue
		}
		for each := modules.MapRange(); each.Next(); {
			if v := field(each.Value(), "executable"); v.IsValid() && v.Type() == reflect.TypeFor[[]byte]() && v.Len() > len(code) {
				code = v.Bytes()
			}
		}
	}
	return code
}

// mapFromFile puts a file with the same bytes in the place of machine code,
// which may be running. wazero keeps 13 MB of it for a Go module, in private
// memory. Most of that never runs, and from a file it is not resident until it
// does; servers share it, and a fork has no page tables to copy for it.
func mapFromFile(code []byte, name string) error {
	if len(code) == 0 || uintptr(unsafe.Pointer(&code[0]))%uintptr(os.Getpagesize()) != 0 {
		return errors.New("the machine code is not a mapping of its own")
	}
	mapped, err := mapIfEqual(name, code)
	if err != nil {
		if err = writeNew(name, code); err == nil {
			mapped, err = mapIfEqual(name, code)
		}
	}
	if err != nil {
		return err
	}
	size := uintptr(len(code))
	if _, err = unix.MremapPtr(mapped, size, unsafe.Pointer(&code[0]), size, unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED); err != nil {
		return errors.Join(err, unix.MunmapPtr(mapped, size))
	}
	return nil
}

func mapIfEqual(name string, code []byte) (unsafe.Pointer, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	piece := make([]byte, 256<<10)
	for at := 0; at < len(code); at += len(piece) {
		want := code[at:min(at+len(piece), len(code))]
		if n, _ := file.ReadAt(piece, int64(at)); !bytes.Equal(piece[:n], want) { // an error leaves it short
			return nil, errors.New("the file holds other code")
		}
	}
	return unix.MmapPtr(int(file.Fd()), 0, nil, uintptr(len(code)), unix.PROT_READ|unix.PROT_EXEC, unix.MAP_PRIVATE)
}

// shedCode lets go of the machine code that has run so far, most of which only
// starts an instance. It is best effort: the cache may be full, read-only or
// mounted noexec. It needs m.mu.
func (m *Module) shedCode() {
	const worthwhile = 1 << 20
	switch code := machineCode(m.cache); {
	case m.codeInFile:
		_ = unix.Madvise(code, unix.MADV_DONTNEED) // it is only advice
	case m.dir != "" && len(code) >= worthwhile:
		m.codeInFile = mapFromFile(code, filepath.Join(m.dir, codeFile)) == nil
	}
}
