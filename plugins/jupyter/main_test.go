package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
)

type seenOutput struct{ Text, Ename string }

// seen is what a client reads from the reply of an execute.
type seen struct {
	Status  string       `json:"status"`
	Count   int          `json:"execution_count"`
	Outputs []seenOutput `json:"outputs"`
	Late    []seenOutput `json:"late_outputs"`
	hint    string
}

// expect waits for a reply, and checks its status and each output's text or exception.
func (r *rig) expect(reply *pdktest.Reply, status string, outputs ...string) (got seen) {
	r.t.Helper()
	got.hint = reply.OK(&got).Envelope().Hint
	same := func(o seenOutput, want string) bool { return o.Text+o.Ename == want }
	if got.Status != status || !slices.EqualFunc(got.Outputs, outputs, same) {
		r.t.Errorf("got %.600s\nwant %s with %.80q", reply.Body, status, outputs)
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

func TestCellsShareOneKernelAndChunksAreJoined(t *testing.T) {
	r := newRig(t, nil)
	large := strings.Repeat("x", 2*abi.InlineFrame)
	r.expect(r.execute("print a; print "+large+"; print b"), statusOK, "a"+large+"b")
	if got := r.expect(r.execute("print c; raise ValueError"), statusError, "c", "ValueError"); got.Count != 2 || len(r.kernels) != 1 {
		t.Errorf("cell %d ran, with %d kernels", got.Count, len(r.kernels))
	}
	if r.Call("close", `{"session_id": "s"}`).OK(nil); len(r.Handles()) > 0 || r.Exists(r.kernels[0].folder) {
		t.Errorf("the closed session left %v", r.Handles())
	}
}

func TestBadRequestsStartNoKernel(t *testing.T) {
	r := newRig(t, nil)
	r.Call("execute", `{"code": "", "timeout": 86401}`).Fails(422, "max_timeout")
	r.Call("execute", `{"code": "", "cwd": "absent"}`).Fails(422, "does not exist")
	r.Call("execute", `{"code": "", "kernel_name": "cobol"}`).Fails(422, "the kernels are: python3, ruby")
	if len(r.kernels) > 0 || len(r.Handles()) > 0 {
		t.Errorf("they left %v", r.Handles())
	}
}

func TestOutputBetweenCellsComesWithTheNext(t *testing.T) {
	r := newRig(t, nil)
	r.expect(r.execute("print a"), statusOK, "a")
	r.kernels[0].print("from a thread")
	if got := r.expect(r.execute("print b"), statusOK, "b"); !slices.Equal(got.Late, []seenOutput{{Text: "from a thread"}}) {
		t.Errorf("the late outputs are %v", got.Late)
	}
}

func TestOutputBeyondTheLimitIsLeftOutButNotTheError(t *testing.T) {
	r := newRig(t, object{"max_output": 100})
	var got seen
	reply := r.execute("print " + strings.Repeat("x", 500) + "; raise ValueError").OK(&got)
	if len(got.Outputs) != 3 || len(got.Outputs[0].Text) > 100 || got.Outputs[1].Ename != "ValueError" {
		t.Fatalf("got %s", reply.Body)
	}
	contains(t, got.Outputs[2].Text, "were left out", "max_output")
}

func TestATimeoutInterruptsTheCellAndKeepsTheKernel(t *testing.T) {
	for name, signals := range map[string][]string{"python3": {"SIGINT"}, "ruby": nil} { // ruby wants a message
		r := newRig(t, nil)
		began := r.Now()
		r.expect(r.Call("execute", object{"session_id": "s", "code": "print a; sleep", "kernel_name": name}), statusTimeout, "a", "KeyboardInterrupt")
		if took := r.Now().Sub(began); took != 30*time.Second || !slices.Equal(r.kernels[0].Signals, signals) {
			t.Errorf("%s got %v after %v", name, r.kernels[0].Signals, took)
		}
		if got := r.expect(r.execute("print b"), statusOK, "b"); got.Count != 2 {
			t.Errorf("%s was restarted", name)
		}
	}
}

func TestAKernelThatIgnoresInterruptsIsReplacedAfterTheGrace(t *testing.T) {
	r := newRig(t, nil)
	began := r.Now()
	r.expect(r.execute("print a; hang"), statusTimeout, "a", "KernelRestarted")
	if took, signals := r.Now().Sub(began), r.kernels[0].Signals; took != 35*time.Second || !slices.Equal(signals, []string{"SIGINT", "SIGINT", "SIGKILL"}) {
		t.Errorf("it got %v in %v", signals, took)
	}
	r.execute("print never").Fails(409, "last known folder is /workspace")
	contains(t, r.expect(r.execute("print b"), statusOK, "b").hint, "ignored an interrupt for 5s")
}

func TestAKernelThatDiesInACellLosesNoPrint(t *testing.T) {
	r := newRig(t, nil)
	reply := r.execute("hang")
	r.WriteFile(r.kernels[0].folder+"/stdout", "only in the journal")
	r.kernels[0].Exit(9)
	contains(t, r.expect(reply, statusError, "only in the journal", "KernelDied").hint, "exit code 9")
	r.execute("print never").Fails(409, "last known folder is /workspace")
	contains(t, r.expect(r.execute("print b"), statusOK, "b").hint, "earlier variables are gone")
}

func TestAKernelThatDiesBetweenCellsIsReplacedInItsFolder(t *testing.T) {
	r := newRig(t, nil)
	r.Mkdir("/data")
	r.expect(r.execute("cd /data"), statusOK)
	r.kernels[0].Exit(1)
	contains(t, r.expect(r.execute("print b"), statusOK, "b").hint, "the kernel died (exit code 1)", "started in /data")
	if dir := r.kernels[1].Dir; dir != "/data" {
		t.Errorf("the new kernel started in %q", dir)
	}
}

func TestAKernelThatCannotStartLeavesNoSession(t *testing.T) {
	for want, outcome := range map[string]pdktest.Outcome{
		"exit code 1; its stderr: No module named zmq": {Stderr: "No module named zmq", ExitCode: 1},
		"nothing listened": {Running: true},
	} {
		r := newRig(t, nil)
		r.OnSpawn(func(pdktest.Command) pdktest.Outcome { return outcome })
		if r.execute("print a").Fails(503, want); len(r.Handles()) > 0 {
			t.Errorf("it left %v", r.Handles())
		}
	}
}

func TestCellsTakeTurnsAndOnlyARunningOneIsInterrupted(t *testing.T) {
	r := newRig(t, nil)
	first, second := r.execute("sleep"), r.execute("print b")
	if second.Answered() {
		t.Fatal("two cells ran at once")
	}
	var got interruptResult
	if r.Call("interrupt", `{"session_id": "s"}`).OK(&got); !got.Interrupted {
		t.Error("the running cell was not interrupted")
	}
	r.expect(first, statusError, "KeyboardInterrupt")
	r.expect(second, statusOK, "b")
	if r.Call("interrupt", `{"session_id": "s"}`).OK(&got); got.Interrupted || len(r.kernels[0].Signals) != 1 {
		t.Errorf("the kernel got %v", r.kernels[0].Signals)
	}
}

func TestOnlyIdleUnnamedSessionsGiveWayAtTheCap(t *testing.T) {
	r := newRig(t, object{"max_sessions": 1})
	r.Call("execute", `{"code": ""}`).OK(nil)
	r.WriteFile(r.kernels[0].BusyFile, "")
	r.execute("print a").Fails(429, "max_sessions")
	r.Remove(r.kernels[0].BusyFile)
	if r.expect(r.execute("print a"), statusOK, "a"); r.kernels[0].Running() {
		t.Error("the evicted session's kernel still runs")
	}
	r.Call("execute", `{"code": ""}`).Fails(429, "max_sessions")
}

func TestOnlyTheLatestUnnamedSessionsAreKept(t *testing.T) {
	r := newRig(t, nil)
	for range keptUnnamed + 2 {
		r.Call("execute", `{"code": ""}`).OK(nil)
		r.Advance(time.Minute)
	}
	var list sessionList
	var ages []int64
	r.Call("list", nil).OK(&list)
	for _, s := range list.Sessions {
		ages = append(ages, s.AgeSeconds)
	}
	if slices.Sort(ages); !slices.Equal(ages, []int64{60, 120}) {
		t.Errorf("the sessions' ages are %v", ages)
	}
}

func TestALostSessionComesBackWithItsKernelAndFolder(t *testing.T) {
	for reason, lose := range map[string]func(*rig){
		"the sandbox was stopped": (*rig).Restart,
		"it expired":              func(r *rig) { r.Advance(30 * time.Minute) },
	} {
		r := newRig(t, nil)
		r.Mkdir("/data")
		r.Call("create", `{"session_id": "s", "kernel_name": "ruby", "cwd": "/data"}`).OK(nil)
		lose(r)
		contains(t, r.expect(r.execute("print a"), statusOK, "a").hint, reason)
		if k := r.kernels[1]; k.Runtime != "ruby" || k.Dir != "/data" {
			t.Errorf("it came back with %s in %q", k.Runtime, k.Dir)
		}
		lose(r)
		r.Remove("/data")
		r.execute("print a").Fails(422, "/data, which is gone")
	}
}

func TestTheSpareIsTakenMovedAndRefilled(t *testing.T) {
	r := newRig(t, object{"spare": true})
	r.Mkdir("/data")
	r.Load("refill")
	r.Advance(time.Second)
	r.expect(r.Call("execute", `{"code": "print a", "cwd": "/data"}`), statusOK, "a")
	if len(r.kernels) != 1 {
		t.Fatalf("%d kernels were started", len(r.kernels))
	}
	contains(t, r.kernels[0].silent[len(r.kernels[0].silent)-1], `chdir("/data")`)
	var got serviceInfo
	r.Advance(time.Second)
	if r.Call("info", nil).OK(&got); !got.SpareReady || len(r.kernels) != 2 {
		t.Errorf("got %+v with %d kernels", got, len(r.kernels))
	}
}

func TestStatelessCodeReadsLikeAScriptAndLeavesNothing(t *testing.T) {
	r := newRig(t, nil)
	var got abi.CodeResult[string, any]
	r.Call("code", abi.CodeRequest{Language: "python", Runtime: "python3", Code: "print a; raise ValueError"}).OK(&got)
	if got.Stdout != "a" || got.Stderr != "ValueError\n" || got.ExitCode != 1 || got.SessionID != "" {
		t.Errorf("got %+v", got)
	}
	if r.Call("code", abi.CodeRequest{Language: "python", Code: "crash"}).OK(&got); got.Status != statusError || len(r.Handles()) > 0 {
		t.Errorf("got %+v, and %v is left", got, r.Handles())
	}
}
