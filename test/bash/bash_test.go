// Package bash_test tests /v1/bash end to end, on the bash on PATH.
package bash_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

const (
	execPath   = "/v1/bash/exec"
	outputPath = "/v1/bash/output"
	writePath  = "/v1/bash/write"
	killPath   = "/v1/bash/kill"
	createPath = "/v1/bash/sessions/create"
	listPath   = "/v1/bash/sessions"
)

func start(t *testing.T, config string) *harness.Server {
	t.Helper()
	t.Parallel()
	harness.Need(t, "bash")
	return harness.Start(t, harness.Options{Config: config})
}

// launch starts a command in async mode, and returns what names it.
func launch(t *testing.T, s *harness.Server, command string) J {
	t.Helper()
	r := s.Post(t, execPath, J{"command": command, "async_mode": true}).OK(J{"status": "running", "exit_code": nil})
	return J{"session_id": r.Text("data.session_id"), "command_id": r.Text("data.command_id")}
}

func with(base, extra J) J {
	merged := J{}
	for _, fields := range []J{base, extra} {
		for key, value := range fields {
			merged[key] = value
		}
	}
	return merged
}

// follow long-polls by offset to the command's end, as the contract tells clients to.
func follow(t *testing.T, s *harness.Server, id J) (stdout string, last harness.Reply) {
	t.Helper()
	for offsets := (J{"wait": true}); !t.Failed(); {
		last = s.Post(t, outputPath, with(id, offsets)).OK()
		stdout += last.Text("data.stdout")
		if last.Text("data.command.status") != "running" {
			break
		}
		offsets["offset"], offsets["stderr_offset"] = last.Int("data.offset"), last.Int("data.stderr_offset")
	}
	return stdout, last
}

func TestExec(t *testing.T) {
	s := start(t, "")
	s.Post(t, execPath, J{"command": "echo out; echo err >&2; exit 3"}).
		OK(J{"status": "completed", "stdout": "out\n", "stderr": "err\n", "exit_code": 3, "offset": 4, "stderr_offset": 4})
	s.Post(t, execPath, J{"command": "pwd", "session_id": nil, "timeout": nil, "unknown": 1}).OK(J{"stdout": s.Workspace + "\n"})
	s.Post(t, execPath, J{"command": ""}).OK(J{"exit_code": 0, "stdout": ""})
	s.Post(t, execPath, J{"command": "-x"}).OK(J{"exit_code": 127})
	s.Post(t, execPath, J{"command": `echo "abc`}).OK(J{"exit_code": 2}).Has("data.stderr", "unexpected EOF")
	s.Post(t, execPath, J{"command": "kill -9 $$"}).OK(J{"status": "completed", "exit_code": 137})
	s.Post(t, execPath, J{"command": "tr a-z A-Z", "stdin": "quiet\n"}).OK(J{"stdout": "QUIET\n"})
	s.Post(t, execPath, J{"command": "true", "stdin": strings.Repeat("unread", 100_000)}).OK(J{"exit_code": 0})

	long := "x='" + strings.Repeat("y", 300_000) + "'; echo ${#x}"
	s.Post(t, execPath, J{"command": long}).OK(J{"stdout": "300000\n", "command": long})
}

func TestOnlyTheDirectoryLastsInASession(t *testing.T) {
	s := start(t, "")
	dir := filepath.Join(s.Workspace, "it's $a dir")
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	id := J{"session_id": "made up"}
	s.Post(t, execPath, with(id, J{"command": `cd /; export A=1; echo "$B"`, "exec_dir": dir, "env": J{"B": "$(b)"}})).OK(J{"stdout": "$(b)\n", "session_id": "made up"})
	s.Post(t, execPath, with(id, J{"command": `echo "$PWD|$A|$B"`})).OK(J{"stdout": dir + "||\n"})
	s.Get(t, listPath).OK(J{"0.session_id": "made up", "0.working_dir": dir, "0.command_count": 2, "0.status": "ready"})

	s.Post(t, execPath, with(id, J{"command": `rmdir "$PWD"`})).OK(J{"exit_code": 0})
	s.Post(t, execPath, with(id, J{"command": "true"})).OK(J{"exit_code": 0}).Has("hint", "exec_dir", dir)
	s.Post(t, "/v1/bash/sessions/made%20up/close", nil).OK()
	s.Post(t, "/v1/bash/sessions/made%20up/close", nil).Fails(404, "made up")
}

