package sandboxes_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

const templates = `
[sandbox]
env = {FROM = "server"}
[templates.small]
env = {SIZE = "small"}
limits = {processes = 64}
`

func TestNamedSandboxes(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{Token: "the-servers-token", Config: templates})
	status := func(t *testing.T, b box) string { return s.Get(t, b.record("")).Text("data.status") }

	parallel(t, "create, get, list and delete", func(t *testing.T) {
		r := s.Post(t, "/v1/sandboxes", J{
			"name": "first", "template": "small", "env": J{"MINE": "1"}, "labels": J{"team": "<b>"}, "workspace": "/app",
			"files": []J{{"path": "bin/run", "content": "ZWNobyByYW4=", "encoding": "base64", "executable": true}, {"path": "~/.rc", "content": "rc"}},
		})
		b := boxOf(t, s, r)
		r.OK(J{"base_url": s.URL + "/sandboxes/" + b.id, "status": "running", "limits.processes": 64, "network.mode": "none", "labels.team": "<b>"})
		box{Server: s, id: "first"}.prints(t, "/app server small 1 ran rc", "echo $PWD $FROM $SIZE $MINE $(bin/run) $(cat ~/.rc)")
		s.Get(t, "/v1/sandboxes/first").OK(J{"id": b.id, "token": nil})
		if list := string(s.Get(t, "/v1/sandboxes").Body); !strings.Contains(list, b.id) || strings.Contains(list, b.token) {
			t.Errorf("the list is %s", list)
		}
		s.Post(t, "/v1/sandboxes", J{"name": "first"}).Fails(409, b.id)
		alive := b.sleeper(t)
		b.runs(t, "mkdir -p locked/in && chmod 0 locked/in locked")
		s.Do(t, "DELETE", b.record(""), nil).OK()
		if _, err := os.Stat(filepath.Join(s.DataDir, "sandboxes", b.id)); err == nil || alive() {
			t.Errorf("its files (%v) or processes are left", err)
		}
		b.exec(t, "true").Fails(404, "no sandbox")
		s.Do(t, "GET", "/v1/sandbox", nil, "Authorization", "Bearer "+b.token).Fails(401)
		create(t, s, J{"name": "first"}).prints(t, "", "ls -A")
	})
	parallel(t, "bad requests make nothing", func(t *testing.T) {
		for field, value := range map[string]any{
			"name": "../x", "template": "large", "lifetime": "soon", "workspace": "/usr/src", "env": J{"A=B": "c"}, "on_expiry": "explode",
			"files": J{"/usr/x": "read-only"}, "network": J{"mode": "allow", "allow": []string{"http://x/y"}}, "idle_stop": -1,
		} {
			body := J{"name": "bad", field: value}
			s.Post(t, "/v1/sandboxes", body).Fails(422, field)
		}
		s.Post(t, "/v1/sandboxes", J{"name": "bad", "snapshot": "none"}).Fails(404, "no snapshot")
		s.Get(t, "/v1/sandboxes/bad").Fails(404)
		s.Do(t, "DELETE", "/v1/sandboxes/default", nil).Fails(409, "default sandbox")
	})
	parallel(t, "a token is good for its sandbox alone", func(t *testing.T) {
		a, b := create(t, s, J{}), create(t, s, J{})
		with := func(method, path string) harness.Reply {
			return s.Do(t, method, path, J{"command": "true"}, "Authorization", "Bearer "+a.token)
		}
		with("POST", a.api("/v1/bash/exec")).OK()
		with("GET", a.record("")).OK(J{"id": a.id})
		for _, route := range [][2]string{
			{"POST", b.api("/v1/bash/exec")}, {"POST", "/v1/bash/exec"}, {"POST", "/sandboxes/none/v1/bash/exec"}, {"POST", b.api("/mcp")}, {"GET", b.record("")},
			{"GET", "/v1/sandboxes"}, {"POST", a.api("/v1/sandboxes")}, {"POST", a.record("/fork")}, {"PATCH", a.record("")}, {"GET", "/v1/snapshots"}, {"GET", "/metrics"}, {"GET", "/auth"},
		} {
			with(route[0], route[1]).Fails(403, a.id)
		}
		for path, want := range map[string]int{a.api("/v1/bash/sessions"): 200, b.api("/v1/bash/sessions"): 403, "/v1/sandboxes": 403} {
			ticket := with("POST", a.api("/tickets")).Text("ticket")
			if got := s.Do(t, "GET", path+"?ticket="+ticket, nil, "Authorization", "").Status; got != want {
				t.Errorf("its ticket gets %d at %s", got, path)
			}
		}
		s.Do(t, "POST", a.api("/tickets?ticket="+with("POST", a.api("/tickets")).Text("ticket")), nil, "Authorization", "").Fails(401)
		s.Do(t, "GET", a.api("/v1/sandbox"), nil, "Authorization", "").Fails(401)
		s.Do(t, "GET", a.api("/v1/sandbox"), nil, "Authorization", "", "Origin", "https://evil.example").Fails(403)
		s.Do(t, "GET", a.api("/v1/sandbox"), nil, "Authorization", "", "Host", "rebound.example").Fails(403)
		s.Do(t, "GET", a.api("/v1/bash/sessions"), nil, "Authorization", "Bearer "+a.token, "Host", "proxy.example").OK()
	})
	parallel(t, "sessions and tools are each sandbox's own", func(t *testing.T) {
		a, b := create(t, s, J{"files": J{"who": "a"}}), create(t, s, J{})
		a.Post(t, a.api("/v1/bash/exec"), J{"command": "true", "session_id": "same"}).OK()
		b.Post(t, b.api("/v1/bash/output"), J{"session_id": "same"}).Fails(404)
		a.Post(t, a.api("/v1/mcp/sandbox/tools/sandbox_execute_bash"), J{"cmd": "cat who", "command": "cat who"}).OK(J{"isError": false})
	})
	parallel(t, "it stops after its hooks, and wakes with its files", func(t *testing.T) {
		b := create(t, s, J{})
		alive := b.sleeper(t)
		b.Post(t, b.api("/v1/sandbox/hooks"), J{"name": "note", "event": "shutdown", "command": "echo hook >>log"}).OK()
		b.runs(t, "echo before >log; echo kept >/tmp/file")
		if s.Post(t, b.record("/stop"), nil).OK(J{"status": "stopped"}); alive() {
			t.Error("a process is left")
		}
		s.Get(t, b.api("/v1/console/activity")).Fails(409, "stopped")
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() { b.prints(t, "before hook kept", "echo $(cat log /tmp/file)") })
		}
		if wg.Wait(); status(t, b) != "running" {
			t.Error("it has not woken")
		}
	})
	parallel(t, "an idle one stops, and one at work does not", func(t *testing.T) {
		busy := create(t, s, J{"idle_stop": 0.1})
		alive := busy.sleeper(t)
		idle := create(t, s, J{"idle_stop": "300ms", "files": J{"file": "kept"}})
		idle.Post(t, idle.api("/v1/shell/exec"), J{"command": "true"}).OK()
		harness.Eventually(t, "it stops", func() bool { return status(t, idle) == "stopped" })
		idle.prints(t, "kept", "sleep 0.5; cat file")
		if !alive() {
			t.Error("the busy one was stopped")
		}
	})
	parallel(t, "a lifetime ends it, and can be extended", func(t *testing.T) {
		long := s.Post(t, "/v1/sandboxes", J{"lifetime": "1h"})
		b := boxOf(t, s, long)
		before, _ := time.Parse(time.RFC3339, long.Text("data.expires_at"))
		s.Post(t, b.record("/extend"), J{"lifetime": 60}).OK(J{"expires_at": before.Add(time.Minute)})
		s.Do(t, "PATCH", b.record(""), J{"lifetime": 0.05}).OK()
		harness.Eventually(t, "it is deleted", func() bool { return s.Get(t, b.record("")).Status == 404 })

		b = create(t, s, J{"lifetime": 0.05, "on_expiry": "stop", "files": J{"file": "kept"}})
		harness.Eventually(t, "it stops", func() bool { return status(t, b) == "stopped" })
		b.prints(t, "kept", "cat file")
	})
	parallel(t, "the stock SDK works with its base URL", func(t *testing.T) {
		python := harness.Tools("venv", "bin", "python")
		if _, err := os.Stat(python); err != nil {
			harness.Missing(t, `the SDK, which "make test" installs`)
		}
		b := create(t, s, J{"files": J{"who": "named"}})
		output, err := exec.Command(python, "-c", `
import sys
from agent_sandbox import Sandbox
client = Sandbox(base_url=sys.argv[1], headers={"Authorization": "Bearer " + sys.argv[2]})
print(client.sandbox.get_context().home_dir, client.shell.exec_command(command="cat who").data.output, client.file.read_file(file="/workspace/who").data.content)`,
			s.URL+b.api(""), b.token).CombinedOutput()
		if string(output) != "/home/user named named\n" {
			t.Errorf("%v: %s", err, output)
		}
	})
}

