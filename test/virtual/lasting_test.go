package virtual_test

import (
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

const (
	seed    = `mkdir -p old/deep moved; echo 1 >old/deep/a; echo 2 >gone; echo 3 >kept; echo 4 >moved/b; ln -s kept link; echo home >~/note`
	edits   = `rm -r old gone; mkdir old; echo 5 >old/new; echo 6 >>link; mv moved here; chmod 700 kept`
	listing = `find . -type f | sort | xargs grep .; stat -c %a kept; cat ~/note`
	edited  = "./here/b:4\n./kept:3\n./kept:6\n./old/new:5\n700\nhome"
)

func TestFilesLast(t *testing.T) {
	t.Parallel()
	s := start(t, "")
	origin := create(t, s, J{})
	origin.prints(seed, "")
	b := boxOf(t, s, origin.manage("/fork"))
	b.prints(edits+"; "+listing, edited)
	origin.prints("cat gone kept old/deep/a", "2\n3\n1")
	if changes := string(s.Get(t, "/v1/sandboxes/"+b.id+"/changes").OK().Body); !strings.Contains(changes, "/workspace/gone") || strings.Contains(changes, "/dev") {
		t.Errorf("the changes are %s", changes)
	}
	b.manage("/stop").OK(J{"status": "stopped"})
	snapshot := b.manage("/snapshot").OK().Text("data.id")
	imported := s.Post(t, "/v1/snapshots/import", string(s.Get(t, "/v1/sandboxes/"+b.id+"/export").Body)).OK().Text("data.id")
	for _, same := range []box{b, create(t, s, J{"snapshot": snapshot}), create(t, s, J{"snapshot": imported})} {
		same.prints(listing, edited)
	}
	idle := create(t, s, J{"idle_stop": "100ms", "files": J{"f": "awake"}})
	harness.Eventually(t, "it stops", func() bool { return s.Get(t, "/v1/sandboxes/"+idle.id).Text("data.status") == "stopped" })
	idle.prints("cat f", "awake")

	b.prints("echo told >/tmp/last", "")
	s.Kill(t)
	b.Server = start(t, "", "--data-dir", s.DataDir)
	b.prints(listing+"; cat /tmp/last", edited+"\ntold")
	b.Stop(t)
	if runtime.GOOS != "linux" {
		return
	}

	// The same data directory, with real processes.
	s = start(t, "[templates.light]\nisolation = \"virtual\"", "--data-dir", s.DataDir, "--isolation", "namespace")
	confined := create(t, s, J{"snapshot": snapshot})
	confined.prints("test -e /proc/self/exe && "+listing, edited)
	confined.prints("echo 7 >>old/new && rm -r here kept && mkdir here && ls old", "new")
	light := create(t, s, J{"snapshot": confined.manage("/snapshot").OK().Text("data.id"), "template": "light"})
	light.prints("test -e /proc || find . -type f | xargs cat; echo 8 >here/c", "5\n7")
	create(t, s, J{"snapshot": light.manage("/snapshot").OK().Text("data.id"), "template": "default"}).prints("echo 9 >>here/c; cat here/*", "8\n9")
}

func TestTheServersFilesAreHiddenInTheWorkspace(t *testing.T) {
	t.Parallel()
	dir := harness.TempDir(t)
	harness.WriteFile(t, filepath.Join(dir, "etc", "sandbox.toml"), "# a secret")
	s := start(t, "", "--workspace", dir, "--data-dir", filepath.Join(dir, "data"), "--config", filepath.Join(dir, "etc", "sandbox.toml"))
	b := box{s, t, "default"}
	b.prints("cat etc/sandbox.toml; ls data; find .", ".\n./etc")
	boxOf(t, s, b.manage("/fork")).prints("find .", ".\n./etc")
}
