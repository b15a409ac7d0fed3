package client

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

const modelKey = "key-of-the-scripted-model"

// toolCall is what the scripted model asks for, and a part of the result that it must get.
type toolCall struct{ name, arguments, want string }

type chatRequest struct {
	Model    string
	Messages []struct {
		Role, Content string
		ToolCallID    string                `json:"tool_call_id"`
		ToolCalls     []struct{ ID string } `json:"tool_calls"`
		Signature     string
	}
	Tools []struct {
		Function struct {
			Name, Description string
			Parameters        struct{ Required []string }
		}
	}
}

// scriptedModel makes the calls of each turn, checks their results, and then answers.
type scriptedModel struct {
	t        *testing.T
	turns    [][]toolCall
	requests atomic.Int32
}

func (m *scriptedModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	turn := int(m.requests.Add(1)) - 1
	var request chatRequest
	err := json.NewDecoder(r.Body).Decode(&request)
	if err != nil || r.URL.Path != "/v1/chat/completions" || r.Header.Get("Authorization") != "Bearer "+modelKey || !m.wellFormed(request, turn) {
		m.t.Errorf("request %d to %s is wrong (%v): %+v", turn, r.URL, err, request)
		http.Error(w, "unexpected request", http.StatusBadRequest)
		return
	}
	message := harness.J{"role": "assistant", "content": "all done"}
	if turn < len(m.turns) {
		var calls []harness.J
		for i, call := range m.turns[turn] {
			calls = append(calls, harness.J{"id": fmt.Sprint(turn, "-", i), "type": "function", "function": harness.J{"name": call.name, "arguments": call.arguments}})
		}
		message = harness.J{"role": "assistant", "content": nil, "tool_calls": calls, "signature": "the endpoint's own"}
	}
	_ = json.NewEncoder(w).Encode(harness.J{"choices": []harness.J{{"message": message}}})
}

// wellFormed reports whether a request has the tools, the task and every earlier turn.
func (m *scriptedModel) wellFormed(request chatRequest, turn int) bool {
	if request.Model != "scripted" || len(request.Tools) != 4 || len(request.Messages) < 2 || request.Messages[1].Content != "the task" || turn > len(m.turns) {
		return false
	}
	for _, tool := range request.Tools {
		if tool.Function.Description == "" || len(tool.Function.Parameters.Required) == 0 {
			return false
		}
	}
	rest := request.Messages[2:]
	for n, calls := range m.turns[:turn] {
		if len(rest) <= len(calls) || len(rest[0].ToolCalls) != len(calls) || rest[0].Signature == "" {
			return false
		}
		for i, call := range calls {
			if got := rest[1+i]; got.Role != "tool" || got.ToolCallID != fmt.Sprint(n, "-", i) || !strings.Contains(got.Content, call.want) {
				m.t.Errorf("%s %s gave %+.500v, want %q", call.name, call.arguments, got, call.want)
			}
		}
		rest = rest[1+len(calls):]
	}
	return len(rest) == 0
}

func (u *user) agent(model *scriptedModel, flags ...string) *process {
	endpoint := httptest.NewServer(model)
	u.t.Cleanup(endpoint.Close)
	args := append([]string{filepath.Join(harness.Root(), "examples", "agent-loop", "main.py"), "the task"}, flags...)
	p := &process{Cmd: exec.Command(harness.Tools("venv", "bin", "python"), args...), t: u.t}
	p.Env = append(os.Environ(), "PYTHONPATH=", "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1", "SANDBOX_BASE_URL="+u.url, "AUTH_TOKEN="+token,
		"OPENAI_BASE_URL="+endpoint.URL+"/v1", "OPENAI_API_KEY="+modelKey, "OPENAI_MODEL=scripted",
		"PYTHONDONTWRITEBYTECODE=", "PYTHONPYCACHEPREFIX="+harness.Tools("cache", "pycache"))
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	return p
}

func TestAgentLoopExample(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat(harness.Tools("venv", "installed")); err != nil {
		harness.Missing(t, `.tools/venv, which "make test" sets up where Python 3.10 or later is installed`)
	}
	harness.Need(t, "node")
	server := startServer(t, "")

	scenario(t, server, "tools and mistakes", func(t *testing.T, u *user) {
		model := &scriptedModel{t: t, turns: [][]toolCall{
			{{"write_file", `{"path": "n.txt", "content": "6"}`, "wrote n.txt"}},
			{
				{"bash", `{"command": "echo $(($(cat n.txt) * 7)) | tee m.txt; exit 3"}`, "exit code: 3\nstdout:\n42\n"},
				{"run_code", `{"language": "js", "code": "console.log(+require('fs').readFileSync('m.txt') + 1)"}`, "43"},
				{"read_file", `{"path": "m.txt"}`, "42\n"},
				{"bash", `{"command": "seq 9000"}`, "characters cut]"},
			},
			{
				{"bash", `{"command": `, "error: bad arguments: Invalid JSON"},
				{"bash", `{"cmd": "ls"}`, "command: Field required"},
				{"browse", `{}`, "there is no tool 'browse'"},
				{"run_code", `{"language": "cobol", "code": ""}`, "answered 422"},
				{"read_file", `{"path": "absent.txt"}`, "not_found"},
			},
		}}
		if answer := u.agent(model).exits(0).stdout.String(); answer != "all done\n" || model.requests.Load() != 4 {
			t.Errorf("the answer is %q after %d requests", answer, model.requests.Load())
		}
		wantFile(t, u.remote("m.txt"), "42\n")
	})

	scenario(t, server, "the step limit", func(t *testing.T, u *user) {
		turn := []toolCall{{"bash", `{"command": "true"}`, "exit code: 0"}}
		model := &scriptedModel{t: t, turns: [][]toolCall{turn, turn, turn}}
		if said := u.agent(model, "--max-steps", "2").exits(1).stderr.String(); !strings.Contains(said, "no answer after 2 steps") || model.requests.Load() != 2 {
			t.Errorf("it said %q after %d requests", said, model.requests.Load())
		}
	})

	scenario(t, server, "no default endpoint", func(_ *testing.T, u *user) {
		p := u.agent(&scriptedModel{t: u.t})
		p.Env = append(p.Env, "OPENAI_BASE_URL=")
		p.exits(1).prints("", "set OPENAI_BASE_URL; see README.md\n")
	})
}
