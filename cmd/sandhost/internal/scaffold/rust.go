package scaffold

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

const rustTarget = "wasm32-unknown-unknown"

func buildRust(ctx context.Context, dir, out string, log io.Writer) error {
	if _, err := exec.LookPath("cargo"); err != nil {
		return fmt.Errorf("there is no cargo on PATH; a Rust plugin needs it, with the target %s", rustTarget)
	}
	// Cargo says where the module is, which a workspace or CARGO_TARGET_DIR can change.
	cmd := exec.CommandContext(ctx, "cargo", "build", "--release", "--target", rustTarget, "--message-format=json-render-diagnostics")
	cmd.Dir, cmd.Stderr = dir, log
	messages, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("cargo build --target %s failed in %s (%w); plugin.wasm is unchanged", rustTarget, dir, err)
	}
	module := lastModule(messages)
	if module == "" {
		return fmt.Errorf(`cargo made no .wasm file; add crate-type = ["cdylib"] under [lib] in %s`, filepath.Join(dir, "Cargo.toml"))
	}
	data, err := os.ReadFile(module)
	if err != nil {
		return err
	}
	return writeFile(out, data)
}

// lastModule finds the crate's own module, which comes after those of its dependencies.
func lastModule(messages []byte) (module string) {
	for line := range bytes.Lines(messages) {
		var artifact struct {
			Filenames []string `json:"filenames"`
		}
		_ = json.Unmarshal(line, &artifact) // a build script may print anything
		for _, name := range artifact.Filenames {
			if filepath.Ext(name) == ".wasm" {
				module = name
			}
		}
	}
	return module
}
