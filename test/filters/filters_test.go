// Package filters_test tests filters, the bundled policy, masks and what templates choose, on the built binary.
package filters_test

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

const token = "the-operators-token"

// probe returns a [plugins.NAME] table for the test's own plugin, under one of its manifests.
func probe(t *testing.T, name, manifest string) string {
	t.Helper()
	dir := t.TempDir()
	harness.WriteFile(t, filepath.Join(dir, "plugin.wasm"), string(harness.BuildModule(t, "./test/filters/probe")))
	harness.CopyFile(t, filepath.Join("probe", manifest+".toml"), filepath.Join(dir, "plugin.toml"))
	return fmt.Sprintf("[plugins.%s]\npath = %q\n", name, dir)
}

// echoServer returns an [mcp.NAME] table for a server whose tool answers with its arguments.
func echoServer(t *testing.T) string {
	t.Helper()
	return fmt.Sprintf("[mcp.echo]\ncommand = [\"bash\", \"-c\", %q]\n", harness.ReadFile(t, "echo_server.sh"))
}

func exec(t *testing.T, s *harness.Server, command string) harness.Reply {
	t.Helper()
	return s.Post(t, "/v1/bash/exec", J{"command": command})
}

func tool(t *testing.T, s *harness.Server, name string, arguments J, headers ...string) harness.Reply {
	t.Helper()
	return s.Do(t, "POST", "/mcp", J{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": J{"name": name, "arguments": arguments}}, headers...)
}

func bearer(credential string) []string { return []string{"Authorization", "Bearer " + credential} }

// newSandbox returns the id and the token of a new sandbox.
func newSandbox(t *testing.T, s *harness.Server, request J) (id, token string) {
	t.Helper()
	made := s.Post(t, "/v1/sandboxes", request).OK()
	return made.Text("data.id"), made.Text("data.token")
}

// vercelSession returns the path of a new sandbox's session in Vercel's API, and that sandbox's id.
func vercelSession(t *testing.T, s *harness.Server, request J) (path, id string) {
	t.Helper()
	session := s.Post(t, "/v3/sandboxes", request).Text("session.id")
	if session == "" {
		t.Fatal("Vercel's API made no sandbox")
	}
	id, _, _ = strings.Cut(session, ".")
	return "/v2/sandboxes/sessions/" + session, id
}

// e2bSandbox returns a function that gives the headers for a port of a new sandbox in E2B's API.
func e2bSandbox(t *testing.T, s *harness.Server) func(port string) []string {
	t.Helper()
	id := s.Post(t, "/e2b/sandboxes", J{"templateID": "base", "timeout": 600}).Text("sandboxID")
	if id == "" {
		t.Fatal("E2B's API made no sandbox")
	}
	return func(port string) []string { return []string{"E2b-Sandbox-Id", id, "E2b-Sandbox-Port", port} }
}

// framed returns messages as the body of a Connect stream.
func framed(messages ...any) string {
	var body []byte
	for _, message := range messages {
		data, _ := json.Marshal(message)
		body = append(binary.BigEndian.AppendUint32(append(body, 0), uint32(len(data))), data...)
	}
	return string(body)
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func dial(t *testing.T, s *harness.Server, path string) *websocket.Conn {
	t.Helper()
	conn, response, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(s.URL, "http")+path, http.Header{"Authorization": {"Bearer " + token}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = response.Body.Close(), conn.Close() })
	return conn
}

func send(t *testing.T, conn *websocket.Conn, message J) {
	t.Helper()
	if err := conn.WriteJSON(message); err != nil {
		t.Fatal(err)
	}
}

// readUntil returns all that a socket says, up to the message that has text.
func readUntil(t *testing.T, conn *websocket.Conn, text string) (said string) {
	t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	for !strings.Contains(said, text) {
		_, message, err := conn.ReadMessage()
		if err != nil {
			t.Fatalf("want %q from the socket, got %q and then %v", text, said, err)
		}
		said += string(message)
	}
	return said
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("want no %q in:\n%.4000s", part, text)
		}
	}
}

// notRun asserts that no command has made a file of that name.
func notRun(t *testing.T, s *harness.Server, file string) {
	t.Helper()
	s.Post(t, "/v1/file/find", J{"path": ".", "glob": file}).OK(J{"files": []string{}})
}
