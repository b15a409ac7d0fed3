package sandboxes_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

// longGrace leaves a handler time on a busy machine. A stop waits only as long as processes remain.
const longGrace = "[limits]\nkill_grace = \"1m\"\n"

// saver returns a script that makes NAME.ready, and on SIGTERM takes a while to write NAME.saved.
func saver(name string) string {
	return fmt.Sprintf(`trap "sleep 0.3; echo %[1]s >%[1]s.saved; exit 0" TERM; : >%[1]s.ready; while :; do sleep 0.05; done`, name)
}

func (b box) awaitFiles(t *testing.T, names ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint(names, " exist"), func() bool { return b.exec(t, "ls %s", strings.Join(names, " ")).Int("data.exit_code") == 0 })
}

func (b box) awaitCause(t *testing.T, message, cause string) {
	t.Helper()
	line := regexp.MustCompile(regexp.QuoteMeta(message) + `.* sandbox=` + b.id + ` .*cause=` + cause)
	harness.Eventually(t, "the log has "+line.String(), func() bool { return line.MatchString(b.Log()) })
}

func (b box) running(t *testing.T) bool {
	t.Helper()
	return b.Get(t, b.record("")).Text("data.status") == "running"
}

func TestAStopLetsEveryProgramSave(t *testing.T) {
	t.Parallel()
	b := create(t, start(t, harness.Options{Config: longGrace}), J{})
	shell := func(command string) {
		b.Post(t, b.api("/v1/shell/exec"), J{"command": command, "async_mode": true}).OK()
	}
	b.runs(t, `setsid bash -c '%s' >/dev/null 2>&1 &`, saver("daemon"))
	shell(fmt.Sprintf(`bash -c '%s'; : >next`, saver("job")))
	shell(saver("shell"))
	waiting := make(chan harness.Reply)
	go func() { waiting <- b.Post(t, b.api("/v1/bash/exec"), J{"command": saver("exec"), "timeout": 600}) }()
	b.awaitFiles(t, "daemon.ready", "job.ready", "shell.ready", "exec.ready")

	b.Post(t, b.record("/stop"), J{}).OK()
	(<-waiting).Has("hint", "stopped by a request")
	b.prints(t, "daemon\nexec\njob\nshell", "cat *.saved; ls next 2>/dev/null; true")
	b.awaitCause(t, "is stopping", "request")
}

func TestAShutdownLetsAProgramSave(t *testing.T) {
	t.Parallel()
	b := defaultBox(start(t, harness.Options{Config: longGrace}))
	waiting := make(chan harness.Reply)
	go func() { waiting <- b.Post(t, "/v1/bash/exec", J{"command": saver("exec"), "timeout": 600}) }()
	harness.AwaitFile(t, b.Workspace, "exec.ready")
	b.Stop(t)
	(<-waiting).Has("hint", "shutdown")
	harness.Contains(t, harness.ReadFile(t, b.Workspace, "exec.saved"), "exec")
	b.awaitCause(t, "is stopping", "shutdown")
}

func TestAStopKillsWhatIgnoresSIGTERM(t *testing.T) {
	t.Parallel()
	b := create(t, start(t, harness.Options{Config: "[limits]\nkill_grace = \"100ms\"\n"}), J{})
	waiting := make(chan harness.Reply)
	go func() {
		waiting <- b.Post(t, b.api("/v1/bash/exec"), J{"command": "trap '' TERM; : >ready; sleep 600", "timeout": 600})
	}()
	b.awaitFiles(t, "ready")
	b.Do(t, "DELETE", b.record(""), nil).OK()
	(<-waiting).OK(J{"exit_code": 137}).Has("hint", "deleted by a request")
}

func TestEveryStopAndExpiryIsLoggedWithItsCause(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{})
	create(t, s, J{"idle_stop": "100ms"}).awaitCause(t, "is stopping", "idle_stop")
	create(t, s, J{"lifetime": "100ms", "on_expiry": "stop"}).awaitCause(t, "is stopping", "lifetime")
	stopped := create(t, s, J{})
	s.Post(t, stopped.record("/stop"), J{}).OK()
	s.Do(t, "PATCH", stopped.record(""), J{"lifetime": "1ms"}).OK()
	stopped.awaitCause(t, "has expired", "lifetime")
	stopped.awaitCause(t, "was deleted", "lifetime")
}

