package sandboxes_test

import (
	"testing"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

func (b box) pause(t *testing.T) {
	t.Helper()
	b.Post(t, b.record("/pause"), J{}).OK(J{"status": "paused"})
}

func (b box) hasStatus(t *testing.T, status string) {
	t.Helper()
	b.Get(t, b.record("")).OK(J{"status": status})
}

func TestPause(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{})

	parallel(t, "processes stand still, and so do timeouts and idleness", func(t *testing.T) {
		b := create(t, s, J{"idle_stop": "3s"})
		b.runs(t, `(n=0; while :; do echo $((n+=1)) >> count; sleep 0.02; done) >/dev/null 2>&1 &`)
		waiting := b.Post(t, b.api("/v1/bash/exec"), J{"command": "until [ -e go ]; do sleep 0.02; done; echo finished", "hard_timeout": 8, "async_mode": true}).OK()
		b.pause(t)
		b.pause(t)
		first := b.fork(t)
		time.Sleep(9 * time.Second) // past the timeout, which must not count it
		b.snapshot(t)
		second := b.fork(t)
		b.hasStatus(t, "paused")
		second.prints(t, first.runs(t, "printf %%s $(wc -l < count)").Text("data.stdout"), "wc -l < count")

		b.runs(t, `touch go; n=$(wc -l < count); until [ $(wc -l < count) -gt $n ]; do sleep 0.02; done; [ $(tail -1 count) -gt $n ]`)
		b.hasStatus(t, "running")
		harness.Eventually(t, "the command finishes", func() bool {
			return b.Post(t, b.api("/v1/bash/output"), J{"session_id": waiting.Text("data.session_id")}).Text("data.stdout") == "finished\n"
		})
	})
	parallel(t, "an idle one keeps its sessions", func(t *testing.T) {
		b := create(t, s, J{"idle_stop": "4s"})
		b.runs(t, "true")
		b.pause(t)
		time.Sleep(5 * time.Second)
		b.hasStatus(t, "paused")
		b.runs(t, "true")
		harness.Eventually(t, "it stops once it is idle again", func() bool { return s.Get(t, b.record("")).Text("data.status") == "stopped" })
		s.Post(t, b.record("/pause"), J{}).OK(J{"status": "stopped"})
	})
	parallel(t, "stop and delete end its processes", func(t *testing.T) {
		b := create(t, s, J{})
		alive := b.sleeper(t)
		if out, err := harness.Command(t, s.Dir, "sandbox", "pause", b.id, "--url", s.URL).CombinedOutput(); err != nil {
			t.Fatal(string(out), err)
		}
		b.hasStatus(t, "paused")
		s.Post(t, b.record("/stop"), J{}).OK(J{"status": "stopped"})
		again := b.sleeper(t)
		b.pause(t)
		if s.Do(t, "DELETE", b.record(""), nil).OK(); alive() || again() {
			t.Error("a process is left")
		}
	})
	parallel(t, "a lifetime goes on, and can end in a pause", func(t *testing.T) {
		b := create(t, s, J{"lifetime": "2s", "on_expiry": "pause"})
		harness.Eventually(t, "it is paused", func() bool { return s.Get(t, b.record("")).Text("data.status") == "paused" })
		s.Do(t, "PATCH", b.record(""), J{"lifetime": "1s", "on_expiry": "delete"}).OK(J{"status": "paused"})
		harness.Eventually(t, "it is deleted", func() bool { return s.Get(t, b.record("")).Status == 404 })
	})
	parallel(t, "a request to a port resumes it", func(t *testing.T) {
		harness.NeedPython(t, "")
		b := create(t, s, J{})
		b.runs(t, `python3 -m http.server 8123 --bind 127.0.0.1 >/dev/null 2>&1 & until (: </dev/tcp/127.0.0.1/8123) 2>/dev/null; do sleep 0.05; done`)
		url := s.Get(t, b.api("/v1/ports/8123")).OK().Text("data.url")
		b.pause(t)
		if r := (&harness.Server{URL: url}).Get(t, ""); r.Status != 200 {
			t.Errorf("the port answered %d %s", r.Status, r.Body)
		}
		b.hasStatus(t, "running")
	})
	parallel(t, "the server shuts down over one", func(t *testing.T) {
		b := create(t, s, J{})
		b.sleeper(t)
		b.pause(t)
	})
}
