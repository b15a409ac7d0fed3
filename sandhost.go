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

// The patterns take every folder but plugins/bundle, which has the built modules.
//
//go:embed plugins/[^b]* plugins/b[^u]*
var pluginSources embed.FS

// PluginSources returns the source and tests of the bundled plugins, a folder each.
func PluginSources() fs.FS {
	sources, _ := fs.Sub(pluginSources, "plugins") // fails only for a name that is not valid
	return sources
}
