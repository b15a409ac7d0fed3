// Package browser_test checks the browser plugin: CDP, MCP, crashes and levels. test/sdk has its routes.
package browser_test

import (
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

const token = "a-token-for-the-browser"

// patient keeps a slow machine from failing an action.
const patient = "plugins.browser.config.timeout = '90s'\n"

// box is a sandbox, by the prefix of its routes.
type box struct {
	*harness.Server
	prefix string
}

func create(t *testing.T, s *harness.Server, body J) box {
	t.Helper()
	id := s.Post(t, "/v1/sandboxes", body).OK().Text("data.id")
	return box{s, "/sandboxes/" + id}
}

func (b box) do(t *testing.T, route string, body J) harness.Reply {
	t.Helper()
	return b.Post(t, b.prefix+"/v1/browser/"+route, body)
}

func (b box) info(t *testing.T, headers ...string) harness.Reply {
	t.Helper()
	return b.Do(t, "GET", b.prefix+"/v1/browser/info", nil, headers...)
}

func (b box) sh(t *testing.T, command string) string {
	t.Helper()
	return strings.TrimSpace(b.Post(t, b.prefix+"/v1/bash/exec", J{"command": command, "timeout": 180}).OK(J{"exit_code": 0}).Text("data.stdout"))
}

func (b box) evaluate(t *testing.T, expression string) any {
	t.Helper()
	return b.do(t, "page/evaluate", J{"expression": expression}).OK().At("data")
}

// serveSite starts testdata/site.cjs in the sandbox, and returns its address there.
func (b box) serveSite(t *testing.T) string {
	t.Helper()
	b.Post(t, b.prefix+"/v1/file/write", J{"file": "site.cjs", "content": harness.ReadFile(t, "testdata", "site.cjs")}).OK()
	b.Post(t, b.prefix+"/v1/bash/exec", J{"command": "exec node site.cjs site.ports", "async_mode": true}).OK()
	return "http://127.0.0.1:" + b.sh(t, "until [ -f site.ports ]; do sleep 0.1; done; cut -d' ' -f1 site.ports")
}

// checkPlaywright has Playwright drive the browser over a CDP URL, and finds its download in the workspace.
func (b box) checkPlaywright(t *testing.T, cdpURL, site string) {
	t.Helper()
	harness.Browse(t, "cdp.js", "CDP_URL="+cdpURL, "SITE="+site)
	if got := b.sh(t, "until [ -f Downloads/report.csv ]; do sleep 0.1; done; cat Downloads/report.csv; rm Downloads/report.csv"); got != "a,b\n1,2" {
		t.Errorf("the download has %q", got)
	}
}

func dial(t *testing.T, address string) *websocket.Conn {
	t.Helper()
	conn, reply, err := websocket.DefaultDialer.DialContext(t.Context(), address, nil)
	if err != nil {
		t.Fatalf("%s: %v", address, err)
	}
	t.Cleanup(func() { _, _ = conn.Close(), reply.Body.Close() })
	return conn
}

// converse sends a message, and returns the next one that comes.
func converse(t *testing.T, conn *websocket.Conn, message string) string {
	t.Helper()
	if err := conn.WriteMessage(websocket.TextMessage, []byte(message)); err != nil {
		t.Fatal(err)
	}
	_, got, err := conn.ReadMessage()
	if err != nil {
		t.Fatal(err)
	}
	return string(got)
}
