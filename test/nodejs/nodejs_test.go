// Package nodejs_test tests /v1/nodejs end to end, on the Node.js on PATH.
package nodejs_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

const (
	executePath  = "/v1/nodejs/execute"
	sessionsPath = "/v1/nodejs/sessions"
)

type server struct{ *harness.Server }

func start(t *testing.T, opts harness.Options) server {
	t.Helper()
	harness.Need(t, "node")
	return server{harness.Start(t, opts)}
}

// TestNodejs runs the tests that can share a server.
func TestNodejs(t *testing.T) {
	t.Parallel()
	prefix := t.TempDir()
	writePackage(t, filepath.Join(prefix, "lib"), "global-package", "global")
	s := start(t, harness.Options{Config: "[plugins.nodejs.config]\nmax_sessions = 0", Env: []string{"npm_config_prefix=" + prefix}})
	if s.Isolation != harness.None { // where "npm install -g" puts it there
		writePackage(t, filepath.Join(s.Workspace, "global"), "global-package", "global")
		s.run(t, `require("fs").cpSync("global", process.env.NPM_CONFIG_PREFIX + "/lib", {recursive: true})`, J{"cwd": s.Workspace}).OK(J{"status": "ok"})
	}
	writePackage(t, s.Workspace, "local-package", "local")
	for _, group := range []map[string]func(*testing.T, server){scriptTests, syntaxTests, sessionTests, hazardTests, routeTests} {
		for name, test := range group {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, s)
			})
		}
	}
}

// run executes code, with the fields of more.
func (s server) run(t *testing.T, code string, more ...J) harness.Reply {
	t.Helper()
	body := J{"code": code}
	for _, fields := range more {
		for name, value := range fields {
			body[name] = value
		}
	}
	return s.Post(t, executePath, body)
}

// timesOut runs code until its timeout, which comes after the statement BEGUN.
func (s server) timesOut(t *testing.T, code string, more ...J) harness.Reply {
	t.Helper()
	return s.TimeOut(t, func(begun string, seconds int) harness.Reply {
		return s.run(t, strings.Replace(code, "BEGUN", touch(begun), 1), append(more, J{"timeout": seconds})...)
	}).OK(J{"status": "timeout", "exit_code": 124})
}

func touch(path string) string { return "require('fs').writeFileSync(" + strconv.Quote(path) + ", '')" }

// folder makes an empty directory in the workspace.
func (s server) folder(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp(s.Workspace, "test")
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// session is a session in a directory of its own.
type session struct {
	server
	id, dir string
}

func (s server) session(t *testing.T) session {
	t.Helper()
	dir := s.folder(t)
	id := s.Post(t, sessionsPath, J{"cwd": dir}).OK().Text("data.session_id")
	return session{s, id, dir}
}

func (s session) run(t *testing.T, code string, more ...J) harness.Reply {
	t.Helper()
	return s.server.run(t, code, append(more, J{"session_id": s.id})...)
}

func (s session) timesOut(t *testing.T, code string) harness.Reply {
	t.Helper()
	return s.server.timesOut(t, code, J{"session_id": s.id})
}

// gives asserts that code succeeds with that value.
func (s session) gives(t *testing.T, code, want string) harness.Reply {
	t.Helper()
	r := s.run(t, code).OK(J{"status": "ok", "exit_code": 0})
	return r.OK(J{last(r) + ".output_type": "execute_result", last(r) + ".data.text/plain": want})
}

// last is the path of a reply's last output, below "data".
func last(r harness.Reply) string { return "outputs." + strconv.Itoa(max(0, r.Len("data.outputs")-1)) }

// throws asserts that the code ended with an exception, whose stack has none of the driver's frames.
func throws(t *testing.T, r harness.Reply, name string, texts ...string) {
	t.Helper()
	r.OK(J{"status": "error", "exit_code": 1, last(r) + ".output_type": "error", last(r) + ".ename": name}).Has("data.stderr", texts...)
	var lines []string
	for i := range r.Len("data." + last(r) + ".traceback") {
		lines = append(lines, r.Text("data."+last(r)+".traceback."+strconv.Itoa(i)))
	}
	traceback := strings.Join(lines, "\n")
	if !strings.HasSuffix(r.Text("data.stderr"), traceback+"\n") || strings.Contains(traceback, ".cjs") || strings.Contains(traceback, "node:in") {
		t.Errorf("the traceback differs from stderr, or has frames that are not the user's:\n%s", traceback)
	}
}

// writePackage installs a package whose entry point only its package.json names.
func writePackage(t *testing.T, dir, name, value string) {
	t.Helper()
	root := filepath.Join(dir, "node_modules", name)
	harness.WriteFile(t, filepath.Join(root, "package.json"), `{"version": "1.2.3", "main": "lib/entry.js"}`)
	harness.WriteFile(t, filepath.Join(root, "lib", "entry.js"), "exports.value = "+strconv.Quote(value))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// awaitGo is JavaScript that creates the file "waiting", then waits for the file "go".
const awaitGo = `require('fs').writeFileSync('waiting', ''); while (!require('fs').existsSync('go')) await new Promise(r => setTimeout(r, 5));`
