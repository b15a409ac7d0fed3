package e2b_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestCommandsAndFiles(t *testing.T) {
	c := start(t, harness.Options{})
	t.Run("commands", func(t *testing.T) { c.runArea(t, "commands") })
	t.Run("files", func(t *testing.T) { c.runArea(t, "files") })
}

func TestCommandsAndFilesInImages(t *testing.T) {
	c := start(t, harness.Options{Token: token}, "TEMPLATE="+harness.Debian, "SERVER_TOKEN="+token)
	c.ImportSystem(t, harness.Debian)
	c.ImportSystem(t, harness.BusyBox)
	for _, area := range []string{"commands", "files"} {
		t.Run(area, func(t *testing.T) { c.runArea(t, area) })
	}
}
