package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
)

// seen is what a client reads from exec and output.
type seen struct {
	Status   string `json:"status"`
	ExitCode *int   `json:"exit_code"`
	Stdout   string `json:"stdout"`
	Offset   int64  `json:"offset"`
}

func host(t *testing.T, outcome pdktest.Outcome) *pdktest.Host {
	h := pdktest.New(t)
	h.OnSpawn(func(pdktest.Command) pdktest.Outcome { return outcome })
	return h
}

func TestTimeoutLeavesACommandRunningAndHardTimeoutKillsIt(t *testing.T) {
	h := host(t, pdktest.Outcome{Stdout: "so far", Running: true})
	var soft, hard seen
	h.Call("exec", `{"command": "serve", "timeout": 5}`).OK(&soft)
	h.Call("exec", `{"command": "serve", "hard_timeout": 5}`).OK(&hard)
	if soft.Status != "running" || soft.ExitCode != nil || soft.Stdout != "so far" || !h.Processes()[0].Running() {
		t.Errorf("timeout gave %+v", soft)
	}
	if hard.Status != "timed_out" || hard.Stdout != "so far" || h.Processes()[1].Running() {
		t.Errorf("hard_timeout gave %+v", hard)
	}
}

func TestALongPollWaitsForAWholeCharacter(t *testing.T) {
	h := host(t, pdktest.Outcome{Running: true})
	h.Call("exec", `{"command": "x", "session_id": "s", "async_mode": true}`).OK(nil)
	poll := h.Start("output", `{"session_id": "s", "wait": true, "wait_timeout": 30}`)
	if h.Processes()[0].Print("é"[:1]); poll.Answered() {
		t.Fatalf("half a character gave %s", poll.Body)
	}
	h.Processes()[0].Print("é"[1:])
	var got seen
	if poll.OK(&got); got.Stdout != "é" || got.Offset != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestAResentWriteIsNotRepeated(t *testing.T) {
	h := host(t, pdktest.Outcome{Running: true, OnInput: func(p *pdktest.Process, input string) {
		if input == "" {
			p.Exit(0)
		}
	}})
	h.Call("exec", `{"command": "cat", "session_id": "s", "async_mode": true}`).OK(nil)
	h.Call("write", `{"session_id": "s", "input": "ab", "offset": 0}`).OK(nil)
	h.Call("write", `{"session_id": "s", "input": "z", "offset": 9}`).Fails(409, "gap")
	h.Call("write", `{"session_id": "s", "input": "abc", "offset": 0, "close": true}`).OK(nil)
	if p := h.Processes()[0]; p.Input != "abc" || p.Running() {
		t.Errorf("stdin took %q; running is %v", p.Input, p.Running())
	}
}

func TestKillEndsACommandThatIgnoresSIGTERM(t *testing.T) {
	h := host(t, pdktest.Outcome{Running: true, OnSignal: func(*pdktest.Process, string) {}})
	running := h.Start("exec", `{"command": "x", "session_id": "s"}`)
	h.Call("kill", `{"session_id": "s", "signal": "nonsense"}`).Fails(422, "not a signal")
	h.Call("kill", `{"session_id": "s", "signal": "term"}`).OK(nil)
	var got seen
	running.OK(&got)
	if signals := h.Processes()[0].Signals; got.Status != "killed" || *got.ExitCode != 137 || !slices.Equal(signals, []string{"SIGTERM", "SIGKILL"}) {
		t.Errorf("got %+v after %v", got, signals)
	}
}

func TestClosingASessionStillAnswersItsCommand(t *testing.T) {
	h := host(t, pdktest.Outcome{Stdout: "so far", Running: true})
	running := h.Start("exec", `{"command": "x", "session_id": "s"}`)
	h.Call("close", `{"session_id": "s"}`).OK(nil)
	var got seen
	if running.OK(&got); got.Status != "killed" || got.Stdout != "so far" || len(h.Handles()) > 0 {
		t.Errorf("got %+v, and %v is left", got, h.Handles())
	}
}

func TestOnlyUnnamedSessionsGiveWayAndIdleOnesExpire(t *testing.T) {
	h := host(t, pdktest.Outcome{})
	h.Settings(`{"max_sessions": 1, "idle_timeout": 60000}`)
	h.Call("exec", `{"command": "x"}`).OK(nil)
	h.Call("exec", `{"command": "x", "session_id": "a"}`).OK(nil)
	h.Advance(time.Minute - time.Millisecond)
	h.Call("exec", `{"command": "x"}`).Fails(429, "max_sessions")
	h.Advance(time.Millisecond)
	h.Call("output", `{"session_id": "a"}`).Fails(404, "expired")
}

func TestAScriptTooLongForAnArgumentGoesInAFile(t *testing.T) {
	h := host(t, pdktest.Outcome{})
	script := strings.Repeat("x", maxArgument+1)
	h.Call("exec", execInput{Command: script, SessionID: "s"}).OK(nil)
	file := strings.Trim(strings.TrimPrefix(h.Processes()[0].Args[2], ". "), "'")
	if h.ReadFile(file) != script {
		t.Errorf("%.60s does not hold the script", file)
	}
	if h.Call("close", `{"session_id": "s"}`).OK(nil); h.Exists(file) {
		t.Errorf("%s outlives its session", file)
	}
}

func TestTheSocketCarriesOutputBeforeTheExit(t *testing.T) {
	h := host(t, pdktest.Outcome{Running: true, OnInput: func(p *pdktest.Process, input string) { p.Print(input) }})
	h.Call("exec", `{"command": "cat", "session_id": "s", "async_mode": true, "lossless": true}`).OK(nil)
	h.Call("attach", `{"session_id": "s", "offset": 1}`).Fails(422, "only 0 bytes")
	socket := h.Call("attach", `{"session_id": "s"}`)
	socket.SendStdin("hello", false)
	socket.Send(`{"type": "signal", "signal": "int"}`)
	got := socket.Messages
	if len(got) != 2 || got[0] != string(abi.AppendHead(nil, abi.ChannelStdout, 0))+"hello" || !strings.Contains(got[1], `"exit_code":130`) {
		t.Errorf("got %q", got)
	}
}
