package e2b_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestMemoryLastsWithGVisor(t *testing.T) {
	t.Parallel()
	start(t, harness.Options{Token: token, Isolation: harness.GVisor}).runPython(t, "sync", "memory")
}
