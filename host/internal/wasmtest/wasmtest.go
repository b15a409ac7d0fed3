// Package wasmtest assembles tiny plugin modules for tests.
package wasmtest

import (
	"encoding/binary"
	"slices"

	"github.com/sandhost/sandhost/abi"
)

// ReturnZero is the body of a guest that ignores every event.
const ReturnZero = "\x41\x00"

// Module returns a module with 1 MiB of memory whose event export, function 1,
// runs the given instructions. Modules with different notes differ in no other way.
func Module(instructions, note string) []byte {
	sized := func(parts ...string) string {
		var body []byte
		for _, part := range parts {
			body = append(body, part...)
		}
		return string(slices.Concat(binary.AppendUvarint(nil, uint64(len(body))), body))
	}
	return []byte("\x00asm\x01\x00\x00\x00" +
		"\x01" + sized("\x02", "\x60\x01\x7e\x01\x7e", "\x60\x00\x01\x7f") + // types: (i64) -> i64, () -> i32
		"\x02" + sized("\x01", sized(abi.CallModule), sized(abi.CallImport), "\x00\x00") +
		"\x03" + sized("\x01\x01") +
		"\x05" + sized("\x01\x00\x10") +
		"\x07" + sized("\x01", sized(abi.EventExport), "\x00\x01") +
		"\x0a" + sized("\x01", sized("\x00", instructions, "\x0b")) +
		"\x00" + sized(sized("note"), note, "."))
}
