package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
)

type object = map[string]any

// seen is what a client reads from a reply.
type seen struct {
	SessionID string `json:"session_id"`
	Status    string `json:"status"`
	Output    string `json:"output"`
	ExitCode  *int   `json:"exit_code"`
	hint      string
}

// noCode stands for an exit code of null.
const noCode = -1

// expect waits for a successful reply, and checks it.
func (r *rig) expect(reply *pdktest.Reply, status, output string, code int) (got seen) {
	r.t.Helper()
	got.hint = reply.OK(&got).Envelope().Hint
	gotCode := noCode
	if got.ExitCode != nil {
		gotCode = *got.ExitCode
	}
	if got.Status != status || got.Output != output || gotCode != code {
		r.t.Errorf("got %s\nwant %s with the output %q and the code %d", reply.Body, status, output, code)
	}
	return got
}

func (r *rig) exec(command string) *pdktest.Reply {
	r.t.Helper()
	return r.Start("exec", object{"id": "s", "command": command})
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q lacks %q", text, part)
		}
	}
}

func TestCommandsShareOneShellAndShowOnlyTheirOwnOutput(t *testing.T) {
	r := newRig(t)
	r.expect(r.exec("echo \x1b[1mone\x1b[0m"), completed, "one\n", 0)
	r.expect(r.exec("echo two; false"), completed, "two\n", 1)
	r.expect(r.Call("view", `{"id": "s"}`), completed, "two\n", 1)
	if len(r.shells) != 1 {
		t.Errorf("%d shells were started", len(r.shells))
	}
	if r.Call("close", `{"session_id": "s"}`).OK(nil); len(r.Handles()) > 0 || r.shells[0].Running() {
		t.Errorf("the closed session left %v", r.Handles())
	}
}

func TestBadRequestsStartNoShell(t *testing.T) {
	r := newRig(t)
	r.Call("exec", `{}`).Fails(422, "command: is required")
	r.Call("exec", `{"command": "a\u0000"}`).Fails(422, "NUL")
	r.Call("exec", `{"command": "echo", "exec_dir": "absent"}`).Fails(422, "does not exist")
	r.Call("view", `{"id": "absent"}`).Fails(404, "no session")
	if len(r.shells) > 0 || len(r.Handles()) > 0 {
		t.Errorf("they left %v", r.Handles())
	}
}

func TestATimeoutLeavesTheCommandRunningThroughASwap(t *testing.T) {
	r := newRig(t)
	began := r.Now()
	r.expect(r.Call("exec", `{"id": "s", "command": "echo so far; sleep", "timeout": 5}`), running, "so far\n", noCode)
	if took := r.Now().Sub(began); took != 5*time.Second {
		t.Errorf("the reply came after %v", took)
	}
	r.exec("echo next").Fails(409, `still running "echo so far; sleep"`)
	r.Swap()
	waiting := r.Start("wait", `{"id": "s"}`)
	r.shells[0].finish(7)
	r.expect(waiting, completed, "", noCode)
	r.expect(r.Call("view", `{"id": "s"}`), completed, "so far\n", 7)
}

func TestOutputPutsOffTheNoChangeTimeout(t *testing.T) {
	r := newRig(t)
	began, reply := r.Now(), r.exec("sleep")
	r.Advance(100 * time.Second)
	r.shells[0].Print("alive\r\n")
	r.expect(reply, noChangeTimeout, "alive\n", noCode)
	if took := r.Now().Sub(began); took != (100+defaultNoChange)*time.Second {
		t.Errorf("the reply came after %v", took)
	}
}

