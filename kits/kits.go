// Package kits embeds what authors outside Go need: the description of the ABI, and the
// Rust kit. "go test ./abi -update" generates the description, and the kit's types and calls.
package kits

import (
	"embed"
	"io/fs"
)

//go:embed abi.json
var description string

//go:embed rust/Cargo.toml rust/src/*.rs
var rust embed.FS

// Description returns the ABI as JSON: its constants, its operations, and a JSON Schema of each type.
func Description() string { return description }

// Rust returns the source of the crate sandhost-pdk.
func Rust() fs.FS {
	crate, _ := fs.Sub(rust, "rust") // fails only for a name that is not valid
	return crate
}
