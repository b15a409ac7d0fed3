package web_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// history is the timeline of one sandbox.
type history struct {
	*harness.Server
	id string
}

func newHistory(t *testing.T, s *harness.Server) history {
	return history{s, s.Post(t, "/v1/sandboxes", J{"network": J{"mode": "none"}}).OK().Text("data.id")}
}

func (h history) path(route string) string { return "/sandboxes/" + h.id + "/v1/" + route }

// await waits for the newest event with a label to have a status, and returns it with its output.
func (h history) await(t *testing.T, label, status string) (event harness.Reply) {
	t.Helper()
	var list harness.Reply
	defer func() {
		if t.Failed() {
			t.Logf("the timeline: %.4000s", list.Body)
		}
	}()
	harness.Eventually(t, fmt.Sprintf("%q is %s", label, status), func() bool {
		list = h.Get(t, h.path("console/timeline")).OK()
		i := slices.Index(column(list, "events", "label"), label)
		if i < 0 {
			return false
		}
		event = h.Get(t, h.path(fmt.Sprint("console/timeline/", list.Int(fmt.Sprintf("data.events.%d.seq", i))))).OK()
		return event.Text("data.status") == status
	})
	return event
}

func TestTimeline(t *testing.T) {
	t.Parallel()
	harness.NeedPython(t, "")
	harness.Need(t, "node", "curl")
	const secret = "s3cret-Zq81xW"
	opts := harness.Options{Isolation: harness.Namespace, Token: token, Config: `
		plugins.jupyter.config.spare = false
		plugins.policy.config.mask = ["` + secret + `"]
		runtimes.plain = { command = ["sh", "{file}"], extension = ".sh" }`}
	s := harness.Start(t, opts)

	t.Run("each executor's work has its label, result and output", func(t *testing.T) {
		h := newHistory(t, s)
		for _, c := range []struct {
			route, field, text, status string
			more, want                 J
		}{
			{"bash/exec", "command", "echo out; echo err >&2; exit 3", "error", nil, J{"plugin": "bash", "exit_code": 3, "stdout.text": "out\n", "stderr.text": "err\n"}},
			{"bash/exec", "command", "sleep 999", "timeout", J{"hard_timeout": 0.1}, nil},
			{"bash/exec", "command", "echo trimmed", "ok", J{"lossless": true, "async_mode": true}, J{"stdout.text": "trimmed\n"}},
			{"shell/exec", "command", "echo one\necho two; false", "error", J{"id": "term"}, J{"session": "term", "exit_code": 1, "stdout.text": "one\ntwo\n"}},
			{"jupyter/execute", "code", "print('hi'); 6 * 7", "ok", J{"session_id": "py"}, J{"kind": "cell", "session": "py", "stdout.text": "hi\n42\n"}},
			{"nodejs/execute", "code", "console.log('hi'); 6 * 7", "ok", J{"stateful": true}, J{"kind": "cell", "stdout.text": "hi\n42\n"}},
			{"nodejs/execute", "code", "console.log('alone')", "ok", nil, J{"kind": "cell", "stdout.text": "alone\n"}},
			{"code/execute", "code", "echo plain", "ok", J{"language": "plain"}, J{"plugin": "script", "stdout.text": "plain\n"}},
		} {
			body := J{c.field: c.text}
			for key, value := range c.more {
				body[key] = value
			}
			h.Post(t, h.path(c.route), body)
			h.await(t, c.text, c.status).OK(c.want)
		}
		const flood = "print('line\\n' * 100000 + 'last'); 1 / 0"
		h.Post(t, h.path("jupyter/execute"), J{"session_id": "py", "code": flood})
		if text := h.await(t, flood, "error").Has("data.stdout.text", "line\nlast\n", "ZeroDivisionError").Text("data.stdout.text"); len(text) > 8<<10 {
			t.Errorf("%d bytes of output are kept", len(text))
		}
	})

	t.Run("lines that are typed, but not what a program reads", func(t *testing.T) {
		h := newHistory(t, s)
		h.Post(t, h.path("shell/exec"), J{"id": "term", "command": "true"}).OK()
		write := func(input string) {
			h.Post(t, h.path("shell/write"), J{"id": "term", "input": input, "press_enter": false}).OK()
		}
		long := "echo " + strings.Repeat("wrapped ", 16) + "end"
		write(long[:60])
		for _, key := range long[60:] + "X\x7f\r" {
			write(string(key))
		}
		h.await(t, long, "ok").OK(J{"stdout.text": long[len("echo "):] + "\n"})
		const asks = "read -rsp Password: word; (exit 4)"
		write(asks + "\r")
		awaitReply(t, s, h.path(fmt.Sprint("console/timeline/", h.await(t, asks, "running").Int("data.seq"))), J{"stdout.text": "Password:"})
		write("hunter2\r")
		h.await(t, asks, "error").OK(J{"exit_code": 4, "stdout.text": "Password:"})
		h.Post(t, h.path("shell/exec"), J{"id": "term", "command": "false"})
		h.Get(t, h.path("console/timeline")).OK(J{"events.0.label": "false", "events.1.label": asks, "events.2.label": long, "events.3.label": "true"})
	})

	t.Run("Kill spares the shell and its other jobs", func(t *testing.T) {
		h := newHistory(t, s)
		const command = `sh -c "trap '' TERM; sleep 991; :" | cat & sleep 992 &`
		h.Post(t, h.path("shell/exec"), J{"id": "term", "command": command}).OK()
		if event := h.await(t, command, "ok"); s.Isolation != harness.GVisor { // which tells no job's age
			event.OK(J{"background": true})
		}
		entry := h.path("console/activity/" + h.Get(t, h.path("console/activity")).OK(J{"busy": 1}).Text("data.entries.0.id"))
		detail := awaitReply(t, s, entry, J{"processes.0.jobs.0.command": "sh -c trap '' TERM; sleep 991; : | cat", "processes.0.jobs.1.command": "sleep 992"})
		awaitReply(t, s, "/v1/console/fleet?q=sleep+992+"+h.id, J{"matched": 1, "sandboxes.0.running.0.background": true})
		kill := h.path(fmt.Sprintf("console/processes/%s/jobs/%d/kill", detail.Text("data.processes.0.id"), detail.Int("data.processes.0.jobs.0.id")))
		h.Post(t, kill, nil).OK()
		h.Get(t, entry).OK(J{"processes.0.running": true, "processes.0.jobs.0.command": "sleep 992", "processes.0.jobs.1": nil})
		h.Post(t, kill, nil).Fails(404, "no job")
	})

	t.Run("refusals are counted, and secrets are never stored", func(t *testing.T) {
		h := newHistory(t, s)
		h.Post(t, h.path("bash/exec"), J{"command": "curl -s http://refused.test/ http://refused.test/"})
		h.await(t, "refused.test:80", "refused").OK(J{"count": 2}).Has("data.stderr.text", "refused.test")
		h.Post(t, h.path("bash/exec"), J{"command": "echo " + strings.Repeat(" ", 8<<10-10) + secret})
		h.Post(t, h.path("jupyter/execute"), J{"code": "print('" + secret + "')"})
		h.await(t, "print('*************')", "ok").OK(J{"stdout.text": "*************\n"})
		h.Post(t, "/v1/sandboxes/"+h.id+"/stop", nil).OK()
		stored, err := os.ReadFile(filepath.Join(s.DataDir, "sandboxes", h.id, "timeline"))
		if err != nil || !strings.HasPrefix(string(stored), `{"format":1}`) || strings.Contains(string(stored), secret[:4]) {
			t.Errorf("the file (%v) has %q", err, stored)
		}
	})

	t.Run("through a pause, a stop and a crash", func(t *testing.T) {
		h := newHistory(t, s)
		h.Post(t, h.path("shell/exec"), J{"id": "term", "command": "echo before; read -r", "async_mode": true}).OK()
		h.Post(t, h.path("bash/exec"), J{"command": "sleep 993", "async_mode": true}).OK()
		h.Post(t, "/v1/sandboxes/"+h.id+"/pause", nil).OK()
		h.await(t, "sleep 993", "paused")
		h.Post(t, h.path("shell/write"), J{"id": "term", "input": "", "press_enter": true}).OK()
		h.await(t, "echo before; read -r", "ok").Has("data.stdout.text", "before\n")
		h.await(t, "sleep 993", "running")
		h.Post(t, "/v1/sandboxes/"+h.id+"/stop", nil).OK()
		h.await(t, "sleep 993", "killed")
		h.Get(t, "/v1/sandboxes/"+h.id).OK(J{"status": "stopped"})
		first := h.Get(t, h.path("console/timeline?limit=1")).OK(J{"more": true, "events.0.label": "the sandbox was stopped by a request"})
		h.Get(t, h.path(fmt.Sprint("console/timeline?before=", first.Int("data.events.0.seq")))).OK(J{"more": false, "events.0.label": "the sandbox was resumed"})
		h.Get(t, h.path("console/timeline/7")).Fails(404, "no event")
		h.Get(t, h.path("console/timeline?limit=501")).Fails(422, "limit")

		h.Post(t, h.path("bash/exec"), J{"command": "sleep 994", "async_mode": true}).OK()
		harness.Eventually(t, "the file has the command", func() bool {
			stored, _ := os.ReadFile(filepath.Join(s.DataDir, "sandboxes", h.id, "timeline"))
			return strings.Contains(string(stored), "sleep 994")
		})
		s.Kill(t)
		opts.Args = []string{"--data-dir", s.DataDir}
		h.Server = harness.Start(t, opts)
		h.await(t, "sleep 994", "lost")
		h.await(t, "sleep 993", "killed")

		h.Stop(t)
		opts.Config += "\nserver.store_timelines = false"
		h.Server = harness.Start(t, opts)
		h.Post(t, h.path("bash/exec"), J{"command": "echo private"}).OK()
		h.await(t, "echo private", "ok").OK(J{"stdout.text": "private\n"})
		h.Post(t, "/v1/sandboxes/"+h.id+"/stop", nil).OK()
		h.Get(t, h.path("console/timeline")).OK(J{"stored": false, "events.0": nil})
		if left, err := filepath.Glob(filepath.Join(s.DataDir, "sandboxes", "*", "timeline*")); err != nil || len(left) > 0 {
			t.Errorf("with store_timelines off, the disk has %v (%v)", left, err)
		}
	})
}