func TestRemovingTheWorkspaceDoesNotBreakTheServer(t *testing.T) {
	s := start(t, "")
	removal := s.Post(t, execPath, J{"command": `rmdir "$WORKSPACE"`})
	if s.Isolation == harness.None {
		removal.OK(J{"exit_code": 0})
	} else {
		removal.OK(J{"exit_code": 1}).Has("data.stderr", "busy") // it is a mount point
	}
	s.Post(t, execPath, J{"command": "pwd"}).OK(J{"stdout": s.Workspace + "\n"})
}

func TestSnapshotIsSourcedBeforeEachCommand(t *testing.T) {
	s := start(t, "")
	snapshot := filepath.Join(s.Workspace, "snap'shot.sh")
	harness.WriteFile(t, snapshot, "greet() { echo hello $1; }\nshopt -s expand_aliases\nalias hi='greet alias'\n")
	s.Post(t, createPath, J{"session_id": "s", "snapshot_path": snapshot}).OK(J{"session_id": "s", "command_count": 0})
	s.Post(t, execPath, J{"session_id": "s", "command": "greet 'a b'; unset -f greet"}).OK(J{"stdout": "hello a b\n"})
	s.Post(t, execPath, J{"session_id": "s", "command": "hi"}).OK(J{"stdout": "hello alias\n"})
	s.Post(t, createPath, J{"session_id": "s"}).OK(J{"command_count": 2})
	s.Post(t, createPath, J{"snapshot_path": "absent.sh"}).Fails(422, "snapshot_path", "absent.sh")
}

func TestBadRequestsNameTheField(t *testing.T) {
	s := start(t, "")
	for field, body := range map[string]any{
		"command: is required":      J{"command": nil},
		"command: must not contain": J{"command": "a\x00b"},
		"timeout":                   J{"command": "true", "timeout": "soon"},
		"hard_timeout":              J{"command": "true", "hard_timeout": -1},
		"env.A=B":                   J{"command": "true", "env": J{"A=B": "c"}},
		"env.A: must be of type":    J{"command": "true", "env": J{"A": 1}},
		"env: ":                     J{"command": "true", "env": J{"A": strings.Repeat("x", 3<<20)}},
		"exec_dir":                  J{"command": "true", "exec_dir": "/no/such/dir"},
		"session_id":                J{"command": "true", "session_id": "a/b"},
		"not valid JSON":            `{"command": "true",}`,
		"must be a JSON object":     `["true"]`,
	} {
		s.Post(t, execPath, body).Fails(422, field)
	}
	for _, path := range []string{outputPath, writePath, killPath} {
		s.Post(t, path, J{"session_id": "nobody", "input": "x"}).Fails(404, "nobody")
	}
	id := launch(t, s, "cat")
	s.Post(t, outputPath, with(id, J{"command_id": "nothing"})).Fails(404, "nothing")
	s.Post(t, killPath, with(id, J{"signal": "SIGWHAT"})).Fails(422, "signal", "SIGWHAT")
	s.Post(t, writePath, id).Fails(422, "input")
	s.Post(t, writePath, with(id, J{"input": "!", "encoding": "base64"})).Fails(422, "base64")
}

