package main

import (
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
)

type object = map[string]any

// seen is what a client reads from the reply of an execute.
type seen struct {
	abi.CodeResult[string, object]
	Count      int    `json:"execution_count"`
	LateStdout string `json:"late_stdout"`
	hint       string
}

// expect waits for a successful reply, and checks it.
func (r *rig) expect(reply *pdktest.Reply, status, stdout string, code int) (got seen) {
	r.t.Helper()
	got.hint = reply.OK(&got).Envelope().Hint
	if got.Status != status || got.Stdout != stdout || got.ExitCode != code {
		r.t.Errorf("got %s\nwant %s with the output %q and the code %d", reply.Body, status, stdout, code)
	}
	return got
}

func (r *rig) execute(code string) *pdktest.Reply {
	r.t.Helper()
	return r.Start("execute", object{"session_id": "s", "code": code})
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q lacks %q", text, part)
		}
	}
}

func TestAScriptGetsItsCodeFilesAndStdinAndLeavesNothing(t *testing.T) {
	r := newRig(t)
	r.OnSpawn(func(c pdktest.Command) pdktest.Outcome {
		return pdktest.Outcome{Stdout: strings.Join([]string{c.Runtime, r.ReadFile(path.Dir(c.Args[0]) + "/code"), r.ReadFile(c.Dir + "/lib/a.js"), c.Stdin}, " ")}
	})
	r.expect(r.Call("execute", `{"code": "main", "files": {"lib/a.js": "helper"}, "stdin": "typed", "version": "20"}`), "ok", "node20 main helper typed", 0)
	if r.Exists(r.Processes()[0].Dir) || r.Exists("lib") || len(r.Handles()) > 0 {
		t.Errorf("the script left its files, or %v", r.Handles())
	}
}

func TestAScriptsFailureAndTimeout(t *testing.T) {
	r := newRig(t)
	r.OnSpawn(func(c pdktest.Command) pdktest.Outcome {
		r.WriteFile(path.Dir(c.Args[0])+"/failure.json", `{"ename": "TypeError", "traceback": ["TypeError: no"]}`)
		return pdktest.Outcome{ExitCode: 1}
	})
	contains(t, strings.Join(r.expect(r.Call("code", abi.CodeRequest{Code: "x"}), "error", "", 1).Traceback, "\n"), "TypeError: no")

	r.OnSpawn(func(pdktest.Command) pdktest.Outcome { return pdktest.Outcome{Stdout: "so far", Running: true} })
	began := r.Now()
	r.expect(r.Call("execute", `{"code": "x"}`), "timeout", "so far", timeoutExitCode)
	if took := r.Now().Sub(began); took != 30*time.Second {
		t.Errorf("the default timeout is %v", took)
	}
}

func TestBadRequestsStartNoProcess(t *testing.T) {
	r := newRig(t)
	r.Call("execute", `{"code": "", "files": {"a": 1}}`).Fails(422, "files.a: must be of type string")
	r.Call("execute", `{"code": "", "files": {"../a": ""}, "stateful": true}`).Fails(422, "leads out")
	r.Call("execute", `{"code": "", "version": "8"}`).Fails(422, "those present are: node22, node20")
	r.Call("create", `{"max_idle_time": 1}`).Fails(422, "max_idle_time")
	if len(r.Processes()) > 0 || len(r.Handles()) > 0 {
		t.Errorf("they left %v", r.Handles())
	}
}

func TestCellsShareOneProcessAndLateOutputIsToldApart(t *testing.T) {
	r := newRig(t)
	contains(t, string(r.execute("value 42").OK(nil).Body), `"text/plain":"42"`)
	r.nodes[0].Print("from a timer")
	if got := r.expect(r.execute("print own; throw TypeError"), "error", "own", 1); got.LateStdout != "from a timer" || got.Count != 2 || len(r.nodes) != 1 {
		t.Errorf("got %+v with %d processes", got, len(r.nodes))
	}
	r.Call("execute", `{"session_id": "s", "code": "", "version": "20"}`).Fails(422, "runs on node22")
	if r.Call("delete", `{"session_id": "s"}`).OK(nil); len(r.Handles()) > 0 || r.nodes[0].Running() {
		t.Errorf("the deleted session left %v", r.Handles())
	}
}

func TestCellsTakeTurns(t *testing.T) {
	r := newRig(t)
	first, second := r.execute("print a; hang"), r.execute("print b")
	var got sessionResult
	if r.Call("get", `{"session_id": "s"}`).OK(&got); second.Answered() || got.Session.State != "EXECUTING" {
		t.Fatalf("the second cell did not wait, or the session is %s", got.Session.State)
	}
	r.nodes[0].finish(outcome{})
	r.expect(first, "ok", "a", 0)
	r.expect(second, "ok", "b", 0)
}

