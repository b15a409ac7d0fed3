// Package sandhost holds what belongs to the project as a whole: its version,
// and the reference configuration that lies beside this file.
package sandhost

import _ "embed" // for the reference

// Version is that of this release.
const Version = "0.1.0"

//go:embed sandbox.toml
var reference string

// ReferenceConfig returns the sandbox.toml that shows every key, commented out.
func ReferenceConfig() string { return reference }
