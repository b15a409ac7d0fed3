package web_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestFilesPane(t *testing.T) {
	t.Parallel()
	browse(t, "files.js", harness.Options{})
}
