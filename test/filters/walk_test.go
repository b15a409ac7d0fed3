package filters_test

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/base64"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// reviewed lists the routes and tools that take no text to be run.
const reviewed = "testdata/runs_nothing.txt"

var update = flag.Bool("update", false, "rewrite "+reviewed)

const forbidden = "touch forbidden"

// runners has, for each route and tool that takes text to be run, an input for each place where that can be.
// It is written from what the handlers do, and so checks what their manifests say.
func runners() map[string][]J {
	return map[string][]J{
		"POST /v1/bash/exec":       {{"command": forbidden}, {"command": "sh", "stdin": forbidden}},
		"POST /v1/shell/exec":      {{"command": forbidden}},
		"POST /v1/code/execute":    {{"code": forbidden}},
		"POST /v1/jupyter/execute": {{"code": forbidden}},
		"POST /v1/nodejs/execute":  {{"code": forbidden}, {"stdin": forbidden}},
		"POST /v1/sandbox/hooks":   {{"command": forbidden}},
		"POST /v1/images/build":    {{"name": "built"}},
		"POST /v2/sandboxes/sessions/{session_id}/cmd": {
			{"command": "touch", "args": []string{"forbidden"}}, {"command": "sh", "args": []string{"-c", forbidden}},
		},
		"POST envd:/process.Process/Start": {
			{"process": J{"cmd": "touch", "args": []string{"forbidden"}}}, {"process": J{"cmd": "/bin/bash", "args": []string{"-l", "-c", forbidden}}},
		},
		"POST interpreter:/execute": {{"code": forbidden}},
		"POST /e2b/v2/templates/{id}/builds/{build}": {
			{"steps": []J{{"type": "RUN", "args": []string{forbidden, "root"}}}}, {"startCmd": forbidden}, {"readyCmd": forbidden},
		},
		"POST /v1/browser/page/evaluate": {{"expression": forbidden}},
		"POST /v1/browser/page/wait":     {{"expression": forbidden}},
		// Their text comes in messages, which test/browser sends.
		"GET /cdp/devtools/browser/{id}": {},
		"GET /cdp/devtools/page/{id}":    {},
		"browser_evaluate":               {{"script": forbidden}},
		"sandbox_execute_bash":           {{"cmd": forbidden}},
		"sandbox_execute_code":           {{"code": forbidden}},
		"echo":                           {{"any": J{"where": []string{forbidden}}}},
	}
}

// typers are the routes that give a process its input. TestPolicyBindsInputThatComesLater types through them.
var typers = []string{
	"POST /v1/bash/write", "GET /v1/bash/ws", "POST /v1/shell/write", "GET /v1/shell/ws", "POST /v2/sandboxes/sessions/{session_id}/cmd/{command_id}/stdin",
	"POST envd:/process.Process/SendInput", "POST envd:/process.Process/StreamInput", "POST envd:/process.Process/CloseStdin",
}

// carriers are the routes by which tools are called. The walk calls each tool through both.
var carriers = []string{"POST /mcp", "POST /v1/mcp/{server_name}/tools/{tool_name}"}

// visit is [harness.Server.Visit], with the bodies and signatures that a route needs before its handler is reached.
func visit(t *testing.T, s *harness.Server, r harness.Route, sandbox, sandboxToken string, fields J) harness.Reply {
	t.Helper()
	switch {
	case r.Body == "prefixed":
		return s.Do(t, r.Method, r.Path, framed(harness.Example(r.Input, fields)), "E2b-Sandbox-Id", sandbox, "E2b-Sandbox-Port", "49983")
	case r.Body == "multipart":
		form := "--x\r\nContent-Disposition: form-data; name=file; filename=a\r\n\r\ntext\r\n--x--\r\n"
		return s.Do(t, r.Method, r.Path, form, "Content-Type", "multipart/form-data; boundary=x")
	case r.Site != nil && r.Site.Query != "":
		sum := sha256.Sum256([]byte(":" + map[string]string{"GET": "read", "POST": "write"}[r.Method] + "::" + sandboxToken))
		return s.Visit(t, r, "", J{r.Site.Query: "v1_" + base64.RawStdEncoding.EncodeToString(sum[:])})
	case r.Path == "/v1/images/build":
		var context strings.Builder
		archive, dockerfile := tar.NewWriter(&context), "FROM scratch\nRUN "+forbidden+"\n"
		_ = archive.WriteHeader(&tar.Header{Name: "Dockerfile", Size: int64(len(dockerfile))})
		_, _ = archive.Write([]byte(dockerfile))
		_ = archive.Close()
		return s.Do(t, r.Method, r.Path+"?name=built", context.String())
	case r.Method == "DELETE" && r.Input["additionalProperties"] == false: // only then is its body read
		return s.Do(t, r.Method, r.Path, harness.Example(r.Input, fields))
	case r.Site == nil:
		sandbox = ""
	}
	return s.Visit(t, r, sandbox, fields)
}

