package mcp

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// exactServer has one tool, which answers with its arguments. Python keeps integers of any size.
const exactServer = `
import json, sys
BIG = 9007199254740993
for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params") or {}
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "exact", "version": "1"}},
        "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object", "properties": {"n": {"maximum": BIG}}}}]},
        "tools/call": {"content": [{"type": "text", "text": "", "_meta": {"item": BIG}}], "structuredContent": params.get("arguments"), "_meta": {"whole": BIG}},
    }.get(request["method"], {})
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
`

func TestLargeIntegersPassThroughExactly(t *testing.T) {
	t.Parallel()
	harness.Need(t, "python3")
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf("mcp.exact.command = ['python3', '-c', %q]", exactServer)})
	relay := startStdio(t, harness.Command(t, s.Dir, "mcp", "--url", s.URL))
	const numbers = `[9007199254740993,-123456789012345678901234567890,0.1]`
	arguments := J{"n": json.RawMessage(numbers)}
	for _, answer := range []string{
		string(s.Post(t, "/v1/mcp/exact/tools/echo", arguments).Body), string(s.Post(t, "/mcp", toolCall("exact__echo", arguments)).Body),
		relay.ask(t, toolCall("exact__echo", arguments)),
	} {
		harness.Contains(t, answer, numbers, `"item":9007199254740993`, `"whole":9007199254740993`)
	}
	for _, list := range []string{string(s.Get(t, "/v1/mcp/exact/tools").Body), listed(t, s), relay.ask(t, rpc("tools/list", J{}))} {
		harness.Contains(t, list, `"maximum":9007199254740993`)
	}
}

func TestBadMessagesGetJSONRPCErrors(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{})
	session := s.Post(t, "/mcp", initialize()).Header.Get("Mcp-Session-Id")
	for _, id := range []string{"", session} {
		for message, want := range map[string]struct{ status, code int }{
			`{"jsonrpc":"2.0","id":"a","method":"no/such"}`:    {200, -32601},
			`{"jsonrpc":"2.0","method":"notifications/later"}`: {202, 0},
			`{"jsonrpc":"2.0","id":"a","method":"tools/call"}`: {400, -32600},
			`{"jsonrpc":`: {400, -32700},
		} {
			r := s.Do(t, "POST", "/mcp", message, "Mcp-Session-Id", id)
			if r.Status != want.status || r.Int("error.code") != want.code || strings.Contains(message, `"id"`) && r.Text("id") != "a" {
				t.Errorf("%s gave %d %s", message, r.Status, r.Body)
			}
		}
	}
	harness.Contains(t, startStdio(t, harness.Command(t, s.Dir, "mcp", "--url", s.URL)).ask(t, rpc("no/such", J{})), "-32601")
}

func TestTruncateFalseGivesTheWholeOutput(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{})
	var want strings.Builder
	for n := range 100_000 {
		fmt.Fprintln(&want, n+1)
	}
	whole := s.Post(t, "/mcp", toolCall("sandbox_execute_bash", J{"cmd": "seq 100000", "truncate": false, "timeout": 0}))
	if got := whole.Text("result.structuredContent.output"); strings.TrimSpace(got) != strings.TrimSpace(want.String()) || !json.Valid([]byte(whole.Text("result.content.0.text"))) {
		t.Errorf("got %d bytes of %d", len(got), want.Len())
	}
	s.Post(t, "/mcp", toolCall("sandbox_execute_bash", J{"cmd": "seq 100000", "timeout": 0})).Has("result.structuredContent.output", "truncated")
}
