// Package bundle embeds the built plugins that ship with Sandhost.
//
// They are committed, so that "go install" gives a working binary. "make"
// rebuilds them from the sources beside this folder.
package bundle

import (
	"embed"
	"io/fs"
	"os"
	"reflect"
	"unsafe"

	"golang.org/x/sys/unix"
)

//go:embed dist
var dist embed.FS

// FS returns the plugins, a folder each with plugin.toml and plugin.wasm.
func FS() fs.FS {
	plugins, _ := fs.Sub(readOnce{dist}, "dist") // fails only for a name that is not valid
	return plugins
}

// readOnce lets go of the binary's pages that a file was copied from. A module
// is read once, and all of them would otherwise stay resident: 36 MB.
type readOnce struct{ embed.FS }

func (r readOnce) ReadFile(name string) ([]byte, error) {
	defer func() {
		data, page := embedded(r.FS, name), os.Getpagesize()
		skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(data))) % uintptr(page))
		if whole := (len(data) - skip) / page * page; whole > 0 {
			_ = unix.Madvise(data[skip:skip+whole], unix.MADV_DONTNEED) // it is only advice
		}
	}()
	return r.FS.ReadFile(name)
}

// embedded returns a file's bytes where they lie, or nil. Package embed gives only copies.
func embedded(files embed.FS, name string) []byte {
	file, err := files.Open(name)
	if err != nil {
		return nil
	}
	v := reflect.ValueOf(file)
	for _, field := range []string{"f", "data"} {
		if v = reflect.Indirect(v); v.Kind() != reflect.Struct {
			return nil
		}
		v = v.FieldByName(field)
	}
	if v.Kind() != reflect.String {
		return nil
	}
	return unsafe.Slice(unsafe.StringData(v.String()), v.Len())
}
