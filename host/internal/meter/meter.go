// Package meter rewrites a WebAssembly module so that it cannot run for long
// without calling the host, which can then stop it or let Go's collector in.
//
// wazero offers the same by leaving native code at the head of every loop. Go
// compiles each jump to a loop, so that makes Go guests several times slower.
// Here a loop or call only lowers a counter, and the guest leaves when it is spent.
// On the way it tidies what Go's linker makes: jumps and data segments.
package meter

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

//go:embed *.go
var source embed.FS

// Fingerprint is the same for modules that [Rewrite] makes the same of, and is
// quicker. It covers this package's source, so that a cache cannot go stale.
func Fingerprint(wasm []byte) []byte {
	hash := sha256.New()
	files, _ := source.ReadDir(".") // cannot fail
	for _, file := range files {
		text, _ := source.ReadFile(file.Name()) // likewise
		hash.Write(text)
	}
	r := &reader{data: wasm}
	hash.Write(r.bytes(uint64(len(header))))
	for r.more() {
		rest := r.data
		if id, body := r.byte(), r.bytes(r.uint()); !isDebug(id, body) {
			hash.Write(rest[:len(rest)-len(r.data)])
		}
	}
	return hash.Sum(nil)
}

// isDebug tells DWARF, which is dropped, as it would point at the old offsets.
func isDebug(id byte, body []byte) bool {
	return id == sectionCustom && strings.HasPrefix((&reader{data: body}).name(), ".debug_")
}

// Tick is the argument with which a metered module calls the import.
const Tick = ^uint64(0)

// Import names something that the module imports.
type Import struct{ Module, Name string }

// Module is a rewritten module.
type Module struct {
	Wasm []byte
	// InitialMemory is the size in bytes that its memory starts with.
	InitialMemory uint64
	// Exports lists the functions that it exports.
	Exports []string
	// Imports lists all that it imports, of any kind.
	Imports []Import
}

const (
	sectionCustom = 0
	sectionType   = 1
	sectionImport = 2
	sectionMemory = 5
	sectionGlobal = 6
	sectionExport = 7
	sectionCode   = 10
	sectionData   = 11
	// sectionDataCount is there if any instruction names a data segment.
	sectionDataCount = 12

	kindFunction = 0
	kindTable    = 1
	kindMemory   = 2
	kindGlobal   = 3

	pageSize = 64 << 10
	header   = "\x00asm\x01\x00\x00\x00"
)

type rewriter struct {
	hook      Import
	hookIndex int // of the imported function; -1 until it is found
	globals   uint64
	module    Module
}

// Rewrite returns wasm with metering that calls hook, an (i64) -> i64, with [Tick].
func Rewrite(wasm []byte, hook Import) (Module, error) {
	if !bytes.HasPrefix(wasm, []byte(header)) {
		return Module{}, errors.New("not a WebAssembly module")
	}
	w := &rewriter{hook: hook, hookIndex: -1}
	out := append(make([]byte, 0, len(wasm)+len(wasm)/8), header...)
	hasGlobals, namesData := false, false
	r := &reader{data: wasm[len(header):]}
	for r.more() {
		id := r.byte()
		body := r.bytes(r.uint())
		if id > sectionGlobal && !hasGlobals {
			out = appendSized(append(out, sectionGlobal), w.addGlobals(&reader{data: []byte{0}}))
		}
		hasGlobals = hasGlobals || id >= sectionGlobal
		section := &reader{data: body}
		switch id {
		case sectionCustom:
			if isDebug(id, body) {
				continue
			}
		case sectionType:
			section.types()
		case sectionImport:
			w.readImports(section)
		case sectionMemory:
			if section.uint() > 0 {
				w.module.InitialMemory = section.limits() * pageSize
			}
		case sectionGlobal:
			body = w.addGlobals(section)
		case sectionExport:
			w.readExports(section)
		case sectionCode:
			if w.hookIndex >= 0 {
				body = w.meterCode(section)
			}
		case sectionDataCount:
			namesData = true
		case sectionData:
			if !namesData && w.module.InitialMemory > 0 {
				body = joinData(body)
			}
		default:
			if id > sectionDataCount {
				r.fail(fmt.Errorf("section %d is not part of WebAssembly 2.0", id))
			}
		}
		if section.err != nil {
			r.fail(section.err)
		}
		out = appendSized(append(out, id), body)
	}
	if r.err != nil {
		return Module{}, fmt.Errorf("not a usable WebAssembly module: %w", r.err)
	}
	if w.hookIndex < 0 {
		return Module{}, fmt.Errorf("the module does not import %q from %q", hook.Name, hook.Module)
	}
	w.module.Wasm = out
	return w.module, nil
}

func appendSized(out, body []byte) []byte {
	return append(binary.AppendUvarint(out, uint64(len(body))), body...)
}

func (r *reader) types() {
	for n := r.uint(); n > 0 && r.err == nil; n-- {
		if form := r.byte(); form != typeFunction {
			r.fail(fmt.Errorf("type 0x%02x is not part of WebAssembly 2.0", form))
		}
		r.valueTypes()
		r.valueTypes()
	}
}

func (w *rewriter) readImports(r *reader) {
	functions := 0
	for n := r.uint(); n > 0 && r.err == nil; n-- {
		name := Import{Module: r.name(), Name: r.name()}
		w.module.Imports = append(w.module.Imports, name)
		switch kind := r.byte(); kind {
		case kindFunction:
			r.uint()
			if name == w.hook {
				w.hookIndex = functions
			}
			functions++
		case kindTable:
			r.valueType()
			r.limits()
		case kindMemory:
			r.limits()
		case kindGlobal:
			r.valueType()
			r.byte()
			w.globals++
		default:
			r.fail(fmt.Errorf("import %q is of unknown kind %d", name.Name, kind))
		}
	}
}

func (w *rewriter) readExports(r *reader) {
	for n := r.uint(); n > 0 && r.err == nil; n-- {
		if name, kind, _ := r.name(), r.byte(), r.uint(); kind == kindFunction {
			w.module.Exports = append(w.module.Exports, name)
		}
	}
}

// addGlobals appends the counter and a temporary, so that no index moves.
func (w *rewriter) addGlobals(r *reader) []byte {
	count := r.uint()
	w.globals += count
	out := append(binary.AppendUvarint(nil, count+2), r.data...)
	// A global that is cut short would swallow the two below, and the guest would choose the counter's value.
	for ; count > 0 && r.err == nil; count-- {
		r.valueType()
		r.byte()
		r.constant()
	}
	if r.more() {
		r.fail(errors.New("the global section is longer than its globals"))
	}
	out = append(append(append(out, typeI64, mutable, opI64Const), fuel...), opEnd)
	return append(out, typeI32, mutable, opI32Const, 0, opEnd)
}
