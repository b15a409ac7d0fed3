package main

import (
	"os/exec"
	"strings"
	"testing"
)

func TestReadyCommandThatHangsEndsAtTheLimit(t *testing.T) {
	script := strings.Replace(startFileText("", "exec sleep 900"), "limit="+readySeconds, "limit=1", 1)
	out, err := exec.CommandContext(t.Context(), "sh", "-c", script).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "still running after 1 seconds") {
		t.Errorf("got %v and %q, want a failure that names the limit", err, out)
	}
}
