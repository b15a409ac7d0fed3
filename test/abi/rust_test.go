package abi_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// buildRustExample returns a plugin's folder with the example built into it.
func buildRustExample(t *testing.T) string {
	t.Helper()
	source := filepath.Join(harness.Root(), "examples", "rust-executor")
	cargo := harness.Cargo(t, source, "build", "--release", "--target", harness.RustTarget)
	if output, err := cargo.CombinedOutput(); err != nil {
		t.Fatalf("cargo build: %v\n%s", err, output)
	}
	folder := t.TempDir()
	harness.CopyFile(t, filepath.Join(source, "plugin.toml"), filepath.Join(folder, "plugin.toml"))
	harness.CopyFile(t, harness.Tools("cargo-target", harness.RustTarget, "release", "perl_executor.wasm"), filepath.Join(folder, "plugin.wasm"))
	return folder
}

func TestRustExample(t *testing.T) {
	harness.Need(t, "perl")
	folder := buildRustExample(t)
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf("[plugins.perl]\npath = %q\nlimits.instances = 1\n", folder)})
	const route = "/v1/perl/execute"

	t.Run("conforms", func(t *testing.T) { conforms(t, folder) })
	t.Run("route", func(t *testing.T) {
		s.Post(t, route, harness.J{"code": `print "é\n"; print STDERR "oops"; exit 3`}).
			OK(harness.J{"status": "error", "stdout": "é\n", "stderr": "oops", "exit_code": 3, "outputs.0.text": "é\n", "outputs.1.name": "stderr"})
		s.Post(t, route, harness.J{"code": "sleep 600", "timeout": 1}).OK(harness.J{"status": "timeout"})
		s.Post(t, route, harness.J{"code": "1", "cwd": "no-such-folder"}).Has("message", "no-such-folder")
	})
	t.Run("language", func(t *testing.T) {
		s.Post(t, "/v1/code/execute", harness.J{"language": "pl", "code": "print 6 * 7"}).OK(harness.J{"language": "perl", "status": "ok", "stdout": "42"})
		s.Post(t, "/v1/code/execute", harness.J{"language": "perl", "code": "1", "stateful": true}).Fails(400, "keeps no sessions")
	})
	t.Run("code that looks like a mark", func(t *testing.T) {
		s.Post(t, route, harness.J{"code": `print 1 # "stdout@`}).OK(harness.J{"code": `print 1 # "stdout@`, "stdout": "1"})
	})
	t.Run("bulk", func(t *testing.T) {
		text := strings.Repeat("x", 1<<20)
		s.Post(t, route, harness.J{"code": "print '" + text + "'"}).OK(harness.J{"stdout": text})
	})
	// Each waits for the next to end, so all are in the one instance at once, and end in reverse.
	t.Run("interleaved", func(t *testing.T) {
		const tasks = 12
		var wg sync.WaitGroup
		for i := range tasks {
			code := fmt.Sprintf(`select undef, undef, undef, 0.01 until %d == %d or -e "ended%[1]d"; open my $f, ">", "ended%[3]d"; print %[3]d`, i+1, tasks, i)
			wg.Go(func() {
				s.Post(t, route, harness.J{"code": code, "timeout": 120}).OK(harness.J{"status": "ok", "code": code, "stdout": fmt.Sprint(i)})
			})
		}
		wg.Wait()
	})
}
