package vsh_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh"
	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// FuzzExec looks for a script that panics or hangs. The scripts run only in the virtual shell.
func FuzzExec(f *testing.F) {
	names, err := filepath.Glob("testdata/*.txt")
	if err != nil {
		f.Fatal(err)
	}
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			f.Fatal(err)
		}
		for script := range strings.Lines(strings.ReplaceAll(string(data), "\n  ", "\x00")) {
			f.Add(strings.ReplaceAll(script, "\x00", "\n"))
		}
	}
	f.Fuzz(func(t *testing.T, script string) {
		sh := newShell(t, vsh.Options{Limits: command.Limits{
			Time: 50 * time.Millisecond, Memory: 4 << 20, Output: 1 << 16, FileBytes: 1 << 20, Commands: 2000, CallDepth: 50, Jobs: 16,
		}})
		got, _ := sh.Exec(t.Context(), "p() { :; }; "+script) // a limit may well be passed
		if strings.Contains(got.Stderr, "internal error: ") && !strings.Contains(script, "internal error") {
			t.Fatal(got.Stderr)
		}
	})
}
