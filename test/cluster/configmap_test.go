package cluster_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestTheKubeletsSwapOfAVolumeSwapsPlugins(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	configure := func(text string) {
		harness.ProjectVolume(t, filepath.Join(dir, "config"), map[string]string{"sandbox.toml": text})
	}
	install := func(version string) {
		harness.ProjectVolume(t, filepath.Join(dir, "plugins", "bash"), harness.BundledAs(t, "bash", version))
	}
	configure("")
	s := harness.Start(t, harness.Options{Isolation: virtual, Args: []string{"--watch"}, Env: []string{"SANDHOST_CONFIG=" + dir + "/config/sandbox.toml"}, OwnPythons: true})
	session := s.Post(t, "/v1/bash/exec", J{"command": "read line; echo $line", "async_mode": true}).OK().Text("data.session_id")

	install("1")
	configure("[plugins.bash]\npath = \"../plugins/bash\"")
	s.AwaitPlugin(t, "bash", "1")
	install("2") // its files keep their sizes
	s.AwaitPlugin(t, "bash", "2")
	configure("[plugins.bash]\npth = 1")
	s.AwaitLog(t, "reload failed; nothing changed")

	s.Post(t, "/v1/bash/write", J{"session_id": session, "input": "through it all\n"}).OK()
	harness.Eventually(t, "the command answers", func() bool {
		return strings.Contains(s.Post(t, "/v1/bash/output", J{"session_id": session}).Text("data.stdout"), "through it all")
	})
}
