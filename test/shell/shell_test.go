// Package shell tests /v1/shell against the built server.
package shell

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

const token = "the-servers-secret-token"

// TestShell runs its cases side by side on one server, each in a session of its own.
func TestShell(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.Options{Token: token, Config: "[limits]\nkill_grace = \"300ms\"\n"})
	for _, group := range []map[string]func(*testing.T, terminal){execCases, hazardCases, stopCases, inputCases, eventCases, socketCases, viewerCases} {
		for name, run := range group {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				run(t, open(t, server, name))
			})
		}
	}
}

// terminal is a session that starts in a folder of its own.
type terminal struct {
	*harness.Server
	t       *testing.T
	id, dir string
}

func open(t *testing.T, server *harness.Server, id string) terminal {
	t.Helper()
	s := terminal{Server: server, t: t, id: id, dir: filepath.Join(server.Workspace, id)}
	if err := os.MkdirAll(s.dir, 0o755); err != nil {
		t.Fatal(err)
	}
	s.post("sessions/create", J{"exec_dir": s.dir}).OK(J{"session_id": id, "working_dir": s.dir})
	return s
}

func (s terminal) body(fields ...J) J {
	body := J{"id": s.id}
	for _, more := range fields {
		for name, value := range more {
			body[name] = value
		}
	}
	return body
}

func (s terminal) post(route string, fields ...J) harness.Reply {
	s.t.Helper()
	return s.Post(s.t, "/v1/shell/"+route, s.body(fields...))
}

func (s terminal) exec(command string, fields ...J) harness.Reply {
	s.t.Helper()
	return s.post("exec", append(fields, J{"command": command})...)
}

// prints asserts that a command succeeds with exactly that output.
func (s terminal) prints(command, output string) harness.Reply {
	s.t.Helper()
	return s.exec(command).OK(done(output, 0))
}

func done(output string, code int) J {
	return J{"status": "completed", "output": output, "exit_code": code}
}

func (s terminal) start(command string) {
	s.t.Helper()
	s.exec(command, J{"async_mode": true}).OK(J{"status": "running", "exit_code": nil})
}

func (s terminal) keys(input string) {
	s.t.Helper()
	s.post("write", J{"input": input, "press_enter": false}).OK()
}

func (s terminal) enter(line string) harness.Reply {
	s.t.Helper()
	return s.post("write", J{"input": line, "press_enter": true}).OK()
}

// sees waits until the view has a text, and returns that view.
func (s terminal) sees(text string) (view harness.Reply) {
	s.t.Helper()
	defer func() {
		if !strings.Contains(view.Text("data.output"), text) {
			s.t.Logf("the last view: %s", view.Body)
		}
	}()
	harness.Eventually(s.t, "the view has "+text, func() bool {
		view = s.post("view").OK()
		return strings.Contains(view.Text("data.output"), text)
	})
	return view
}

func (s terminal) ends() {
	s.t.Helper()
	s.post("wait", J{"seconds": 120}).OK(J{"status": "completed"})
}

func (s terminal) path(name string) string { return filepath.Join(s.dir, name) }

func (s terminal) file(name string) string {
	data, _ := os.ReadFile(s.path(name))
	return string(data)
}

// gate is a command that runs until openGate is called.
const gate = "until [ -e gate ]; do sleep 0.05; done"

func (s terminal) openGate() { harness.WriteFile(s.t, s.path("gate"), "") }

func lacks(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, part := range unwanted {
		if strings.Contains(text, part) {
			t.Errorf("found %q in %.2000q", part, text)
		}
	}
}
