package pausing_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// The command leaves a random stamp in a file, a process in the background, and a kernel's session.
const warmConfig = `
[plugins.jupyter.config]
spare = false
[teams.red]
[templates.default]
warm = """
set -e
head -c 12 /dev/urandom | base64 > stamp
mkfifo /run/word
(while :; do echo %s >/run/word; sleep 0.05; done) &
curl -s $SANDBOX_BASE_URL/v1/jupyter/execute -d '{"session_id": "main", "code": "x = 41", "timeout": 120}' > reply
cat reply
grep -q '"status":"ok"' reply
"""
[templates.failing]
warm = "echo no such module >&2; exit 3"
[templates.slow]
warm = "sleep 600"
warm_time = "100ms"
`

func TestWarmTemplates(t *testing.T) {
	t.Parallel()
	harness.Need(t, "curl")
	harness.NeedPython(t, "")
	options := harness.Options{Isolation: harness.GVisor, Token: "the-token-of-the-warm-test", Config: fmt.Sprintf(warmConfig, "ready")}
	s := harness.Start(t, options)
	s.Post(t, "/v1/sandboxes", object{"template": "failing"}).Fails(409, "templates.failing.warm", "code 3", "no such module")
	s.Post(t, "/v1/sandboxes", object{"template": "slow"}).Fails(409, "warm_time")

	first := create(t, s, object{"env": object{"MINE": "first"}})
	first.wantWord("ready")
	stamp := first.bash("cat stamp")
	second := create(t, s, object{})
	second.want("cat stamp", stamp)
	s.Post(t, "/sandboxes/"+second.id+"/v1/jupyter/execute", object{"session_id": "main", "code": "import os; print(x + 1, os.getenv('MINE'))"}).
		OK().Has("data.outputs.0.text", "42 None")
	second.manage("pause", object{}).OK()
	second.wantWord("ready")
	if listed := s.Get(t, "/v1/sandboxes").Len("data.sandboxes") + s.Get(t, "/v1/snapshots").Len("data.snapshots"); listed != 2 {
		t.Errorf("%d sandboxes and snapshots are listed, want the two that were asked for", listed)
	}

	wantNewRun := func(why string, body object, word string) {
		t.Helper()
		b := create(t, s, body)
		if b.wantWord(word); b.bash("cat stamp") == stamp {
			t.Errorf("the command did not run again for %s", why)
		}
	}
	wantNewRun("another team", object{"team": "red"}, "ready")
	for _, image := range images(s.DataDir) {
		if err := os.Remove(filepath.Join(image, "machine", "gvisor.json")); err != nil {
			t.Fatal(err)
		}
	}
	wantNewRun("memory that cannot be restored", object{}, "ready")
	s.Reload(t, fmt.Sprintf(warmConfig, "changed"))
	if left := images(s.DataDir); len(left) > 0 {
		t.Errorf("outdated memory is left in %v", left)
	}
	wantNewRun("a changed template", object{}, "changed")
}
