package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// RustTarget is the one that Rust plugins are built for.
const RustTarget = "wasm32-unknown-unknown"

// rustTools returns the folder of a toolchain that can build for wasm, on which the test then depends.
func rustTools(t testing.TB) string {
	t.Helper()
	onPath, _ := exec.LookPath("rustc")
	for _, rustc := range []string{Tools("rust", "bin", "rustc"), onPath} {
		libraries, err := exec.Command(rustc, "--print", "target-libdir", "--target", RustTarget).Output()
		if _, missing := os.Stat(strings.TrimSpace(string(libraries))); err == nil && missing == nil {
			return filepath.Dir(rustc)
		}
	}
	Missing(t, "Rust with the %s target, in .tools/rust or on PATH", RustTarget)
	return ""
}

// RustEnv returns the variables that put cargo on PATH, with one target folder for all tests.
func RustEnv(t testing.TB) []string {
	t.Helper()
	return []string{"PATH=" + rustTools(t) + string(os.PathListSeparator) + os.Getenv("PATH"), "CARGO_TARGET_DIR=" + Tools("cargo-target")}
}

// Cargo prepares a run of cargo in dir, with [RustEnv].
func Cargo(t testing.TB, dir string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(filepath.Join(rustTools(t), "cargo"), args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), RustEnv(t)...)
	return cmd
}
