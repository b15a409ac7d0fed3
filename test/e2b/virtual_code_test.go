package e2b_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestRunCodeAtTheVirtualLevel(t *testing.T) {
	start(t, harness.Options{Token: token, Isolation: "virtual", NoRace: true, Config: "[virtual]\n" + harness.WASILanguages(t)}).runPython(t, "sync", "virtual_code")
}
