package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
)

// host returns a fake host on which each run of sqlite3 has that outcome.
func host(t *testing.T, outcome pdktest.Outcome) *pdktest.Host {
	h := pdktest.New(t)
	h.Settings(`{"max_sessions": 2, "idle_timeout": 3600000}`)
	h.OnSpawn(func(pdktest.Command) pdktest.Outcome { return outcome })
	return h
}

func request(session string) abi.CodeRequest {
	return abi.CodeRequest{SessionID: session, Code: "select 1", Timeout: 30}
}

func TestASessionKeepsItsDatabaseUntilItExpires(t *testing.T) {
	h := host(t, pdktest.Outcome{})
	for _, session := range []string{"a", "a", "b"} {
		h.Call("execute", request(session)).OK(nil)
	}
	runs := h.Processes()
	if runs[0].Dir != runs[1].Dir || runs[0].Dir == runs[2].Dir {
		t.Errorf("sessions a, a and b ran in %s, %s and %s", runs[0].Dir, runs[1].Dir, runs[2].Dir)
	}
	if runs[0].Stdin != "select 1" || !slices.Contains(runs[0].Args, "-safe") {
		t.Errorf("ran %+v", runs[0].Command)
	}
	h.Call("execute", request("c")).Fails(429, "max_sessions")
	if h.Advance(time.Hour); h.Exists(runs[0].Dir) || len(h.Handles()) > 0 {
		t.Errorf("expired sessions left %v", h.Handles())
	}
}

func TestImportReadsFromData(t *testing.T) {
	h := host(t, pdktest.Outcome{})
	in := importInput{request("s"), "menu.csv", "menu"}
	h.Call("import", in).Fails(422, "no data/menu.csv")
	h.WriteFile("data/menu.csv", "item\ntea\n")
	h.Call("import", in).OK(nil)
	if p := h.Processes()[0]; p.Stdin != ".import import.csv menu" || h.ReadFile(p.Dir+"/import.csv") != "item\ntea\n" {
		t.Errorf("ran %+v", p.Command)
	}
}

func TestOnlyAWholeResultIsSaved(t *testing.T) {
	h := host(t, pdktest.Outcome{Stdout: "n\n1\n"})
	in := executeInput{request("s"), "n.csv"}
	h.Call("execute", in).OK(nil)
	h.OnSpawn(func(pdktest.Command) pdktest.Outcome { return pdktest.Outcome{Stdout: "n\n", ExitCode: 1} })
	h.Call("execute", in).OK(nil)
	h.OnSpawn(func(pdktest.Command) pdktest.Outcome { return pdktest.Outcome{Stdout: strings.Repeat("n", 8<<20+1)} })
	h.Call("execute", in).Fails(422, "too many to save")
	if got := h.ReadFile("reports/n.csv"); got != "n\n1\n" {
		t.Errorf("the report holds %.40q", got)
	}
}

func TestAStreamGoesOnThroughASwap(t *testing.T) {
	h := host(t, pdktest.Outcome{Stdout: "n\n", Running: true})
	events := h.Call("stream", request("s"))
	h.Swap()
	h.Processes()[0].Print("1\n")
	want := []pdktest.Event{
		{Name: "rows", Data: `"n\n"`},
		{Name: "rows", Data: `"1\n"`},
		{Name: "exit", Data: `{"status":"timeout","exit_code":143,"stderr":""}`},
	}
	if got := events.Drain().Events(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAClientThatLeavesEndsItsQueryAndItsTurn(t *testing.T) {
	h := host(t, pdktest.Outcome{Running: true})
	events := h.Call("stream", request("s"))
	h.OnSpawn(func(pdktest.Command) pdktest.Outcome { return pdktest.Outcome{} })
	next := h.Start("execute", request("s"))
	if next.Answered() {
		t.Fatal("two queries ran on one database at once")
	}
	if events.Disconnect(); h.Processes()[0].Running() || !next.Answered() {
		t.Error("the abandoned query still holds the database")
	}
	next.OK(nil)
}
