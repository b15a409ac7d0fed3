package guest

import (
	"fmt"
	"strings"

	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/meter"
)

// extismModule has the functions of Extism's kernel.
const extismModule = "extism:host/env"

// maxNamedImports bounds the list in an error.
const maxNamedImports = 5

// checkImports names the imports that no host has. For an unknown module, wazero would name only that
// module. It does name a function that Extism or WASI lacks, when the module is instantiated.
func checkImports(imports []meter.Import) error {
	var missing []string
	for _, in := range imports {
		if in.Module != extismModule && in.Module != wasi_snapshot_preview1.ModuleName && (in.Module != abi.CallModule || in.Name != abi.CallImport) {
			missing = append(missing, fmt.Sprintf("%.100q from %.100q", in.Name, in.Module))
		}
	}
	if len(missing) == 0 {
		return nil
	}
	if more := len(missing) - maxNamedImports; more > 0 {
		missing = append(missing[:maxNamedImports], fmt.Sprintf("and %d more", more))
	}
	return fmt.Errorf("the module imports %s, which the host does not provide; there are only %q from %q, Extism's %q, and WASI preview 1",
		strings.Join(missing, ", "), abi.CallImport, abi.CallModule, extismModule)
}