func TestAHardTimeoutStopsTheCommandAndKeepsTheShell(t *testing.T) {
	r := newRig(t)
	r.expect(r.Call("exec", `{"id": "s", "command": "echo so far; sleep", "hard_timeout": 2}`), hardTimeout, "so far\n", noCode)
	if b := r.shells[0]; !slices.Equal(b.Signals, []string{"SIGURG", "SIGINT"}) || !slices.Equal(b.JobSignals, []string{"SIGTERM"}) {
		t.Errorf("the shell got %v, and its jobs %v", b.Signals, b.JobSignals)
	}
	if r.expect(r.exec("echo next"), completed, "next\n", 0); len(r.shells) != 1 {
		t.Error("the shell was replaced")
	}
}

func TestAShellThatIgnoresAKillIsReplaced(t *testing.T) {
	r := newRig(t)
	r.Call("exec", `{"id": "s", "command": "hang", "async_mode": true}`).OK(nil)
	contains(t, r.expect(r.Call("kill", `{"id": "s"}`), terminated, "", noCode).hint, "did not survive")
	refused := r.exec("echo never")
	refused.Fails(409, "The command 'hang' was cut short")
	contains(t, refused.Envelope().Hint, "a new one was started")
	r.expect(r.exec("echo next"), completed, "next\n", 0)
	if r.shells[0].Running() {
		t.Error("the old shell still runs")
	}
}

func TestAShellThatExitsIsReplacedInItsFolder(t *testing.T) {
	r := newRig(t)
	r.Mkdir("/data")
	r.expect(r.exec("cd /data; export A=1"), completed, "", 0)
	contains(t, r.expect(r.exec("echo bye; exit"), completed, "bye\n", 3).hint, "The shell has exited")
	contains(t, r.expect(r.exec("echo next"), completed, "next\n", 0).hint, "started in /data")
	contains(t, r.shells[1].restored, "declare -x A=1")
}

func TestAShellThatCannotStartLeavesNoSession(t *testing.T) {
	for want, outcome := range map[string]pdktest.Outcome{
		`ended with code 2 as it started; check ~/.bashrc. It printed "oops"`: {Stdout: "oops", ExitCode: 2},
		"no prompt within 30s": {Running: true},
	} {
		h := pdktest.New(t)
		h.OnSpawn(func(pdktest.Command) pdktest.Outcome { return outcome })
		if h.Call("create", nil).Fails(503, want); len(h.Handles()) > 0 {
			t.Errorf("it left %v", h.Handles())
		}
	}
}

func TestOnlyIdleUnnamedSessionsGiveWayAtTheCap(t *testing.T) {
	r := newRig(t)
	r.Settings(`{"max_sessions": 1}`)
	r.Call("exec", `{"command": "sleep", "async_mode": true}`).OK(nil)
	r.exec("echo").Fails(429, "max_sessions")
	r.shells[0].finish(0)
	if r.expect(r.exec("echo named"), completed, "named\n", 0); r.shells[0].Running() {
		t.Error("the evicted session's shell still runs")
	}
	r.Call("exec", `{"command": "echo"}`).Fails(429, "max_sessions")
}

func TestALostSessionComesBackWithItsFolderAndVariables(t *testing.T) {
	for reason, lose := range map[string]func(*rig){
		"the sandbox was stopped": (*rig).Restart,
		"it expired":              func(r *rig) { r.Advance(24 * time.Hour) },
	} {
		r := newRig(t)
		r.Mkdir("/data")
		r.expect(r.Call("exec", `{"id": "s", "command": "export A=1", "exec_dir": "/data"}`), completed, "", 0)
		lose(r)
		contains(t, r.expect(r.exec("echo back"), completed, "back\n", 0).hint, reason, "started in /data")
		contains(t, r.shells[1].restored, "declare -x A=1")
		if hint := r.expect(r.exec("echo again"), completed, "again\n", 0).hint; hint != "" {
			t.Errorf("the loss was told twice: %s", hint)
		}
	}
}

