package repl_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
	"github.com/sandhost/sandhost/abi/pdk/repl"
)

func init() {
	fake := repl.REPL{Spawn: abi.SpawnArgs{Runtime: "fake"}, Run: "{marker} {file}"}
	pdk.Route("execute", fake.Execute)
}

// interpreter is a scripted REPL that prints its code. The code "hang" prints no marker.
type interpreter struct {
	*pdktest.Host
	// marker is that of the last command.
	marker   string
	onSignal func(p *pdktest.Process, signal string)
	// broken makes a new process exit at once, and deaf makes a process ignore commands.
	broken, deaf bool
}

func newInterpreter(t *testing.T) *interpreter {
	in := &interpreter{Host: pdktest.New(t)}
	in.OnSpawn(func(pdktest.Command) pdktest.Outcome {
		if in.broken {
			return pdktest.Outcome{ExitCode: 9}
		}
		return pdktest.Outcome{Running: true, OnInput: in.command, OnSignal: func(p *pdktest.Process, signal string) { in.onSignal(p, signal) }}
	})
	in.onSignal = func(p *pdktest.Process, _ string) { p.Exit(1) }
	return in
}

func (in *interpreter) command(p *pdktest.Process, line string) {
	marker, file, _ := strings.Cut(strings.TrimSpace(line), " ")
	in.marker = marker
	if code := in.ReadFile(file); code != "hang\n" && !in.deaf {
		p.Print(code + marker + " 0\n")
	}
}

type result struct {
	Status, Stdout string
	LateStdout     string `json:"late_stdout"`
	hint           string
}

func request(code string) abi.CodeRequest {
	return abi.CodeRequest{Code: code, SessionID: "s", Timeout: 10}
}

func (in *interpreter) run(code string) (got result) {
	got.hint = in.Call("execute", request(code)).OK(&got).Envelope().Hint
	return got
}

func TestAFailureBeforeTheCodeIsSentCostsTheSessionNothing(t *testing.T) {
	for name, breakHost := range map[string]func(*pdktest.Host) (restore func()){
		"the client has gone": func(h *pdktest.Host) func() { return pdktest.Fail(h, abi.ReplyStream, abi.CodeCancelled, "gone") },
		"the disk is full":    func(h *pdktest.Host) func() { return pdktest.Fail(h, abi.FSWrite, abi.CodeIO, "full") },
	} {
		t.Run(name, func(t *testing.T) {
			in := newInterpreter(t)
			in.run("first")
			in.Processes()[0].Print("late")
			restore := breakHost(in.Host)
			in.Request.Stream = true
			in.Start("execute", request("never"))
			in.Request.Stream = false
			restore()
			if got := in.run("next"); got.Stdout != "next\n" || got.LateStdout != "late" || len(in.Processes()) != 1 {
				t.Errorf("got %+v, after %d starts", got, len(in.Processes()))
			}
		})
	}
}

func TestADeadInterpretersOutputOutlastsFailedRequests(t *testing.T) {
	in := newInterpreter(t)
	in.run("first")
	in.Processes()[0].Print("last words")
	in.Processes()[0].Exit(3)
	badDir := request("never")
	badDir.Cwd = "/no-such-folder"
	in.Call("execute", badDir).Fails(422, "cwd")
	in.broken = true
	in.Call("execute", request("never")).Fails(503, "could not start")
	in.broken = false
	if got := in.run("next"); got.LateStdout != "last words" || !strings.Contains(got.hint, "exited with code 3") {
		t.Errorf("got %+v", got)
	}
}

func TestOutputJustAfterTheMarkerOutlastsTheInterpreter(t *testing.T) {
	in := newInterpreter(t)
	reply := in.Start("execute", request("hang"))
	// The process ends while the request reads the exit code on the marker line.
	restore := pdktest.Override(in.Host, abi.LogRead, func(abi.ReadArgs, []byte) (abi.Range, []byte, error) {
		in.Processes()[0].Exit(3)
		return abi.Range{}, []byte(" 0"), nil
	})
	in.Processes()[0].Print(in.marker + " 0\nlast words")
	reply.OK(nil)
	restore()
	if got := in.run("next"); got.LateStdout != "last words" || !strings.Contains(got.hint, "exited with code 3") {
		t.Errorf("got %+v", got)
	}
}

func TestFailedStartsLeaveNothing(t *testing.T) {
	in := newInterpreter(t)
	in.broken = true
	in.Call("execute", request("never")).Fails(503, "could not start")
	before := in.Handles()
	in.Call("execute", request("never")).Fails(503, "could not start")
	if after := in.Handles(); !slices.Equal(before, after) {
		t.Errorf("the handles %v became %v", before, after)
	}
}

func TestOutputAroundAnInterruptIsKept(t *testing.T) {
	for name, c := range map[string]struct {
		// printsMarker says that SIGINT ends the code, and deaf that no command is taken after that.
		printsMarker, deaf bool
		stdout, hint       string
	}{
		"the interpreter goes on": {printsMarker: true, stdout: "SIGINT after"},
		"it takes no more":        {printsMarker: true, deaf: true, stdout: "SIGINT afterSIGTERM", hint: "went on for 30s"},
		"the code goes on":        {stdout: "SIGINTSIGTERM", hint: "went on for 3s"},
	} {
		t.Run(name, func(t *testing.T) {
			in := newInterpreter(t)
			in.onSignal = func(p *pdktest.Process, signal string) {
				p.Print(signal)
				if signal == "SIGINT" && c.printsMarker {
					in.deaf = c.deaf
					p.Print(in.marker + " 1\n after")
				}
			}
			if got := in.run("hang"); got.Status != "timeout" || got.Stdout != c.stdout || !strings.Contains(got.hint, c.hint) {
				t.Errorf("got %+v", got)
			}
		})
	}
}
