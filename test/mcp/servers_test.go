package mcp

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// mock returns an entry that runs mock.mjs.
func mock(t *testing.T, name string, keys ...string) string {
	t.Helper()
	harness.Need(t, "node")
	return fmt.Sprintf("[mcp.%s]\ncommand = [\"node\", %q]\n%s\n", name, here("mock.mjs"), strings.Join(keys, "\n"))
}

func listed(t *testing.T, s *harness.Server) string {
	t.Helper()
	return string(s.Post(t, "/mcp", rpc("tools/list", J{})).Body)
}

func TestAConfiguredServersTools(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Token: token, Config: mock(t, "mock", `env.FLAVOUR = "mint"`) + mock(t, "shy", "hidden = true", `cwd = "~"`)})
	s.Post(t, "/v1/mcp/mock/tools/where", nil).OK(J{"content.0.text": fmt.Sprintf(`[%q,"mint",null]`, s.Workspace)})
	s.Post(t, "/v1/mcp/shy/tools/where", "null").OK().Has("data.content.0.text", s.Home)
	const arguments = `{"tool_name":"mine","none":null,"n":"1"}`
	s.Post(t, "/v1/mcp/mock/tools/mirror", arguments).OK(J{"content.0.text": arguments})

	s.Get(t, "/v1/mcp/servers").OK(J{"0": "sandbox", "1": "mock", "2": nil})
	s.Get(t, "/v1/mcp/servers?include_hidden=true").OK(J{"2": "shy"})
	list := listed(t, s)
	if strings.Contains(list, "shy__") || strings.Contains(list, "unfit") {
		t.Errorf("a hidden or unfit tool is listed: %s", list)
	}
	s.Post(t, "/mcp", toolCall(regexp.MustCompile(`mock__odd_name-\w+`).FindString(list), nil)).Has("result.content.0.text", "odd")

	s.Post(t, "/v1/mcp/mock/tools/grow", nil).OK()
	harness.Eventually(t, "the new tool is listed", func() bool { return strings.Contains(listed(t, s), "mock__grown") })

	s.Get(t, "/v1/mcp/nope/tools").Fails(404, "nope", "sandbox, mock")
	s.Post(t, "/v1/mcp/mock/tools/nope", nil).Fails(404, "nope")
	s.Post(t, "/v1/mcp/mock/tools/mirror", "[1]").Fails(422, "JSON object")
	s.Get(t, "/v1/mcp/servers?include_hidden=perhaps").Fails(422, "include_hidden")
}

func TestAServerThatMisbehaves(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: mock(t, "mock") + mock(t, "hasty", `call_time = "50ms"`)})
	// A call whose time is up before it is sent has nothing to cancel.
	harness.Eventually(t, "a call is cancelled", func() bool {
		s.Post(t, "/v1/mcp/hasty/tools/hang", nil).OK(J{"isError": true}).Has("data.content.0.text", "call_time")
		return strings.Contains(s.Log(), "a call was cancelled") || t.Failed()
	})
	for tool, complaint := range map[string][]string{"crash": {"code 7", "out of cheese"}, "flood": {"more than 32 MiB"}} {
		s.Post(t, "/v1/mcp/mock/tools/"+tool, nil).OK(J{"isError": true}).Has("data.content.0.text", complaint...)
		harness.Eventually(t, "it is back after "+tool, func() bool {
			return s.Post(t, "/v1/mcp/mock/tools/mirror", nil).At("data.isError") == false
		})
	}
	s.AwaitLog(t, `stderr="out of cheese"`)
	s.AwaitLog(t, "Mock server ready!")
}

func TestAServerThatCannotStartBreaksNothingElse(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: `
[mcp.absent]
command = ["no-such-program"]
[mcp.failing]
command = ["sh", "-c", "echo set API_KEY first >&2; exit 3"]
[mcp.mute]
command = ["sleep", "600"]
start_time = "50ms"
`})
	s.Get(t, "/v1/mcp/absent/tools").Fails(503, "absent", "no-such-program")
	s.Post(t, "/v1/mcp/failing/tools/any", nil).Fails(503, "code 3", "set API_KEY first")
	s.Get(t, "/v1/mcp/mute/tools").Fails(503, "did not answer within 50ms")
	harness.Contains(t, listed(t, s), "sandbox_get_context")
	s.AwaitLog(t, "retry_in=500ms")
}

func TestServersFollowReloads(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{})
	pids := filepath.Join(s.Workspace, "mock.pids")
	harness.Contains(t, s.Reload(t, mock(t, "mock")), `added MCP server "mock"`)
	first := s.AwaitPIDs(t, pids, 1)[0]
	harness.Contains(t, s.Reload(t, mock(t, "mock")), "nothing changed")
	if !harness.Alive(first) {
		t.Error("an unchanged server was stopped")
	}

	harness.Contains(t, s.Reload(t, mock(t, "mock", `env.FLAVOUR = "lime"`)), `replaced MCP server "mock"`)
	s.Post(t, "/v1/mcp/mock/tools/where", nil).OK().Has("data.content.0.text", "lime")
	if harness.Alive(first) {
		t.Error("the replaced server runs beside its successor")
	}

	second := s.AwaitPIDs(t, pids, 2)[1]
	harness.Contains(t, s.Reload(t, ""), `removed MCP server "mock"`)
	harness.AwaitEnd(t, second)
	if list := listed(t, s); strings.Contains(list, "mock__") {
		t.Errorf("its tools are still listed: %s", list)
	}

	for config, complaint := range map[string]string{
		"[mcp.sandbox]\ncommand = [\"x\"]": "the server's own tools", "[mcp.a__b]\ncommand = [\"x\"]": "is not a name", "[mcp.a]": "mcp.a.command: is required",
	} {
		s.Configure(t, config)
		report, _ := s.CLI(t, "reload")
		harness.Contains(t, report, "sandbox.toml:1", complaint)
	}
}
