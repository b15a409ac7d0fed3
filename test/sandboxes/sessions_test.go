package sandboxes_test

import (
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func (b box) shell(t *testing.T, id, command string, more ...J) harness.Reply {
	t.Helper()
	body := J{"id": id, "command": command}
	for _, fields := range more {
		for name, value := range fields {
			body[name] = value
		}
	}
	return b.Post(t, b.api("/v1/shell/exec"), body)
}

func (b box) enterLine(t *testing.T, id, line string) {
	t.Helper()
	b.Post(t, b.api("/v1/shell/write"), J{"id": id, "input": line, "press_enter": true}).OK()
}

func (b box) stop(t *testing.T) {
	t.Helper()
	b.Post(t, b.record("/stop"), nil).OK()
}

func (b box) awaitStopped(t *testing.T) {
	t.Helper()
	harness.Eventually(t, "the sandbox stops", func() bool { return b.Get(t, b.record("")).Text("data.status") == "stopped" })
}

func (b box) awaitFile(t *testing.T, name string) {
	t.Helper()
	b.runs(t, "until [ -e %s ]; do sleep 0.05; done", name)
}

// leaveState gives the box sessions named s that differ from new ones.
func (b box) leaveState(t *testing.T) {
	t.Helper()
	b.shell(t, "s", `mkdir -p 'my proj'; cd 'my proj'; export A=$'two\nlines "\' \xff' code=c; B=b; unset LANG`).OK(J{"exit_code": 0})
	b.Post(t, b.api("/v1/bash/exec"), J{"session_id": "s", "exec_dir": "my proj", "command": "true"}).OK()
}

func (b box) hasState(t *testing.T, reason string) {
	t.Helper()
	b.Post(t, b.api("/v1/shell/view"), J{"id": "s"}).Fails(404, reason)
	const check = `[[ $(printenv A) == $'two\nlines "\' \xff' ]] && echo "${PWD##*/}|$code|$B|$LANG"`
	b.shell(t, "s", check).OK(J{"output": "my proj|c||\n"}).Has("hint", reason, "my proj", "functions")
	b.Post(t, b.api("/v1/bash/exec"), J{"session_id": "s", "command": "echo ${PWD##*/}"}).OK(J{"stdout": "my proj\n"}).Has("hint", reason, "output")
	if hint := b.shell(t, "s", "true").OK().At("hint"); hint != nil {
		t.Errorf("the second command has the hint %q", hint)
	}
}

func TestSessionsAndHooksOutlastTheServer(t *testing.T) {
	t.Parallel()
	data, workspace := t.TempDir(), harness.TempDir(t)
	restart := func(workspace string) *harness.Server {
		return start(t, harness.Options{NoRace: true, Args: []string{"--data-dir", data, "--workspace", workspace}})
	}
	s := restart(workspace)
	boxes := []box{defaultBox(s), create(t, s, J{})}
	for _, b := range boxes {
		b.leaveState(t)
		b.Post(t, b.api("/v1/sandbox/hooks"), J{"name": "h", "command": "echo ran >>log"}).OK()
		b.stop(t)
		b.hasState(t, "by a request")
	}
	for _, end := range []struct {
		by     func(*harness.Server, testing.TB)
		reason string
	}{{(*harness.Server).Kill, "without shutting down"}, {(*harness.Server).Stop, "shutdown of the server"}} {
		end.by(s, t)
		s = restart(workspace)
		for i := range boxes {
			boxes[i].Server = s
			boxes[i].hasState(t, end.reason)
		}
	}
	for _, b := range boxes {
		b.prints(t, "ran ran", "echo $(cat log)")
		b.Do(t, "DELETE", b.api("/v1/sandbox/hooks/h"), nil).OK()
		b.stop(t)
		b.prints(t, "ran ran", "echo $(cat log)")
	}

	// With another workspace, the default sandbox is another project's.
	s.Stop(t)
	other := harness.TempDir(t)
	defaultBox(restart(other)).shell(t, "s", `echo "${PWD##*/}|$code"`).OK(J{"output": filepath.Base(other) + "|\n"})
}

func TestSessionsThatExpireComeBack(t *testing.T) {
	t.Parallel()
	const config = "plugins.shell.config.idle_timeout = \"2s\"\nplugins.bash.config.idle_timeout = \"2s\"\n"
	b := defaultBox(start(t, harness.Options{Config: config}))
	b.leaveState(t)
	harness.Eventually(t, "they expire", func() bool {
		return b.Get(t, "/v1/bash/sessions").Len("data") == 0 && b.Get(t, "/v1/shell/sessions/stats").Int("data.total_sessions") == 0
	})
	b.hasState(t, "expired")
}

func TestSessionsAcrossAStop(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{Config: "[templates.virtual]\nisolation = \"virtual\"\n"})
	const fresh = `echo "$PWD|$code"`
	parallel(t, "a virtual sandbox's come back", func(t *testing.T) {
		b := create(t, s, J{"template": "virtual"})
		b.leaveState(t)
		b.stop(t)
		b.hasState(t, "by a request")
	})
	parallel(t, "neither a fork nor a new sandbox of the name has them", func(t *testing.T) {
		b := create(t, s, J{"name": "reused"})
		b.leaveState(t)
		b.Post(t, b.api("/v1/sandbox/hooks"), J{"name": "h", "command": "true"}).OK()
		fork := b.fork(t)
		b.Do(t, "DELETE", b.record(""), nil).OK()
		for _, b := range []box{fork, create(t, s, J{"name": "reused"})} {
			b.shell(t, "s", fresh).OK(J{"output": "/workspace|\n"})
			if n := b.Get(t, b.api("/v1/sandbox/hooks")).OK().Len("data"); n != 0 {
				t.Errorf("it has %d hooks", n)
			}
		}
	})
	parallel(t, "closing one forgets it, before or after the stop", func(t *testing.T) {
		b := create(t, s, J{})
		for _, route := range []string{"/v1/shell/sessions/s", "/v1/shell/sessions"} {
			for _, stopFirst := range []bool{false, true} {
				if b.leaveState(t); stopFirst {
					b.stop(t)
				}
				b.Do(t, "DELETE", b.api(route), nil).OK()
				b.Post(t, b.api("/v1/bash/sessions/s/close"), nil).OK()
				b.stop(t)
				b.shell(t, "s", fresh).OK(J{"output": "/workspace|\n"})
				b.Post(t, b.api("/v1/bash/exec"), J{"session_id": "s", "command": "pwd"}).OK(J{"stdout": "/workspace\n"})
			}
		}
	})
	parallel(t, "typed lines are saved, and so is a shell that exits", func(t *testing.T) {
		b := create(t, s, J{})
		b.shell(t, "s", "set -a; mkdir -p a/b").OK()
		b.enterLine(t, "s", "cd a; export code=typed")
		b.Post(t, b.api("/v1/shell/wait"), J{"id": "s"}).OK(J{"status": "completed"})
		b.stop(t)
		b.shell(t, "s", fresh).OK(J{"output": "/workspace/a|typed\n"})
		b.shell(t, "s", "cd b; code=exited; exit").OK()
		b.shell(t, "s", fresh).OK(J{"output": "/workspace/a/b|exited\n"})
	})
	parallel(t, "a directory that is gone does not become another", func(t *testing.T) {
		b := create(t, s, J{"files": J{"build/kept": "kept"}})
		b.leaveState(t)
		b.runs(t, "rmdir 'my proj'")
		for range 2 {
			b.stop(t)
			b.shell(t, "s", "rm -rf build").OK().Has("hint", "is gone")
		}
		b.shell(t, "s", "cd /workspace && cat build/kept && ls -A").OK(J{"output": "keptbuild\n"})
	})
	parallel(t, "what could not be saved fails one request", func(t *testing.T) {
		b := create(t, s, J{})
		b.shell(t, "s", "export code=small LARGE=$(printf %0140000d 0)").OK()
		b.stop(t)
		b.shell(t, "s", "echo no").Fails(409, "LARGE")
		b.shell(t, "s", fresh).OK(J{"output": "/workspace|small\n"})
		b.shell(t, "s", "cd /tmp; kill -9 $$").OK()
		b.shell(t, "s", "echo no").Fails(409, "cd /tmp")
	})
	parallel(t, "a waiting exec says why it ended", func(t *testing.T) {
		b := create(t, s, J{})
		b.leaveState(t)
		bash, shell := make(chan harness.Reply), make(chan harness.Reply)
		go func() { bash <- b.exec(t, "touch bash; sleep 999") }()
		go func() { shell <- b.shell(t, "s", "cd ..; echo so far; touch shell; sleep 999") }()
		b.awaitFile(t, "bash")
		b.awaitFile(t, "shell")
		b.stop(t)
		(<-bash).OK(J{"status": "killed"}).Has("hint", "stopped by a request")
		(<-shell).OK(J{"status": "terminated"}).Has("hint", "stopped by a request").Has("data.output", "so far")
		b.shell(t, "s", fresh, J{"exec_dir": "/tmp"}).OK(J{"output": "/tmp|c\n"})
	})
	parallel(t, "a builtin that waits is work, and a prompt is not", func(t *testing.T) {
		b := create(t, s, J{"idle_stop": 2})
		outlast := func() {
			idle := create(t, s, J{"idle_stop": 4})
			idle.awaitStopped(t)
			b.enterLine(t, "s", "awake")
			b.Post(t, b.api("/v1/shell/wait"), J{"id": "s"}).OK(J{"status": "completed"})
		}
		b.shell(t, "s", "read -t 999 code; export code", J{"async_mode": true}).OK()
		outlast()
		b.enterLine(t, "s", "read -t 999 first; read -t 999 second; export code=$code$second")
		b.enterLine(t, "s", "first")
		outlast()
		b.awaitStopped(t)
		b.shell(t, "s", fresh).OK(J{"output": "/workspace|awakeawake\n"}).Has("hint", "idle")
	})
}
