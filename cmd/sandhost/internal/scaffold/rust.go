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

	"github.com/sandhost/sandhost/kits"
)

const rustTarget = "wasm32-unknown-unknown"

// Cargo prepares a run of cargo in a plugin's folder, and restores a missing copy of the kit.
func Cargo(ctx context.Context, dir string, args ...string) (*exec.Cmd, error) {
	if _, err := exec.LookPath("cargo"); err != nil {
		return nil, fmt.Errorf("there is no cargo on PATH; a Rust plugin needs it, with the target %s", rustTarget)
	}
	manifest, err := os.ReadFile(filepath.Join(dir, "Cargo.toml"))
	if err != nil {
		return nil, err
	}
	if bytes.Contains(manifest, []byte(`"`+pdkDir+`"`)) {
		if err := supplyRustKit(dir); err != nil {
			return nil, fmt.Errorf("restoring the kit: %w", err)
		}
	}
	cmd := exec.CommandContext(ctx, "cargo", args...)
	cmd.Dir = dir
	return cmd, nil
}

// supplyRustKit writes the crate sandhost-pdk. A copy that is there stays, as in [supplyPDK].
func supplyRustKit(dir string) error {
	if exists(dir, pdkDir, "Cargo.toml") {
		return nil
	}
	crate, err := readFiles(kits.Rust(), ".")
	if err != nil {
		return err
	}
	manifest := crate["Cargo.toml"]
	delete(crate, "Cargo.toml")
	if err := crate.write(filepath.Join(dir, pdkDir)); err != nil {
		return err
	}
	// Last, as it marks the copy as whole.
	return writeFile(filepath.Join(dir, pdkDir, "Cargo.toml"), manifest)
}

func buildRust(ctx context.Context, dir, out string, log io.Writer) error {
	// Cargo says where the module is, which a workspace or CARGO_TARGET_DIR can change.
	cmd, err := Cargo(ctx, dir, "build", "--release", "--target", rustTarget, "--message-format=json-render-diagnostics")
	if err != nil {
		return err
	}
	cmd.Stderr = log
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