func TestSoftTimeoutLeavesTheCommandRunning(t *testing.T) {
	s := start(t, "")
	r := s.Post(t, execPath, J{"command": "read -r x; echo got $x", "timeout": 0.05}).OK(J{"status": "running", "exit_code": nil})
	id := J{"session_id": r.Text("data.session_id")}
	s.Get(t, listPath).OK(J{"0.current_command": "read -r x; echo got $x"})
	s.Post(t, outputPath, with(id, J{"wait": true, "wait_timeout": 0.05})).OK(J{"stdout": "", "command.status": "running"})
	s.Post(t, writePath, with(id, J{"input": "it\n"})).OK()
	stdout, last := follow(t, s, id)
	if last.OK(J{"command.status": "completed", "command.exit_code": 0}); stdout != "got it\n" {
		t.Errorf("stdout = %q", stdout)
	}
}

func TestOffsetsCountInTheSessionOrInOneCommand(t *testing.T) {
	s := start(t, "")
	id := J{"session_id": "s"}
	s.Post(t, execPath, with(id, J{"command": "printf one; printf 1 >&2"})).OK()
	second := s.Post(t, execPath, with(id, J{"command": "printf two; printf 2 >&2"})).OK(J{"offset": 3})
	s.Post(t, outputPath, id).OK(J{"stdout": "onetwo", "stderr": "12", "offset": 6, "stderr_offset": 2, "command.command_id": second.Text("data.command_id")})
	s.Post(t, outputPath, with(id, J{"offset": 2, "stderr_offset": 2, "wait": true})).OK(J{"stdout": "etwo", "stderr": ""})
	s.Post(t, outputPath, with(id, J{"command_id": second.Text("data.command_id"), "offset": 1})).OK(J{"stdout": "wo", "offset": 3})
	s.Post(t, outputPath, with(id, J{"offset": 99})).OK(J{"stdout": "", "offset": 99})
}

func TestMaxOutputLengthCutsOnlyTheInlineReply(t *testing.T) {
	s := start(t, "")
	r := s.Post(t, execPath, J{"command": "printf 0123456789", "max_output_length": 4}).
		OK(J{"stdout": "01\n[... 6 characters truncated ...]\n89", "offset": 10})
	s.Post(t, outputPath, J{"session_id": r.Text("data.session_id")}).OK(J{"stdout": "0123456789"})
	s.Post(t, execPath, J{"command": "seq 100000"}).OK().Has("data.stdout", "1\n2\n3\n", "characters truncated", "\n100000\n")
	if whole := s.Post(t, execPath, J{"command": "seq 100000", "max_output_length": 0}).OK().Text("data.stdout"); len(whole) != 588895 {
		t.Errorf("uncut output has %d bytes", len(whole))
	}
}

func TestStdinByOffset(t *testing.T) {
	s := start(t, "")
	id := launch(t, s, "cat")
	s.Post(t, writePath, with(id, J{"input": "abc", "offset": 0})).OK(J{"offset": 3})
	s.Post(t, writePath, with(id, J{"input": "abc", "offset": 0})).OK(J{"offset": 3})
	s.Post(t, writePath, with(id, J{"input": "cde", "offset": 2})).OK(J{"offset": 5})
	s.Post(t, writePath, with(id, J{"input": "z", "offset": 9})).Fails(409, "gap", "5 bytes")
	s.Post(t, writePath, with(id, J{"close": true})).OK()
	if stdout, _ := follow(t, s, id); stdout != "abcde" {
		t.Errorf("stdout = %q", stdout)
	}
	s.Post(t, writePath, with(id, J{"input": "late"})).Fails(409, "closed")
}

func TestSIGINTCanBeHandled(t *testing.T) {
	s := start(t, "")
	id := launch(t, s, `trap 'echo caught' INT; echo ready; until read -r _; do :; done`)
	s.Post(t, outputPath, with(id, J{"wait": true})).OK(J{"stdout": "ready\n"})
	s.Post(t, killPath, with(id, J{"signal": "SIGINT"})).OK()
	s.Post(t, writePath, with(id, J{"input": "\n"})).OK()
	stdout, last := follow(t, s, id)
	if last.OK(J{"command.status": "completed"}); stdout != "ready\ncaught\n" {
		t.Errorf("stdout = %q", stdout)
	}

	id = launch(t, s, "echo ready; exec sleep 999")
	s.Post(t, outputPath, with(id, J{"wait": true})).OK()
	s.Post(t, killPath, with(id, J{"signal": "int"})).OK()
	_, last = follow(t, s, id)
	last.OK(J{"command.status": "killed", "command.exit_code": 130})
}