func TestThePolicyBindsEveryRouteAndTool(t *testing.T) {
	t.Parallel()
	const policy = "[plugins.policy.config]\ndeny = ['^touch forbidden$']\n"
	s := harness.Start(t, harness.Options{Token: token, Isolation: harness.Namespace, Config: echoServer(t) + policy})
	made := s.Post(t, "/e2b/v2/sandboxes", J{"templateID": "base", "timeout": 600})
	sandbox, sandboxToken := made.Text("sandboxID"), made.Text("envdAccessToken")
	routes, tools := s.Routes(t), s.Tools(t)
	// callTool returns the result of a tool by both ways to it.
	callTool := func(t *testing.T, called harness.Tool, fields J) []harness.Reply {
		name, input := called.Name, harness.Example(called.Input, fields)
		if called.Server != "sandbox" {
			name = called.Server + "__" + name
		}
		return []harness.Reply{tool(t, s, name, input), s.Post(t, "/v1/mcp/"+called.Server+"/tools/"+called.Name, input)}
	}
	refused := func(t *testing.T, what string, reply harness.Reply, why string) {
		t.Helper()
		if !strings.Contains(string(reply.Body), why) {
			t.Errorf("%s was not refused with %q: %d %.300s", what, why, reply.Status, reply.Body)
		}
	}

	t.Run("each is known to run text, to take input, or to do neither", func(t *testing.T) {
		var names []string
		for _, r := range routes {
			if names = append(names, r.String()); len(r.Runs) > 0 && runners()[r.String()] == nil || r.Stdin != (slices.Contains(typers, r.String()) && !r.WebSocket) {
				t.Errorf("the manifest of %s and this test disagree on what it runs", r)
			}
		}
		for _, tool := range tools {
			names = append(names, tool.Name)
		}
		for name := range runners() {
			if !slices.Contains(names, name) {
				t.Errorf("the server has no %s", name)
			}
		}
		names = slices.DeleteFunc(names, func(name string) bool {
			return runners()[name] != nil || slices.Contains(slices.Concat(typers, carriers), name)
		})
		slices.Sort(names)
		if *update {
			harness.WriteFile(t, reviewed, strings.Join(names, "\n")+"\n")
		}
		known := strings.Split(harness.ReadFile(t, reviewed), "\n")
		for _, name := range names {
			if !slices.Contains(known, name) {
				t.Errorf("%s is new. If it runs a client's text, mark that in its manifest and add it to runners or typers. If not, add it to %s", name, reviewed)
			}
		}
	})
	t.Run("the policy refuses the text wherever it can be", func(t *testing.T) {
		for _, r := range routes {
			for _, fields := range runners()[r.String()] {
				refused(t, fmt.Sprint(r, fields), visit(t, s, r, sandbox, sandboxToken, fields), "deny rule")
			}
		}
		for _, tool := range tools {
			for _, fields := range runners()[tool.Name] {
				for _, reply := range callTool(t, tool, fields) {
					refused(t, tool.Name, reply, "deny rule")
				}
			}
		}
		notRun(t, s, "forbidden")
	})
	t.Run("a filter that refuses all stops every plugin's route, and every tool", func(t *testing.T) {
		s.Reload(t, echoServer(t)+probe(t, "wall", "filter")+`config.tag = "wall"`)
		for _, r := range routes {
			if r.Plugin != "" {
				refused(t, r.String(), visit(t, s, r, sandbox, sandboxToken, nil), "no route")
			}
		}
		for _, tool := range tools {
			for _, reply := range callTool(t, tool, nil) {
				refused(t, tool.Name, reply, "no tool")
			}
		}
	})
}
