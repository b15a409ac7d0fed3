package web_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

func TestOnlyThePagesArePublic(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Token: token})
	for path, want := range map[string]int{
		"/": 200, "/terminal": 200, "/terminal/": 200, "/assets/api.js": 200, "/assets/nothing.js": 404, "/assets/..%2Fweb.go": 404,
		"/v1/console/server": 401, "/v1/console/activity": 401, "/v1/console/output/x": 401,
	} {
		if reply := s.Do(t, "GET", path, nil, "Authorization", ""); reply.Status != want {
			t.Errorf("GET %s without a token: %d, want %d", path, reply.Status, want)
		}
	}
	policy := s.Get(t, "/").Header.Get("Content-Security-Policy")
	for _, want := range []string{"default-src 'none'", "script-src 'self';", "frame-ancestors 'none'"} {
		if !strings.Contains(policy, want) {
			t.Errorf("the console's policy %q lacks %q", policy, want)
		}
	}
}

func TestInspectingKillingAndClosing(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{})
	command := `yes é | head -100000; printf '1%%\r\033[1mdone\033[0m\n'; echo oops >&2; setsid sleep 999 & echo $! >pid; sleep 999`
	s.Post(t, "/v1/bash/exec", J{"session_id": "job", "command": command, "async_mode": true}).OK()
	child := s.AwaitPIDs(t, s.Workspace+"/pid", 1)[0]
	before := s.Get(t, "/v1/console/activity").OK(J{"total": 1, "busy": 1, "entries.0.plugin": "bash", "entries.0.command": command})
	session := before.Text("data.entries.0.id")
	process := s.Get(t, "/v1/console/activity/"+session).OK(J{"processes.0.running": true}).Text("data.processes.0.id")

	var output harness.Reply
	harness.Eventually(t, "the output is in", func() bool {
		output = s.Get(t, "/v1/console/output/"+process).OK()
		return output.Text("data.stderr.text") == "oops\n" && strings.HasSuffix(output.Text("data.stdout.text"), "é\ndone\n")
	})
	if text := output.Text("data.stdout.text"); len(text) > 64<<10 || !strings.HasPrefix(text, "é\n") || output.Int("data.stdout.omitted") == 0 {
		t.Errorf("want the last whole lines within 64 KiB, got %d bytes from %.10q", len(text), text)
	}
	used := "entries.0.session.used_at"
	before = s.Get(t, "/v1/console/activity")
	for range 20 {
		s.Get(t, "/v1/console/activity/"+session).OK()
		s.Get(t, "/v1/console/output/"+session).OK()
	}
	s.Get(t, "/v1/console/activity").OK(J{used: before.At("data." + used)})

	s.Post(t, "/v1/console/processes/"+session+"/kill", nil).Fails(404, "no process")
	s.Do(t, "DELETE", "/v1/console/sessions/"+process, nil).Fails(404, "no session")
	s.Post(t, "/v1/console/processes/"+process+"/kill", nil).OK()
	if harness.Alive(child) {
		t.Error("a detached child survived the kill")
	}
	s.Get(t, "/v1/console/activity/"+session).OK(J{"processes.0.running": false, "processes.0.killed": true})
	s.Do(t, "DELETE", "/v1/console/sessions/"+session, nil).OK()
	s.Get(t, "/v1/console/activity").OK(J{"total": 0})

	for _, id := range []string{session, process, "sandbox", "\x00", "\xff", "a/b", strings.Repeat("é", 999)} {
		for route, method := range map[string]string{"activity/%s": "GET", "output/%s": "GET", "processes/%s/kill": "POST", "sessions/%s": "DELETE"} {
			if reply := s.Do(t, method, "/v1/console/"+fmt.Sprintf(route, url.PathEscape(id)), nil); reply.Status != 404 && reply.Status != 422 {
				t.Errorf("%s %s with %.20q: %d %s", method, route, id, reply.Status, reply.Body)
			}
		}
	}
}

func TestCodeSessionsShowTheirOutput(t *testing.T) {
	t.Parallel()
	harness.NeedPython(t, "")
	harness.Need(t, "node")
	s := harness.Start(t, harness.Options{Config: "plugins.jupyter.config.spare = false"})
	for _, c := range [][3]string{
		{"python", "print('x' * 2000); 6 * 7", ">>> print('x' * 2000); 6 * 7\n" + strings.Repeat("x", 2000) + "\n42\n"},
		{"javascript", "console.log('hi')", "hi\n"},
	} {
		s.Post(t, "/v1/code/execute", J{"language": c[0], "code": c[1], "stateful": true}).OK()
		newest := s.Get(t, "/v1/console/activity").OK().Text("data.entries.0.id")
		var shown string
		harness.Eventually(t, "the session has output", func() bool {
			shown = s.Get(t, "/v1/console/output/"+newest).OK().Text("data.stdout.text")
			return shown != ""
		})
		if shown != c[2] {
			t.Errorf("%s shows %q", c[0], shown)
		}
	}
}

func TestACommandWithoutASessionIsListed(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: "[runtimes.plain]\ncommand = ['sh', '{file}']\nextension = '.sh'"})
	ended := make(chan harness.Reply, 1)
	go func() {
		ended <- s.Post(t, "/v1/code/execute", J{"language": "plain", "code": "sleep 999", "timeout": 300})
	}()
	var list harness.Reply
	harness.Eventually(t, "the command is listed", func() bool {
		list = s.Get(t, "/v1/console/activity")
		return list.Int("data.total") == 1
	})
	list.OK(J{"entries.0.session": nil, "entries.0.command": "sleep 999", "entries.0.busy": true})
	s.Post(t, "/v1/console/processes/"+list.Text("data.entries.0.id")+"/kill", nil).OK()
	if reply := <-ended; reply.Text("data.status") != "error" {
		t.Errorf("the killed command's reply: %s", reply.Body)
	}
}
