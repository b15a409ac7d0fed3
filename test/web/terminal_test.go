package web_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestTerminal(t *testing.T) {
	t.Parallel()
	browse(t, "terminal.js", harness.Options{})
}
