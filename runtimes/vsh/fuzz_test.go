package vsh_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh"
	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// FuzzExec looks for a script that panics or hangs. The scripts run only in the virtual shell.
func FuzzExec(f *testing.F) {
	scripts := ownScripts(f)
	for _, name := range slices.Sorted(maps.Keys(scripts)) {
		for _, script := range scripts[name] {
			f.Add(script)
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