func TestASandboxThatNothingElseWouldStopGetsItsLifetimeAgain(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{})
	b := create(t, s, J{"lifetime": "300ms", "on_expiry": "stop", "idle_stop": 0})
	harness.Eventually(t, "it has expired", func() bool { return s.Get(t, b.record("")).At("data.expires_at") == nil })
	b.exec(t, "true")
	harness.Eventually(t, "it stops again", func() bool { return !b.running(t) })
}

func TestAServicesWorkKeepsASandboxAwake(t *testing.T) {
	t.Parallel()
	harness.Need(t, "node")
	// The service begins its work when it sees the file "begin", and ends it when it sees "end".
	const service = `
const fs = require("fs");
const work = {
  child: () => require("child_process").spawn("bash", ["-c", ": >begun; until [ -e end ]; do sleep 0.05; done"]),
  compute: () => { fs.writeFileSync("begun", ""); while (!fs.existsSync("end")); },
}[process.env.WORK];
require("net").createServer().listen(3000);
fs.watch(".", (_, name) => name === "begin" && !fs.existsSync("begun") && work());
`
	s := start(t, harness.Options{Config: "[services.app]\ncommand = [\"node\", \"app.cjs\"]\nport = 3000\n"})
	for _, work := range []string{"child", "compute"} {
		var b box
		harness.InTime(t, "the work begins before the sandbox is idle", func(seconds int) bool {
			b = create(t, s, J{"idle_stop": seconds, "env": J{"WORK": work}, "files": J{"app.cjs": service}})
			s.Post(t, b.api("/v1/services/app/start"), nil).OK()
			return b.exec(t, "[ -n \"$(pgrep node)\" ] && : >begin && until [ -e begun ]; do sleep 0.05; done").Int("data.exit_code") == 0
		})
		witness := create(t, s, J{"idle_stop": 3 * s.Get(t, b.record("")).Int("data.idle_stop")})
		harness.Eventually(t, "a sandbox with more patience stops", func() bool { return !witness.running(t) })
		if !b.running(t) {
			t.Errorf("the sandbox stopped during the work %q", work)
		}
		b.runs(t, ": >end")
		harness.Eventually(t, "it stops once the work is over", func() bool { return !b.running(t) })
	}
}

func TestFrozenTimeDoesNotCountTowardATimeout(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{})
	b := create(t, s, J{})
	b.runs(t, "mkdir many && cd many && seq 5000 | xargs touch")
	routes := []string{"/v1/bash/exec", "/v1/shell/exec"}
	for _, route := range routes { // loads the plugin
		s.Post(t, b.api(route), J{"command": "true"}).OK()
	}
	harness.InTime(t, "the steps outside the freeze fit in the timeout", func(seconds int) bool {
		timeout := 2 * time.Duration(seconds) * time.Second
		b.runs(t, "rm -f go ready*; touch many/*")
		began, replies := time.Now(), make([]harness.Reply, len(routes))
		var wg sync.WaitGroup
		for i, route := range routes {
			command := fmt.Sprintf(": >ready%d; until [ -e go ]; do sleep 0.02; done", i)
			wg.Go(func() {
				replies[i] = s.Post(t, b.api(route), J{"command": command, "hard_timeout": timeout.Seconds(), "timeout": timeout.Seconds()})
			})
		}
		b.awaitFiles(t, "ready0", "ready1")
		held := b.forkSlowly(t, timeout)
		b.runs(t, ": >go")
		if wg.Wait(); held == 0 || time.Since(began)-held >= timeout {
			return false
		}
		for _, reply := range replies {
			reply.OK(J{"status": "completed", "exit_code": 0})
		}
		return true
	})
}

// forkSlowly forks a sandbox, and holds up the copy of its files for d. It returns 0 if the copy was too quick.
func (b box) forkSlowly(t *testing.T, d time.Duration) time.Duration {
	t.Helper()
	forked := make(chan struct{})
	go func() {
		defer close(forked)
		b.Post(t, b.record("/fork"), J{}).OK()
	}()
	defer func() { <-forked }()
	for {
		for _, p := range b.Descendants(t) {
			if p.Command == "sandhost-helper" && syscall.Kill(p.PID, syscall.SIGSTOP) == nil {
				time.Sleep(d)
				if syscall.Kill(p.PID, syscall.SIGCONT) != nil {
					return 0
				}
				return d
			}
		}
		select {
		case <-forked:
			return 0
		default:
		}
	}
}

