// Package bundle embeds the built plugins that ship with Sandhost.
//
// They are committed, so that "go install" gives a working binary. "make"
// rebuilds them from the sources beside this folder.
package bundle

import (
	"embed"
	"io/fs"
)

//go:embed dist
var dist embed.FS

// FS returns the plugins, a folder each with plugin.toml and plugin.wasm.
func FS() fs.FS {
	plugins, _ := fs.Sub(dist, "dist") // fails only for a name that is not valid
	return plugins
}
