package shell

import (
	"bufio"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

// events is a stream of server-sent events, and the output that it has brought.
type events struct {
	t      *testing.T
	lines  *bufio.Reader
	output strings.Builder
	result *outcome
}

type outcome struct {
	Success bool
	Data    struct {
		Status, Output string
		ExitCode       *int `json:"exit_code"`
	}
}

func (s terminal) stream(route string, fields ...J) *events {
	s.t.Helper()
	response, err := http.DefaultClient.Do(s.Request(s.t, "POST", "/v1/shell/"+route, s.body(fields...), "Accept", "text/event-stream"))
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { response.Body.Close() })
	if kind := response.Header.Get("Content-Type"); kind != "text/event-stream" {
		s.t.Fatalf("got %s with type %q", response.Status, kind)
	}
	return &events{t: s.t, lines: bufio.NewReader(response.Body)}
}

func (e *events) readUntil(enough func() bool) {
	e.t.Helper()
	for name := ""; !enough(); {
		line, err := e.lines.ReadString('\n')
		if err != nil {
			e.t.Fatalf("the stream ended after %.500q: %v", e.output.String(), err)
		}
		switch field, value, _ := strings.Cut(strings.TrimSpace(line), ": "); {
		case field == "event":
			name = value
		case field == "data" && name == "result":
			err = json.Unmarshal([]byte(value), &e.result)
		case field == "data" && name == "output":
			var chunk struct{ Output string }
			err = json.Unmarshal([]byte(value), &chunk)
			e.output.WriteString(chunk.Output)
		}
		if err != nil {
			e.t.Fatalf("%.500q: %v", line, err)
		}
	}
}

func (e *events) sees(text string) {
	e.t.Helper()
	e.readUntil(func() bool { return strings.Contains(e.output.String(), text) })
}

// ends reads to the result, and returns all the output before it.
func (e *events) ends(status string) string {
	e.t.Helper()
	e.readUntil(func() bool { return e.result != nil })
	if e.result.Data.Status != status {
		e.t.Errorf("the result is %+v, want status %q", e.result, status)
	}
	return e.output.String()
}

var eventCases = map[string]func(*testing.T, terminal){
	"ExecAndViewStream": func(t *testing.T, s terminal) {
		exec := s.stream("exec", J{"command": "echo one; " + gate + "; printf two; (exit 3)"})
		exec.sees("one\n")
		view := s.stream("view")
		view.sees("one\n")
		s.openGate()
		for _, e := range []*events{exec, view, s.stream("view")} {
			if output := e.ends("completed"); output != "one\ntwo" || e.result.Data.Output != output || *e.result.Data.ExitCode != 3 {
				t.Errorf("got %q and then %+v", output, e.result)
			}
		}
	},
	"StreamHasNoGapOrRepeat": func(t *testing.T, s terminal) {
		var want strings.Builder
		for i := range 100_000 {
			want.WriteString(strconv.Itoa(i+1) + "\n")
		}
		e := s.stream("exec", J{"command": "seq 100000"})
		s.prints("echo next", "next\n")
		if got := e.ends("completed"); got != want.String() {
			t.Errorf("got %d bytes, want %d", len(got), want.Len())
		}
	},
	"StreamTimeouts": func(_ *testing.T, s terminal) {
		s.stream("exec", J{"command": "sleep 999", "hard_timeout": 0.1}).ends("hard_timeout")
		s.stream("exec", J{"command": "sleep 999", "no_change_timeout": 1}).ends("no_change_timeout")
		s.post("kill").OK()
		s.stream("exec", J{"command": "sleep 999", "timeout": 0.1}).ends("running")
	},
	"ViewStreamsATypedCommand": func(t *testing.T, s terminal) {
		s.enter(gate + "; echo typed-$((1+1))")
		e := s.stream("view")
		s.openGate()
		if output := e.ends("completed"); !strings.Contains(output, "typed-2\n") {
			t.Errorf("got %q", output)
		}
	},
	"StreamOfAClosedSessionFails": func(t *testing.T, s terminal) {
		e := s.stream("exec", J{"command": "sleep 999"})
		s.Do(t, "DELETE", "/v1/shell/sessions/"+s.id, nil).OK()
		if e.readUntil(func() bool { return e.result != nil }); e.result.Success {
			t.Errorf("the result is %+v", e.result)
		}
	},
}