func TestAForkKeepsItsSourcesLifetime(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{})
	lifetime := func(b box) time.Duration {
		record := s.Get(t, b.record(""))
		created, _ := time.Parse(time.RFC3339Nano, record.Text("data.created_at"))
		expires, err := time.Parse(time.RFC3339Nano, record.Text("data.expires_at"))
		if err != nil {
			return 0
		}
		return expires.Sub(created).Round(time.Hour)
	}
	b := create(t, s, J{"lifetime": "2h", "on_expiry": "stop"})
	fork := b.fork(t)
	s.Get(t, fork.record("")).OK(J{"on_expiry": "stop"})
	asked := func(body J) box { return boxOf(t, s, s.Post(t, b.record("/fork"), body)) }
	got := []time.Duration{lifetime(fork), lifetime(fork.fork(t)), lifetime(asked(J{"lifetime": "1h"})), lifetime(asked(J{"lifetime": 0}))}
	s.Post(t, b.record("/extend"), J{"lifetime": "3h"}).OK()
	if got := fmt.Sprint(append(got, lifetime(b.fork(t)))); got != "[2h0m0s 2h0m0s 1h0m0s 0s 5h0m0s]" {
		t.Errorf("the lifetimes are %s", got)
	}
}

func TestAnUnknownFieldIsRefusedByName(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{})
	b := create(t, s, J{})
	for _, c := range []struct {
		method, path string
		body         any
		field        string
	}{
		{"POST", "/v1/sandboxes", J{"netwrok": J{"mode": "none"}}, "netwrok"}, //nolint:misspell // the typo is the test
		{"POST", "/v1/sandboxes", J{"Name": nil}, "Name"},
		{"POST", "/v1/sandboxes", J{"limits": J{"memroy": 1}}, "limits.memroy"},
		{"POST", "/v1/sandboxes", J{"files": []J{{"path": "a", "content": "", "mode": 0}}}, "files.0.mode"},
		{"POST", "/v1/sandboxes", J{"network": J{"secrets": []J{{"host": "a.test", "header": "A", "value": "", "value_env": "B"}}}}, "network.secrets.0.value_env"},
		{"POST", "/v1/sandboxes?name=a", J{}, "name"},
		{"POST", b.record("/fork"), J{"workspace": "/app"}, "workspace"},
		{"POST", b.record("/snapshot"), J{"lables": J{}}, "lables"},
		{"POST", b.record("/stop"), J{"force": true}, "force"},
		{"PATCH", b.record(""), J{"limits": J{}}, "limits"},
		{"DELETE", b.record(""), J{"keep_files": true}, "keep_files"},
		{"GET", b.record("/changes?snice=a"), nil, "snice"},
		{"POST", "/v1/snapshots/import?nmae=a", "", "nmae"}, //nolint:misspell // the typo is the test
		{"GET", "/v1/ports/3000?ttl=5", nil, "ttl"},
		{"DELETE", "/v1/ports?port=3000", nil, "port"},
		{"POST", "/v1/services/jupyter/stop", J{"wait": false}, "wait"},
	} {
		s.Do(t, c.method, c.path, c.body).Fails(422, c.field+": is not a")
	}
	s.Get(t, "/v1/sandboxes").OK(J{"sandboxes.0.status": "running", "sandboxes.1": nil})
}

func TestAsRootOutputAndReadinessNameAFullDisk(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	if output, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", data).CombinedOutput(); err != nil {
		harness.Missing(t, "the right to mount a small disk: %s", output)
	}
	t.Cleanup(func() { _ = exec.Command("umount", "--lazy", data).Run() })
	b := defaultBox(startOn(t, data))
	b.Get(t, "/readyz").OK()
	filler := filepath.Join(data, "filler")
	_ = exec.Command("dd", "if=/dev/zero", "of="+filler, "bs=64k").Run() // it ends when the disk is full
	b.Get(t, "/readyz").Fails(503, "disk is full")
	flood := J{"command": "seq 2000000", "max_output_length": 0}
	b.Post(t, "/v1/bash/exec", flood).Has("data.stdout", "bytes dropped: the server's disk is full", "\n2000000\n")
	harness.WriteFile(t, filler, "")
	b.Get(t, "/readyz").OK()
}