func TestCeilingsAndTemplatesFollowAReload(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{NoRace: true, Config: "[sandboxes]\nmax = 2\nmax_snapshots = 1\nmax_lifetime = \"1h\"\nmax_network = {allow = [\"*.example.com\"]}\n[templates.old]"})
	b := create(t, s, J{"template": "old", "network": J{"allow": []string{"a.example.com"}}})
	s.Post(t, b.record("/extend"), J{"lifetime": "5m"}).Fails(403, "sandboxes.max_lifetime")
	s.Post(t, "/v1/sandboxes", J{"network": J{"mode": "public"}}).Fails(403, "sandboxes.max_network")
	s.Post(t, "/v1/sandboxes", J{"network": J{"mode": "host"}}).Fails(403, "template")
	s.Post(t, "/v1/sandboxes", J{"network": J{"private": []string{"10.0.0.0/8"}}}).Fails(403, "template")
	b.runs(t, "echo seed >seed")
	s.Post(t, b.record("/snapshot"), J{"name": "seeded"}).OK()
	s.Post(t, b.record("/snapshot"), J{}).Fails(429, "sandboxes.max_snapshots")
	b.fork(t)
	s.Post(t, "/v1/sandboxes", J{}).Fails(429, "sandboxes.max")

	tool := filepath.Join(t.TempDir(), "tool")
	harness.WriteFile(t, tool, "echo late")
	if report := s.Reload(t, "[templates.new]\nsnapshot = \"seeded\"\n[runtimes.late]\ncommand = [\"bash\", \""+tool+"\"]"); !strings.Contains(report, `template "new"`) {
		t.Errorf("the reload says %s", report)
	}
	create(t, s, J{"template": "new"}).prints(t, "seed", "cat seed")
	s.Post(t, "/v1/code/execute", J{"language": "late", "code": "x"}).OK(J{"stdout": "late\n"})
	s.Post(t, b.record("/stop"), nil).OK()
	b.exec(t, "true").Fails(409, `template "old"`)
	if got := s.Get(t, b.record("/export")).Status; got != 200 {
		t.Errorf("its export gives %d", got)
	}
}

func TestWithoutIsolationThereAreNoNamedSandboxes(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{NoRace: true, Isolation: harness.None})
	s.Post(t, "/v1/sandboxes", J{}).Fails(501, "--isolation")
	s.Post(t, "/v1/sandboxes/default/snapshot", J{}).Fails(501, "--isolation")
	s.Get(t, "/v1/sandboxes/default").OK(J{"isolation": "none"}).Has("data.unenforced.memory", "no limit")
}
