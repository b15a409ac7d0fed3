package web_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestActivityPane(t *testing.T) {
	harness.NeedPython(t, "")
	t.Parallel()
	browse(t, "activity.js", harness.Options{})
}
