//go:build !wasip1

package abi

import (
	"embed"
	"io/fs"
)

//go:embed *.go internal pdk rules
var source embed.FS

// Source returns the files of this package and of those below it, as this program was
// built from them, so that "sandhost plugin new" needs no checkout or network.
// A plugin's module does not have it.
func Source() fs.FS { return source }
