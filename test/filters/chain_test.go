package filters_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestFilters(t *testing.T) {
	t.Parallel()
	// The file's order is not that of the names.
	config := probe(t, "zed", "filter") + "config.tag = \"Z\"\nlimits.time = \"3s\"\n" + probe(t, "abe", "filter") + "config.tag = \"A\"\n" + probe(t, "stranger", "executor") + `
[runtimes.posix]
command = ["sh", "{file}"]
[teams.red]
[templates.reversed]
filters = ["abe", "zed"]
[templates.plain]
filters = []
`
	s := harness.Start(t, harness.Options{Config: config, Token: token})
	id, own := newSandbox(t, s, J{})
	const tagged = "echo '|' # probe:tag"

	t.Run("they rewrite in the order of sandbox.toml, or of the template", func(t *testing.T) {
		exec(t, s, tagged).OK(J{"stdout": "ZA|\n"})
		for template, want := range map[string]string{"reversed": "AZ|\n", "plain": "|\n"} {
			id, _ := newSandbox(t, s, J{"template": template})
			s.Post(t, "/sandboxes/"+id+"/v1/bash/exec", J{"command": tagged}).OK(J{"stdout": want})
		}
	})
	t.Run("code that passes through two plugins is rewritten once", func(t *testing.T) {
		s.Post(t, "/v1/code/execute", J{"language": "posix", "code": tagged}).OK(J{"stdout": "ZA|\n"})
	})
	t.Run("a script in a command line and a WebSocket's message are rewritten", func(t *testing.T) {
		session, _ := vercelSession(t, s, J{"image": "reversed"})
		harness.Contains(t, string(s.Post(t, session+"/cmd", J{"command": "sh", "args": []string{"-c", tagged}, "wait": true, "logs": true}).Body), `"AZ|\n"`)
		socket := dial(t, s, "/v1/stranger/ws")
		send(t, socket, J{"sql": "| probe:tag"})
		readUntil(t, socket, "ZA|")
	})
	t.Run("they are told how a request came, whom it is for, and how long it took", func(t *testing.T) {
		const text = "true # probe:describe "
		s.Post(t, "/sandboxes/"+id+"/v1/bash/exec", J{"command": text}).OK()
		s.AwaitLog(t, "Z was asked via route in "+id+" for bash.exec as POST /v1/bash/exec, with an input: true.")
		s.Post(t, "/v1/stranger/relay", J{"plugin": "bash", "handler": "exec", "input": J{"command": text}}).OK()
		s.AwaitLog(t, "Z was asked via call in default for bash.exec")
		send(t, dial(t, s, "/v1/stranger/ws"), J{"sql": text})
		s.AwaitLog(t, "Z was asked via message in default for stranger.")
		session := s.Post(t, "/v1/bash/exec", J{"command": "head -n 1", "async_mode": true}).OK().Text("data.session_id")
		s.Post(t, "/v1/bash/write", J{"session_id": session, "input": text + "\n"}).OK()
		s.AwaitLog(t, "Z was asked via stdin in default")
		exec(t, s, "sleep 0.2 # probe:after").OK()
		s.AwaitLog(t, "Z saw a slow one")
	})
	t.Run("notes reach the client", func(t *testing.T) {
		reply := s.Do(t, "POST", "/sandboxes/"+id+"/v1/bash/exec", J{"command": "true # probe:note"}, bearer(own)...).OK().Has("hint", "Z saw a sandbox A saw a sandbox")
		harness.Contains(t, reply.Header.Get("Sandhost-Note"), "Z saw a sandbox; A saw a sandbox")
	})
	t.Run("they see the result in reverse order, and can withhold it", func(t *testing.T) {
		harness.Contains(t, exec(t, s, "echo 7 # probe:after").OK(J{"stdout": "7\n"}).Header.Get("Sandhost-Note"), "A read the result; Z read the result")
		other, _ := newSandbox(t, s, J{})
		s.Post(t, "/sandboxes/"+other+"/v1/code/execute", J{"language": "posix", "code": "echo found-in-a-result # probe:after"}).OK(J{"stdout": "*****************\n"})
		plain, _ := newSandbox(t, s, J{"template": "plain"})
		entered := s.Post(t, "/sandboxes/"+plain+"/v1/stranger/enter", J{"sandbox": other, "sql": "probe:after"}).OK()
		harness.Contains(t, entered.Header.Get("Sandhost-Note"), "Z read the result")
		exec(t, s, "echo $((6*7)) # probe:after").Fails(403, "was carried out", `"abe"`, "it has the answer")
		events := s.Events(t, "/v1/shell/exec", J{"command": "true # probe:after"})
		for name := "first"; name != ""; {
			name, _ = events.Next()
		}
		s.AwaitLog(t, "Z saw a stream end with 200")
	})
	t.Run("one that fails refuses, and serves the next request", func(t *testing.T) {
		for word, cause := range map[string]string{"crash": "crashed", "panic": "panicked", "dawdle": "limits.time", "mumble": "action", "break": "command"} {
			exec(t, s, "touch failed # probe:"+word).Fails(503, `the filter "zed" failed`)
			s.AwaitLog(t, cause)
			exec(t, s, "echo fine").OK(J{"stdout": "fine\n"})
		}
		notRun(t, s, "failed")
	})
	t.Run("a filter's own call does not come back to it", func(t *testing.T) {
		exec(t, s, "ls called # probe:call").OK(J{"stdout": "called\n"})
	})
	t.Run("a verdict masks a string in its sandbox alone", func(t *testing.T) {
		s.Post(t, "/sandboxes/"+id+"/v1/bash/exec", J{"command": "true # probe:mask swordfish"}).OK()
		s.Post(t, "/sandboxes/"+id+"/v1/bash/exec", J{"command": "echo swordfish"}).OK(J{"stdout": "*********\n"})
		exec(t, s, "echo swordfish").OK(J{"stdout": "swordfish\n"})
	})
	t.Run("plugins learn who calls, and a route can be for operators", func(t *testing.T) {
		key := s.Post(t, "/v1/keys", J{"team": "red"}).OK().Text("data.key")
		s.Get(t, "/v1/stranger/admin").OK(J{"role": "operator", "subject": "token"})
		s.Do(t, "GET", "/v1/stranger/whoami", nil, bearer(key)...).OK(J{"role": "team", "team": "red"})
		s.Do(t, "GET", "/sandboxes/"+id+"/v1/stranger/whoami", nil, bearer(own)...).OK(J{"role": "sandbox", "sandbox": id})
		for prefix, credential := range map[string]string{"": key, "/sandboxes/" + id: own} {
			s.Do(t, "GET", prefix+"/v1/stranger/admin", nil, bearer(credential)...).Fails(403, "operator")
			s.Do(t, "POST", prefix+"/v1/stranger/relay", J{"plugin": "stranger", "handler": "whoami", "input": J{}}, bearer(credential)...).Fails(403, "operator")
			s.Do(t, "POST", prefix+"/v1/mcp/sandbox/tools/stranger_admin", J{}, bearer(credential)...).OK(J{"isError": true}).Has("data.content.0.text", "operator")
		}
	})
}

