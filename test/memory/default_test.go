package memory_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandhost/sandhost/test/harness"
)

func (p place) description() string {
	p.t.Helper()
	return string(p.server.Get(p.t, "/v1/sandboxes/"+p.id).OK().Body)
}

func TestTheDefaultSandboxAndChangesToItsWorkspace(t *testing.T) {
	t.Parallel()
	options := harness.Options{Isolation: harness.GVisor, Args: []string{"--data-dir", harness.TempDir(t)}}
	first := harness.Start(t, options)
	options.Args = append(options.Args, "--workspace", first.Workspace)
	p := place{t, first, "default"}
	edit := func(name string) { harness.WriteFile(t, filepath.Join(first.Workspace, name), "from the host") }
	const memory = "cat /dev/shm/note 2>/dev/null || echo lost"

	p.bash("echo kept >/dev/shm/note; echo a >/tmp/own; echo a >held; echo a >closed; cat closed; exec 3>>held; sleep 600 &>/dev/null & exec 3>&-")
	first.Stop(t)
	edit("closed")
	edit("new")
	p.server = harness.Start(t, options)
	if got := p.bash(memory); got != "kept\n" {
		t.Fatalf("edits of other files have cost the memory: %s", p.description())
	}

	p.server.Post(t, "/v1/sandboxes/default/pause", harness.J{}).OK()
	edit("held")
	harness.Contains(t, p.bash(memory+"; cat held"), "lost\nfrom the host")
	harness.Contains(t, p.description(), `held\" open, which has changed`)
}

func TestChownChangesNothingInAWorkspaceOfTheHost(t *testing.T) {
	t.Parallel()
	registry := harness.StartRegistry(t, false)
	image := registry.PushTar(t, "busybox", harness.SystemTar(t, harness.BusyBox), v1.Config{})
	options := harness.Options{
		Isolation: harness.GVisor, Args: []string{"--data-dir", harness.TempDir(t)}, Config: registry.Config() + fmt.Sprintf("[sandbox]\nimage = %q\n", image),
	}
	s := harness.Start(t, options)
	p := place{t, s, "default"}
	const script = "mkdir d; touch d/f; ln -s f d/l; chown -hR 33:33 d && echo $(stat -c %u:%g d d/f d/l)"
	harness.Contains(t, p.bash(script), "0:0 0:0 0:0")
	for _, name := range []string{"d", "d/f", "d/l"} {
		if info, err := os.Lstat(filepath.Join(s.Workspace, name)); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
			t.Errorf("%s has another owner on the host: %v", name, err)
		}
	}
	if os.Geteuid() == 0 { // a plain user may have no other ids
		harness.Contains(t, p.bash("cd /tmp; "+script), "33:33 33:33 33:33")
	}

	p.bash("echo kept >/dev/shm/note")
	s.Stop(t)
	options.Args = append(options.Args, "--workspace", s.Workspace)
	p.server = harness.Start(t, options)
	harness.Contains(t, p.bash("cat /dev/shm/note; rm -r d; "+script), "kept\n0:0 0:0 0:0")
}

func TestMemoryThatCannotFitTheDiskLimitIsRefused(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Isolation: harness.GVisor})
	p := place{t, s, s.Post(t, "/v1/sandboxes", harness.J{"limits": harness.J{"disk": "32MiB"}}).OK().Text("data.id")}
	p.bash("for i in 1 2 3 4; do yes | head -c 20M >/dev/shm/$i; done")
	harness.Contains(t, string(s.Post(t, "/v1/sandboxes/"+p.id+"/pause", harness.J{}).Body), "do not fit its limits.disk")
	p.bash("rm /dev/shm/[1-4]")
	s.Post(t, "/v1/sandboxes/"+p.id+"/pause", harness.J{}).OK()
}
