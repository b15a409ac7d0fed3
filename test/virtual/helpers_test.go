// Package virtual_test tests isolation "virtual" and "sandhost sh" from the outside.
package virtual_test

import (
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

func start(t *testing.T, config string, args ...string) *harness.Server {
	t.Helper()
	return harness.Start(t, harness.Options{Config: config, Args: append([]string{"--isolation", "virtual"}, args...)})
}

// box is a sandbox of a server, as one test uses it.
type box struct {
	*harness.Server
	t  *testing.T
	id string
}

func boxOf(t *testing.T, s *harness.Server, r harness.Reply) box {
	t.Helper()
	if r.OK(); t.Failed() {
		t.FailNow()
	}
	return box{s, t, r.Text("data.id")}
}

func create(t *testing.T, s *harness.Server, body J) box {
	t.Helper()
	return boxOf(t, s, s.Post(t, "/v1/sandboxes", body))
}

// manage posts to the sandbox's record, and call to its own API.
func (b box) manage(action string) harness.Reply {
	b.t.Helper()
	return b.Post(b.t, "/v1/sandboxes/"+b.id+action, J{})
}

func (b box) call(route string, body J) harness.Reply {
	b.t.Helper()
	return b.Post(b.t, "/sandboxes/"+b.id+"/v1/"+route, body)
}

func (b box) exec(command string) harness.Reply {
	b.t.Helper()
	return b.call("bash/exec", J{"command": command})
}

// prints asserts a command's output, without the space around it.
func (b box) prints(command, want string) {
	b.t.Helper()
	if r := b.exec(command).OK(); strings.TrimSpace(r.Text("data.stdout")) != want {
		b.t.Errorf("%s\nprinted %q, and on stderr %q\n   want %q", command, r.Text("data.stdout"), r.Text("data.stderr"), want)
	}
}

// types runs a command in the sandbox's terminal.
func (b box) types(command, output string, code int) {
	b.t.Helper()
	if output != "" {
		output += "\n"
	}
	b.call("shell/sessions/create", J{"id": "main"}).OK()
	b.call("shell/exec", J{"id": "main", "command": command}).OK(J{"status": "completed", "output": output, "exit_code": code})
}
