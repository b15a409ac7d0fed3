package e2b_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestRunCodeInAREPL(t *testing.T) {
	harness.Need(t, "ruby", "sqlite3")
	config := harness.ReadFile(t, harness.Root(), "examples", "repl", "sandbox.toml")
	start(t, harness.Options{Token: token, Config: config}).runPython(t, "sync", "repl")
}
