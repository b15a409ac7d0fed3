package mcp

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandhost/sandhost/test/harness"
)

func rpc(method string, params J) J {
	return J{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
}

func toolCall(name string, arguments J) J {
	return rpc("tools/call", J{"name": name, "arguments": arguments})
}

func initialize() J {
	return rpc("initialize", J{"protocolVersion": "2025-06-18", "capabilities": J{}, "clientInfo": J{"name": "test", "version": "1"}})
}

// sleeper is a command that writes its process id to a file, and does not end.
func sleeper(file string) J {
	return J{"cmd": "sh -c 'echo $$ >" + file + "; exec sleep 600'", "timeout": 0}
}

func TestCurlNeedsNoSession(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Token: token, Config: "[server]\naudit_log = \"audit.log\"\n[limits]\nrequest_body = \"4 KiB\"\n"})
	harness.Contains(t, string(s.Post(t, "/mcp", rpc("tools/list", J{})).Body), `"name":"sandbox_execute_bash"`)
	s.Do(t, "POST", "/mcp", toolCall("sandbox_execute_bash", J{"cmd": "echo $((6*7))"}), "Host", "sandbox.example.com").
		Has("result.structuredContent.output", "42")
	audit, _ := os.ReadFile(filepath.Join(s.Dir, "audit.log"))
	harness.Contains(t, string(audit), `"cmd":"echo $((6*7))"`, `"subject":"token"`)

	s.Do(t, "POST", "/mcp", initialize(), "Authorization", "").Fails(401)
	s.Do(t, "POST", "/mcp", rpc("ping", J{}), "Mcp-Session-Id", "made-up").Fails(404, "made-up")
	if r := s.Post(t, "/mcp", "\ufeff"+`{"jsonrpc": "2.0", "id": 1, "method": "ping"}`); r.At("result") == nil {
		t.Errorf("a body with a byte-order mark got %d %s", r.Status, r.Body)
	}
	s.Post(t, "/mcp", strings.Repeat(" ", 5000)).Fails(413, "limits.request_body")
	for _, body := range []string{"", "{", "[]", "null", `{"jsonrpc":"2.0","id":1,"method":"tools/call"}`} {
		if r := s.Post(t, "/mcp", body); r.Status != http.StatusBadRequest {
			t.Errorf("%q gives %d %s", body, r.Status, r.Body)
		}
	}
}

func TestACallEndsWithItsConnectionOrSession(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{})
	begin := func(ctx context.Context, file string, headers ...string) int {
		request := s.Request(t, "POST", "/mcp", toolCall("sandbox_execute_bash", sleeper(file)), headers...).WithContext(ctx)
		go func() {
			if response, err := http.DefaultClient.Do(request); err == nil {
				_, _ = io.Copy(io.Discard, response.Body)
				response.Body.Close()
			}
		}()
		return s.AwaitPIDs(t, filepath.Join(s.Workspace, file), 1)[0]
	}
	ctx, hangUp := context.WithCancel(t.Context())
	pid := begin(ctx, "first")
	hangUp()
	harness.AwaitEnd(t, pid)

	id := s.Post(t, "/mcp", initialize()).Header.Get("Mcp-Session-Id")
	pid = begin(t.Context(), "second", "Mcp-Session-Id", id)
	s.Do(t, "DELETE", "/mcp", nil, "Mcp-Session-Id", id)
	harness.AwaitEnd(t, pid)
	s.Do(t, "POST", "/mcp", rpc("ping", J{}), "Mcp-Session-Id", id).Fails(404)
}

func TestShutdownEndsAnOpenStream(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{})
	id := s.Post(t, "/mcp", initialize()).Header.Get("Mcp-Session-Id")
	stream, err := http.DefaultClient.Do(s.Request(t, "GET", "/mcp", nil, "Mcp-Session-Id", id, "Accept", "text/event-stream"))
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Body.Close()
	s.Stop(t)
	// A stream that the shutdown had to cut off would lack its last chunk.
	if _, err := io.ReadAll(stream.Body); err != nil || stream.StatusCode != http.StatusOK {
		t.Errorf("the stream, with status %d, ended with %v", stream.StatusCode, err)
	}
}

func TestAPlotIsAnImage(t *testing.T) {
	t.Parallel()
	harness.NeedPython(t, "")
	s := harness.Start(t, harness.Options{})
	r := s.Post(t, "/v1/mcp/sandbox/tools/sandbox_execute_code", J{"code": "import matplotlib.pyplot as p; p.plot([1, 2]); p.show()", "timeout": 300})
	r.OK(J{"isError": false, "content.1.type": "image", "content.1.mimeType": "image/png"}).Has("data.content.0.text", "[image 1]")
	if n := strings.Count(string(r.Body), "iVBORw0KGgo"); n != 1 {
		t.Errorf("the reply has the PNG %d times", n)
	}
}

func TestAToolClaimedTwiceFailsTheReload(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{})
	for tool, owner := range map[string]string{"sandbox_execute_bash": `plugin "shell"`, "sandbox_get_context": "the server itself"} {
		s.Configure(t, fmt.Sprintf("[plugins.extra]\npath = %q\n", extraPlugin(t, tool)))
		report, err := s.CLI(t, "reload")
		if harness.Contains(t, report, tool, owner, `plugin "extra"`); err == nil {
			t.Errorf("the reload with %s succeeded", tool)
		}
	}
}

// The TypeScript client does not speak the versions of MCP that have no sessions.
func TestTheSessionlessProtocol(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{})
	var changed atomic.Bool
	client := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, &sdk.ClientOptions{
		ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { changed.Store(true) },
	})
	session, err := client.Connect(t.Context(), &sdk.StreamableClientTransport{Endpoint: s.URL + "/mcp"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	if version := session.InitializeResult().ProtocolVersion; version < "2026-07-28" {
		t.Errorf("the client fell back to %s", version)
	}
	s.Reload(t, mock(t, "mock"))
	harness.Eventually(t, "the client hears of the new tools", changed.Load)
	result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "mock__mirror", Arguments: J{"n": 1}})
	if err != nil || result.Content[0].(*sdk.TextContent).Text != `{"n":1}` {
		t.Errorf("the call gave %+v, %v", result, err)
	}
}