func TestATimeoutKillsTheCellsChildrenAndKeepsNode(t *testing.T) {
	r := newRig(t)
	r.expect(r.execute("print so far; exec"), "timeout", "so far", timeoutExitCode)
	if n := r.nodes[0]; !n.Running() || !slices.Equal(n.JobSignals, []string{"SIGKILL"}) {
		t.Errorf("Node got %v, and its children %v", n.Signals, n.JobSignals)
	}
	r.expect(r.execute("print next"), "ok", "next", 0)
}

func TestANodeThatCannotBeInterruptedIsReplacedAfterTheGrace(t *testing.T) {
	r := newRig(t)
	began := r.Now()
	contains(t, r.expect(r.execute("print so far; hang"), "timeout", "so far", timeoutExitCode).hint, "could not be interrupted")
	if took := r.Now().Sub(began); took != 30*time.Second+interruptTime+grace || r.nodes[0].Running() {
		t.Errorf("the reply came after %v", took)
	}
	r.execute("print never").Fails(409, "last known folder is /workspace")
	contains(t, r.expect(r.execute("print next"), "ok", "next", 0).hint, "without the earlier variables")
}

func TestANodeThatDiesIsReplacedWhereItsCodeHadGone(t *testing.T) {
	r := newRig(t)
	r.Mkdir("/data")
	r.expect(r.execute("chdir /data"), "ok", "", 0)
	contains(t, r.expect(r.execute("print bye; exit"), "error", "bye", 3).hint, "exited with code 3")
	r.execute("print never").Fails(409, "last known folder is /data")
	contains(t, r.expect(r.execute("print a"), "ok", "a", 0).hint, "It started in /data")
	r.nodes[1].Exit(4) // between cells
	contains(t, r.expect(r.execute("print b"), "ok", "b", 0).hint, "exited with code 4")
	if resume := r.nodes[2].cell.Resume; resume != "/data" {
		t.Errorf("the new Node was sent to %q", resume)
	}
}

func TestANodeThatCannotStartSaysWhy(t *testing.T) {
	r := newRig(t)
	r.OnSpawn(func(pdktest.Command) pdktest.Outcome { return pdktest.Outcome{Stderr: "bad option", ExitCode: 9} })
	r.execute("print a").Fails(503, "bad option")
}

func TestDeletingASessionStillAnswersItsCell(t *testing.T) {
	r := newRig(t)
	running, queued := r.execute("print so far; hang"), r.execute("print never")
	r.Call("delete", `{"session_id": "s"}`).OK(nil)
	contains(t, r.expect(running, "error", "so far", 143).hint, "deleted while the code ran")
	queued.Fails(404, "deleted before the code could run")
}

func TestOnlyIdleUnnamedSessionsGiveWayAtTheCap(t *testing.T) {
	r := newRig(t)
	r.Settings(`{"max_sessions": 1}`)
	r.Call("execute", `{"code": "", "stateful": true}`).OK(nil)
	r.WriteFile(r.nodes[0].BusyFile, "")
	r.execute("print a").Fails(429, "max_sessions")
	r.Remove(r.nodes[0].BusyFile)
	if r.expect(r.execute("print a"), "ok", "a", 0); r.nodes[0].Running() {
		t.Error("the evicted session's Node still runs")
	}
	r.Call("create", nil).Fails(429, "max_sessions")
}

func TestPendingWorkButNotALookPutsOffExpiry(t *testing.T) {
	r := newRig(t)
	r.execute("").OK(nil)
	r.WriteFile(r.nodes[0].BusyFile, "")
	r.Advance(time.Hour)
	var got sessionResult
	if r.Call("get", `{"session_id": "s"}`).OK(&got); got.Session.AgeSeconds != 3600 {
		t.Errorf("got %+v", got.Session)
	}
	r.Remove(r.nodes[0].BusyFile)
	r.Call("get", `{"session_id": "s"}`).Fails(404, "no session")
}

func TestALostSessionComesBackWithItsVersionAndFolder(t *testing.T) {
	for reason, lose := range map[string]func(*rig){
		"the sandbox was stopped": (*rig).Restart,
		"it expired":              func(r *rig) { r.Advance(time.Minute) },
	} {
		r := newRig(t)
		r.Mkdir("/data")
		r.Call("create", `{"session_id": "s", "version": "20", "cwd": "/data", "max_idle_time": 60}`).OK(nil)
		lose(r)
		contains(t, r.expect(r.execute("print a"), "ok", "a", 0).hint, reason)
		if n := r.nodes[0]; n.Runtime != "node20" || n.Dir != "/data" {
			t.Errorf("it came back with %s in %s", n.Runtime, n.Dir)
		}
		lose(r)
		r.Call("delete", `{"session_id": "s"}`).OK(nil)
		if hint := r.expect(r.execute("print b"), "ok", "b", 0).hint; hint != "" || r.nodes[1].Dir != pdktest.Workspace {
			t.Errorf("a deleted session came back in %s: %s", r.nodes[1].Dir, hint)
		}
	}
}