func TestClosingASessionAnswersItsWaitingExec(t *testing.T) {
	s := start(t, "")
	var wg sync.WaitGroup
	wg.Go(func() {
		s.Post(t, execPath, J{"session_id": "s", "command": "echo partial; echo $$ >pid; sleep 999"}).OK(J{"status": "killed", "stdout": "partial\n"})
	})
	s.AwaitPIDs(t, filepath.Join(s.Workspace, "pid"), 1)
	s.Post(t, "/v1/bash/sessions/s/close", nil).OK()
	wg.Wait()
}

func TestConcurrentCommandsKeepTheirOwnOutput(t *testing.T) {
	s := start(t, "")
	var wg sync.WaitGroup
	for i := range 200 {
		wg.Go(func() {
			s.Post(t, execPath, J{"session_id": "shared", "command": fmt.Sprintf("echo %d; exit %[1]d", i)}).OK(J{"stdout": fmt.Sprintln(i), "exit_code": i})
		})
	}
	wg.Wait()
}

func TestASessionKeepsABoundedNumberOfCommands(t *testing.T) {
	s := start(t, "")
	var ids []J
	for i := range 514 {
		r := s.Post(t, execPath, J{"session_id": "s", "command": fmt.Sprint("echo ", i)}).OK()
		ids = append(ids, J{"session_id": "s", "command_id": r.Text("data.command_id")})
	}
	s.Post(t, outputPath, ids[0]).Fails(404, "latest")
	s.Post(t, outputPath, ids[2]).OK(J{"stdout": "2\n"})
	s.Post(t, outputPath, J{"session_id": "s"}).OK().Has("data.stdout", "0\n1\n2\n", "513\n")
}

func TestSessionCap(t *testing.T) {
	s := start(t, "[plugins.bash.config]\nmax_sessions = 3")
	daemon := s.PIDs(t, s.Post(t, execPath, J{"command": "sleep 999 >/dev/null 2>&1 & echo $!"}).OK().Text("data.stdout"))[0]
	s.Post(t, createPath, J{"session_id": "named"}).OK()
	// A session is in use until a moment after its reply.
	admitted := func(path string, body J) {
		harness.Eventually(t, "an idle session gives way", func() bool { return s.Post(t, path, body).Status == 200 })
	}
	for range 10 {
		admitted(execPath, J{"command": "true"})
	}
	if !harness.Alive(daemon) {
		t.Error("a session with a running child was evicted")
	}
	admitted(createPath, J{"session_id": "last"})
	s.Post(t, execPath, J{"command": "true"}).Fails(429, "limit of 3", "plugins.bash.config.max_sessions")
}

func TestIdleSessionEndsWithItsProcesses(t *testing.T) {
	s := start(t, "[plugins.bash.config]\nidle_timeout = \"100ms\"")
	// A request in flight is a use, however long it takes.
	pid := s.PIDs(t, s.Post(t, execPath, J{"command": "sleep 999 & sleep 0.3; echo $!"}).OK(J{"status": "completed"}).Text("data.stdout"))[0]
	harness.AwaitEnd(t, pid)
	if n := s.Get(t, listPath).OK().Len("data"); n != 0 {
		t.Errorf("%d sessions are left", n)
	}
}

func TestProcessLimit(t *testing.T) {
	s := start(t, "[limits]\nprocesses = 1")
	id := launch(t, s, "cat")
	s.Post(t, execPath, J{"command": "true"}).Fails(429, "limits.processes")
	s.Post(t, killPath, id).OK()
	s.Post(t, execPath, J{"command": "true"}).OK()
}
