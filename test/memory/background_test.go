package memory_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestWorkInTheBackgroundEndsWithNoWarning(t *testing.T) {
	t.Parallel()
	harness.NeedPython(t, "")
	dataDir := harness.TempDir(t)
	if err := os.Symlink(harness.Tools("data", "python"), filepath.Join(dataDir, "python")); err != nil {
		t.Fatal(err)
	}
	server := harness.Start(t, harness.Options{Isolation: harness.GVisor, NoRace: true, Args: []string{"--data-dir", dataDir}, Config: "[plugins.jupyter.config]\nspare = true"})
	for _, end := range []string{"pause", "stop"} {
		p := place{t, server, server.Post(t, "/v1/sandboxes", harness.J{}).OK().Text("data.id")}
		p.post("jupyter/execute", harness.J{"session_id": "main", "code": "1"}).OK()
		// The second kernel is the spare, which has only begun to start.
		p.bash("until [ $(grep -las 'ipykerne[l]' /proc/[0-9]*/cmdline | wc -l) -ge 2 ]; do sleep 0.02; done")
		server.Post(t, "/v1/sandboxes/"+p.id+"/"+end, harness.J{}).OK()
		p.bash("true") // by its next run, the tasks of the last have ended
	}
	if log := server.Log(); strings.Contains(log, "failed to start") {
		t.Errorf("the log has a warning:\n%s", log)
	}
}
