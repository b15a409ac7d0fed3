package scaffold

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// Build compiles the Go or Rust plugin in dir, and returns the path of its
// plugin.wasm. The file is replaced in one step, as a server may be watching
// it, and only if the build succeeds. The compiler's messages go to log.
func Build(ctx context.Context, dir string, log io.Writer) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", fmt.Errorf("%s is not a plugin's folder: %w", dir, err)
	}
	compile := buildGo
	switch {
	case !exists(dir, manifestFile):
		return "", fmt.Errorf(`%s has no plugin.toml; "sandhost plugin new" makes a plugin's folder`, dir)
	case exists(dir, "Cargo.toml"):
		compile = buildRust
	case !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) == ".go" }):
		return "", fmt.Errorf("%s has neither Go files nor a Cargo.toml; build its plugin.wasm with the tools of its language", dir)
	}

	// A rename is atomic only within one filesystem.
	staging, err := os.MkdirTemp(dir, ".build-")
	if err != nil {
		return "", fmt.Errorf("cannot write to %s: %w", dir, err)
	}
	defer os.RemoveAll(staging)
	built, err := filepath.Abs(filepath.Join(staging, "plugin.wasm"))
	if err != nil {
		return "", err
	}
	if err := compile(ctx, dir, built, log); err != nil {
		return "", err
	}
	module := filepath.Join(dir, "plugin.wasm")
	return module, os.Rename(built, module)
}
