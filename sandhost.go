// Package sandhost holds what belongs to the project as a whole: its version,
// the reference configuration that lies beside this file, and the bundled plugins' source.
package sandhost

import (
	"embed"
	"io/fs"
)

// Version is that of this release.
const Version = "0.1.0"

//go:embed sandbox.toml
var reference string

// ReferenceConfig returns the sandbox.toml that shows every key, commented out.
func ReferenceConfig() string { return reference }

//go:embed go.mod go.sum
var module embed.FS

// Module returns go.mod and go.sum, for the versions of the libraries that bundled plugins use.
func Module() fs.FS { return module }

// Files are named by kind, so that a plugin.wasm or a .pdk that a build has left in a folder stays out.
//
//go:embed plugins/*/plugin.toml plugins/*/*.go plugins/*/*.sh plugins/*/*.bash plugins/*/*.R
//go:embed plugins/browser/bridge/*.cjs plugins/e2b/python/*.py plugins/e2b/scripts plugins/jupyter/python/*.py plugins/nodejs/driver/*.cjs
var pluginSources embed.FS

// PluginSources returns the source and tests of the bundled plugins, a folder each.
// A folder with no plugin.toml is not a plugin.
func PluginSources() fs.FS {
	sources, _ := fs.Sub(pluginSources, "plugins") // fails only for a name that is not valid
	return sources
}
