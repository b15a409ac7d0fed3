package plugins_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// untilPrinted reads output events until stdout has had exactly this text.
func untilPrinted(t *testing.T, events *harness.Events, want string) {
	t.Helper()
	for got := ""; got != want; {
		name, data := events.Next()
		if got += data.Text("text"); name != "output" || !strings.HasPrefix(want, got) {
			t.Fatalf("got %.200q and the event %q %.300s, want %.200q", got, name, data.Body, want)
		}
	}
}

// untilResult returns the types of the remaining outputs, and the last event, which must be a result.
func untilResult(t *testing.T, events *harness.Events) (types []string, result harness.Reply) {
	t.Helper()
	name, data := events.Next()
	for ; name == "output"; name, data = events.Next() {
		types = append(types, data.Text("output_type"))
	}
	if after, _ := events.Next(); name != "result" || after != "" {
		t.Fatalf("the last events are %q %.300s and %q", name, data.Body, after)
	}
	return types, data
}

func TestExecutorsStreamOutputs(t *testing.T) {
	harness.NeedPython(t, "")
	harness.Need(t, "node")
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: `
[runtimes.posix]
command = ["sh", "{file}"]
[plugins.jupyter.config]
max_timeout = "1h"
`})
	// Each program prints, waits for a file, and prints again.
	const (
		python = "import os, time\nprint('é1')\nwhile not os.path.exists(%q): time.sleep(0.02)\nprint(2); kept = 7"
		node   = "console.log('é1'); while (!require('fs').existsSync(%q)) await new Promise(r => setTimeout(r, 20)); console.log(2); globalThis.kept = 7; undefined"
		posix  = "echo é1; until [ -e %q ]; do sleep 0.02; done; echo 2"
	)
	for i, c := range []struct{ path, language, session, code string }{
		{"jupyter", "", "j", python}, {"nodejs", "", "", node}, {"nodejs", "", "n", node},
		{"code", "python", "j", python}, {"code", "javascript", "n", node}, {"code", "posix", "", posix},
	} {
		path := "/v1/" + c.path + "/execute"
		body := func(code string) harness.J {
			fields := harness.J{"language": c.language, "code": code, "timeout": 3000}
			if c.session != "" {
				fields["session_id"] = c.session
			}
			return fields
		}
		t.Run(strings.Join([]string{c.path, c.language, c.session}, " "), func(t *testing.T) {
			gate := fmt.Sprint("gate", i)
			events := s.Events(t, path, body(fmt.Sprintf(c.code, gate)))
			untilPrinted(t, events, "é1\n")
			harness.WriteFile(t, filepath.Join(s.Workspace, gate), "")
			untilPrinted(t, events, "2\n")
			_, result := untilResult(t, events)
			result.OK(harness.J{"status": "ok"}).Has("data.outputs.0.text", "é1\n2\n")
			if c.session == "" {
				return
			}
			// A cell whose client has gone runs to its end, and the next one follows it.
			events = s.Events(t, path, body(strings.Replace(fmt.Sprintf(c.code, gate+"b"), "kept = 7", "kept = 8", 1)))
			untilPrinted(t, events, "é1\n")
			events.Close()
			harness.WriteFile(t, filepath.Join(s.Workspace, gate+"b"), "")
			types, result := untilResult(t, s.Events(t, path, body("kept")))
			if result.OK(); fmt.Sprint(types) != "[execute_result]" || !strings.Contains(string(result.Body), `"8"`) {
				t.Errorf("got the outputs %v and %s", types, result.Body)
			}
			types, result = untilResult(t, s.Events(t, path, body("missing")))
			if result.OK(harness.J{"status": "error"}); len(types) == 0 || types[len(types)-1] != "error" {
				t.Errorf("got the outputs %v", types)
			}
		})
	}
	t.Run("a flood arrives whole", func(t *testing.T) {
		events := s.Events(t, "/v1/code/execute", harness.J{"language": "js", "session_id": "n", "timeout": 300, "code": "for (let i = 0; i < 3000; i++) console.log('é'.repeat(500))"})
		untilPrinted(t, events, strings.Repeat(strings.Repeat("é", 500)+"\n", 3000))
		untilResult(t, events)
	})
	t.Run("a timeout ends with a result", func(t *testing.T) {
		_, result := untilResult(t, s.Events(t, "/v1/jupyter/execute", harness.J{"session_id": "j", "timeout": 1, "code": "import time\nwhile True: print(1); time.sleep(0.01)"}))
		result.OK(harness.J{"status": "timeout"})
	})
	t.Run("a refusal has its status", func(t *testing.T) {
		s.Do(t, "POST", "/v1/jupyter/execute", harness.J{"code": "1", "timeout": 3601}, "Accept", "text/event-stream").Fails(422, "plugins.jupyter.config.max_timeout")
		s.Do(t, "POST", "/v1/code/execute", harness.J{"language": "js", "code": "1", "cwd": "absent"}, "Accept", "text/event-stream").Fails(422, "cwd")
	})
	t.Run("a stop is told", func(t *testing.T) {
		events := s.Events(t, "/v1/code/execute", harness.J{"language": "python", "session_id": "j", "timeout": 300, "code": fmt.Sprintf(python, "never")})
		untilPrinted(t, events, "é1\n")
		s.Post(t, "/v1/sandboxes/default/stop", harness.J{}).OK()
		_, result := untilResult(t, events)
		harness.Contains(t, string(result.Body), "stopped")
	})
}