func TestATemplateChooses(t *testing.T) {
	t.Parallel()
	config := probe(t, "stranger", "executor") + `
[plugins.policy.config]
deny = ["forbidden"]
mask = ["swordfish"]
[runtimes.one]
command = ["sh", "{file}"]
[runtimes.two]
command = ["sh", "{file}"]
[sandbox]
filters = []
[templates.strict]
filters = ["policy"]
[templates.narrow]
`
	s := harness.Start(t, harness.Options{Config: config + "plugins = [\"code\", \"script\", \"bash\", \"nodejs\"]\nruntimes = [\"one\"]\n", Token: token})
	narrow, _ := newSandbox(t, s, J{"template": "narrow"})
	in := "/sandboxes/" + narrow
	tools := func() (names []string) {
		list, _ := s.Get(t, in+"/v1/mcp/sandbox/tools").At("data.tools").([]any)
		for _, tool := range list {
			names = append(names, tool.(J)["name"].(string))
		}
		return names
	}

	t.Run("plugins", func(t *testing.T) {
		s.Post(t, in+"/v1/bash/exec", J{"command": "echo hi"}).OK(J{"stdout": "hi\n"})
		s.Post(t, in+"/v1/shell/exec", J{"command": "echo hi"}).Fails(403, `"shell"`, "sandbox.toml")
		s.Post(t, "/v1/stranger/enter", J{"sandbox": narrow}).Fails(403, `"stranger"`)
		if names := tools(); slices.Contains(names, "sandbox_execute_bash") || !slices.Contains(names, "sandbox_execute_code") {
			t.Errorf("the tools are %q", names)
		}
		lacks(t, string(s.Get(t, in+"/openapi.json").Body), `"/v1/shell/exec"`)
	})
	t.Run("runtimes", func(t *testing.T) {
		s.Get(t, in+"/v1/code/info").OK(J{"languages.0.language": "bash", "languages.1.language": "one", "languages.2": nil})
		s.Post(t, in+"/v1/code/execute", J{"language": "one", "code": "echo hi"}).OK(J{"stdout": "hi\n"})
		s.Post(t, in+"/v1/code/execute", J{"language": "two", "code": "echo hi"}).Fails(422, "one")
		s.Post(t, "/v1/code/execute", J{"language": "two", "code": "echo hi"}).OK(J{"stdout": "hi\n"})
		harness.Need(t, "node")
		s.Post(t, in+"/v1/nodejs/execute", J{"code": "1"}).Fails(403, "runtime", "sandbox.toml")
	})
	t.Run("filters, also for a request that starts in another sandbox", func(t *testing.T) {
		exec(t, s, "echo forbidden swordfish").OK(J{"stdout": "forbidden swordfish\n"})
		session, id := vercelSession(t, s, J{"image": "strict"})
		s.Post(t, session+"/cmd", J{"command": "echo", "args": []string{"forbidden"}}).Has("error.message", "deny rule")
		harness.Contains(t, string(s.Post(t, session+"/cmd", J{"command": "echo", "args": []string{"swordfish"}, "wait": true, "logs": true}).Body), `"*********\n"`)
		s.Post(t, "/v1/stranger/enter", J{"sandbox": id, "sql": "forbidden"}).Fails(403, "deny rule")
		s.Post(t, "/v1/stranger/enter", J{"sandbox": id, "sql": "fine"}).OK()
	})
	t.Run("a reload binds running sandboxes, and refuses an unknown name", func(t *testing.T) {
		for key, list := range map[string]string{"plugins": `["bsah"]`, "filters": `["bash"]`} {
			s.Configure(t, config+key+" = "+list)
			report, _ := s.CLI(t, "reload")
			harness.Contains(t, report, "templates.narrow."+key, "is not among")
		}
		session := s.Post(t, in+"/v1/bash/exec", J{"command": "cat", "async_mode": true}).OK().Text("data.session_id")
		socket := dial(t, s, in+"/v1/bash/ws?session_id="+session)
		harness.Contains(t, s.Reload(t, config+"plugins = ['shell']\nruntimes = ['pyhton']"), `"pyhton"`)
		send(t, socket, J{"type": "nothing"})
		for _, message, err := socket.ReadMessage(); err == nil; _, message, err = socket.ReadMessage() {
			if strings.Contains(string(message), "error") {
				t.Fatalf("the plugin still answers on its socket: %s", message)
			}
		}
		s.Post(t, in+"/v1/bash/exec", J{"command": "echo hi"}).Fails(403)
		if names := tools(); !slices.Contains(names, "sandbox_execute_bash") {
			t.Errorf("the tools are %q", names)
		}
	})
}