func TestNothingRunsInAFolderThatAStopLeftInDoubt(t *testing.T) {
	r := newRig(t)
	cut := r.exec("cd /data; sleep")
	r.Advance(time.Second)
	r.Restart()
	contains(t, r.expect(cut, terminated, "", noCode).hint, "the sandbox was stopped")
	r.exec("echo rm").Fails(409, "nothing was run")
	r.expect(r.exec("echo rm"), completed, "rm\n", 0)
}

func TestATypedProgramOccupiesTheSessionUntilItIsKilled(t *testing.T) {
	r := newRig(t)
	r.Call("create", `{"id": "s"}`).OK(nil)
	r.expect(r.Call("write", `{"id": "s", "input": "sleep", "press_enter": true}`), running, "", noCode)
	r.Call("exec", `{"id": "s", "command": "echo", "timeout": 1}`).Fails(409, `still running "sleep"`)
	r.shells[0].Print("\x1b[?1049h" + strings.Repeat("old\r\n", 100) + strings.Repeat("row\r\n", defaultRows-1) + "last")
	r.expect(r.Call("view", `{"id": "s"}`), running, strings.Repeat("row\n", defaultRows-1)+"last", noCode)
	r.expect(r.Call("kill", `{"id": "s"}`), terminated, "", noCode)
	r.expect(r.exec("echo next"), completed, "next\n", 0)
}

func TestAStreamSendsOutputKeepAlivesAndTheResult(t *testing.T) {
	r := newRig(t)
	r.Request.Headers = map[string]string{"accept": "text/event-stream"}
	stream := r.exec("echo one; sleep")
	r.Advance(keepAlive)
	r.shells[0].Print("two\r\n")
	r.shells[0].finish(0)
	var got []string
	for _, event := range stream.Drain().Events() {
		var data struct {
			seen
			Data seen
		}
		if err := json.Unmarshal([]byte(event.Data), &data); err != nil {
			t.Fatal(err)
		}
		got = append(got, event.Name+" "+data.Output+data.Data.Status)
	}
	if want := []string{"output one\n", "output two\n", "result completed"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	contains(t, string(stream.Body), ": keep-alive")
}

func TestAWebSocketTypesResizesAndEndsWithItsShell(t *testing.T) {
	r := newRig(t)
	socket := r.Call("attach", nil)
	socket.Send(message[string]{"input", "echo hi\r"})
	socket.Send(message[abi.Size]{"resize", abi.Size{Cols: 50, Rows: 10}})
	socket.Send("nonsense")
	r.Advance(pingInterval)
	contains(t, strings.Join(socket.Messages, "\n"), `"ready"`, "echo hi", "a message must be JSON", `"type":"ping"`)
	if size := *r.shells[0].Terminal; size != (abi.Size{Cols: 50, Rows: 10}) {
		t.Errorf("the terminal is %v", size)
	}
	if socket.Send(message[string]{"input", "exit\r"}); !socket.Ended() {
		t.Error("the socket outlives its shell")
	}
}

func TestTheToolLeavesNothingRunning(t *testing.T) {
	r := newRig(t)
	contains(t, r.expect(r.Call("tool", `{"cmd": "sleep"}`), hardTimeout, "", noCode).hint, "stopped at its timeout")
	left := r.Start("tool", `{"cmd": "sleep"}`)
	r.Advance(time.Second)
	if left.Disconnect(); r.shells[0].job != "" {
		t.Error("the command outlives its caller")
	}
}

func TestAgesAndActivityFollowTheClock(t *testing.T) {
	r := newRig(t)
	r.Call("create", `{"id": "old"}`).OK(nil)
	r.Advance(activeWindow)
	r.Call("create", `{"id": "new"}`).OK(nil)
	var list listResult
	var stats statsResult
	r.Call("list", nil).OK(&list)
	r.Call("stats", nil).OK(&stats)
	if list.Sessions["old"].AgeSeconds != 300 || list.Sessions["new"].AgeSeconds != 0 || stats.Active != 1 || stats.Idle != 1 {
		t.Errorf("got %+v and %+v", list, stats)
	}
}
