package e2b_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestSandboxes(t *testing.T) {
	start(t, harness.Options{Token: token}).runArea(t, "sandboxes")
}
