package filters_test

import (
	"context"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/test/harness"
)

const refusal = `refused by the filter "policy"`

func TestPolicyIsOffUntilItIsConfigured(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Token: token})
	lacks(t, string(s.Get(t, "/v1/console/server").Body), "policy")
	socket := dial(t, s, "/v1/shell/ws")

	harness.Contains(t, s.Reload(t, "[plugins.policy.config]\ndeny = ['^reboot']"), `added plugin "policy"`)
	exec(t, s, "true\nreboot --help").Fails(403, refusal, "^reboot")
	send(t, socket, J{"type": "input", "data": "reboot --help\r"})
	readUntil(t, socket, "deny rule")

	for config, want := range map[string]string{
		`deny = ['fine', 'rm (-rf']`: "config.deny: 'rm (-rf'", `hold = ['*']`: "config.hold: '*'", `mask = ["abc"]`: "4 bytes", `deny = "rm"`: "list of strings", `denny = []`: "unknown key",
	} {
		s.Configure(t, "[plugins.policy.config]\n"+config)
		for _, args := range [][]string{{"reload"}, {"serve", "--listen", "127.0.0.1:0", "--data-dir", t.TempDir()}} {
			if args[0] == "reload" {
				args = append(args, "--data-dir", s.DataDir)
			}
			if said, err := harness.Command(t, s.Dir, args...).CombinedOutput(); err == nil || !strings.Contains(string(said), want) {
				t.Errorf("%s with %s: got %v and %s, want a failure with %q", args[0], config, err, said, want)
			}
		}
	}
	exec(t, s, "reboot --help").Fails(403, refusal)

	harness.Contains(t, s.Reload(t, "[plugins.policy]\nenabled = false\nconfig.deny = ['echo']"), "plugins.policy.config has no effect")
	exec(t, s, "echo hi").OK(J{"stdout": "hi\n"})
}

// The walk has the requests that carry their text in one piece. These are the other ways in.
func TestPolicyBindsInputThatComesLater(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Token: token, Config: probe(t, "stranger", "executor") + "[plugins.policy.config]\ndeny = ['^touch bad', '(?i)drop table']"})
	bash := func(t *testing.T) (session string) {
		return s.Post(t, "/v1/bash/exec", J{"command": "bash", "async_mode": true}).OK().Text("data.session_id")
	}

	t.Run("keys in a terminal", func(t *testing.T) {
		socket := dial(t, s, "/v1/shell/ws")
		typeKeys := func(keys string) {
			for _, key := range keys {
				send(t, socket, J{"type": "input", "data": string(key)})
			}
		}
		for _, line := range []string{"touch bad\r", "touch bx\x7fad\r", "touch bad\x0f\x15", "true\x15\x1b[200~touch bad\x1b[201~\r"} {
			typeKeys(line)
			readUntil(t, socket, "deny rule")
		}
		typeKeys("\x15echo $((6*7))x\r")
		readUntil(t, socket, "42x")
	})
	t.Run("a terminal's write route, and an exec after it", func(t *testing.T) {
		write := func(input string, enter bool) harness.Reply {
			return s.Post(t, "/v1/shell/write", J{"id": "typed", "input": input, "press_enter": enter})
		}
		s.Post(t, "/v1/shell/sessions/create", J{"id": "typed"}).OK()
		write("touch b", false).OK()
		write("ad", true).Fails(403, refusal)
		s.Post(t, "/v1/shell/wait", J{"id": "typed"}).OK()
		write("touch bad", false).OK()
		s.Post(t, "/v1/shell/exec", J{"id": "typed", "command": "echo clear"}).OK(J{"output": "clear\n"})
		if write("touch good", true).OK(); t.Failed() {
			return
		}
		harness.AwaitFile(t, s.Workspace, "good")
	})
	t.Run("stdin in pieces, in base64, behind an offset, and with no line end", func(t *testing.T) {
		session := bash(t)
		write := func(in J) harness.Reply {
			in["session_id"] = session
			return s.Post(t, "/v1/bash/write", in)
		}
		write(J{"input": "true\n"}).OK()
		write(J{"input": "#touch bad\n", "offset": 4}).Fails(403, refusal)
		write(J{"input": "touch "}).OK()
		write(J{"input": encoded("bad\n"), "encoding": "base64"}).Fails(403, refusal)
		write(J{"input": "bad"}).OK()
		write(J{"close": true}).Fails(403, refusal)
		s.Post(t, "/v1/bash/exec", J{"command": "bash", "stdin": "touch bad"}).Fails(403, refusal)
	})
	t.Run("an attached WebSocket", func(t *testing.T) {
		socket := dial(t, s, "/v1/bash/ws?session_id="+bash(t))
		offset := 0
		write := func(text string) {
			if err := socket.WriteMessage(websocket.BinaryMessage, append(abi.AppendHead(nil, abi.ChannelStdin, int64(offset)), text...)); err != nil {
				t.Fatal(err)
			}
			offset += len(text)
		}
		write("echo $((6*7))x\ntouch b")
		readUntil(t, socket, "42x")
		write("ad\n")
		readUntil(t, socket, refusal)
	})
	t.Run("Vercel's stdin", func(t *testing.T) {
		session, _ := vercelSession(t, s, J{})
		command := s.Post(t, session+"/cmd", J{"command": "bash", "attachStdin": true}).Text("command.id")
		s.Post(t, session+"/cmd/"+command+"/stdin", J{"data": encoded("touch bad\n")}).Has("error.message", refusal)
	})
	t.Run("E2B's input, whole and streamed", func(t *testing.T) {
		envd := e2bSandbox(t, s)("49983")
		started, err := http.DefaultClient.Do(s.Request(t, "POST", "/process.Process/Start", framed(J{"process": J{"cmd": "/bin/bash"}, "tag": "sh"}), envd...))
		if err != nil {
			t.Fatal(err)
		}
		defer started.Body.Close()
		to, input := J{"tag": "sh"}, J{"stdin": encoded("touch bad\n")}
		s.Do(t, "POST", "/process.Process/SendInput", J{"process": to, "input": input}, envd...).Has("message", refusal)
		streamed := s.Do(t, "POST", "/process.Process/StreamInput", framed(J{"start": J{"process": to}}, J{"data": J{"input": input}}), envd...)
		harness.Contains(t, string(streamed.Body), "deny rule")
		// Go's JSON decoder, in the plugin, takes a key in any letter case.
		s.Do(t, "POST", "/process.Process/Start", framed(J{"process": J{"CMD": "touch", "Args": []string{"bad"}}}), envd...).Has("message", refusal)
		s.Do(t, "POST", "/process.Process/Start", framed(J{"process": J{"CMD": "true", "cmd": "touch", "args": []string{"bad"}}}), envd...).Has("message", "twice")
	})
	t.Run("an executor that it has never heard of", func(t *testing.T) {
		s.Post(t, "/v1/stranger/batch", J{"steps": []J{{"sql": "select 1"}, {"sql": "DROP TABLE t"}}}).Fails(403, refusal)
		s.Post(t, "/v1/stranger/batch", J{"steps": []J{{"sql": "select 1", "title": "drop table"}}}).OK()
		s.Post(t, "/v1/stranger/relay", J{"plugin": "bash", "handler": "exec", "input": J{"command": "touch bad"}}).Fails(403, refusal)
		s.Post(t, "/v1/stranger/relay", J{"plugin": "jupyter", "handler": "code", "input": J{"Code": "touch bad"}}).Fails(403, refusal)
		s.Post(t, "/v1/stranger/feed", J{"script": "touch bad"}).Fails(403, refusal)
		socket := dial(t, s, "/v1/stranger/ws")
		if err := socket.WriteMessage(websocket.TextMessage, []byte(`{"sql": "drop table t", "sql": null}`)); err != nil {
			t.Fatal(err)
		}
		readUntil(t, socket, "twice")
		send(t, socket, J{"sql": "drop table t"})
		send(t, socket, J{"sql": "select 1"})
		said := readUntil(t, socket, "select 1")
		harness.Contains(t, said, "deny rule")
		lacks(t, said, `"sql":"drop`)
	})
	t.Run("a plugin's build", func(t *testing.T) {
		harness.NeedNamespaces(t)
		s.Post(t, "/v1/stranger/build", J{"dockerfile": "FROM scratch\nRUN touch bad"}).OK().Has("data.error", refusal)
	})
	notRun(t, s, "bad")
}

func TestHolds(t *testing.T) {
	t.Parallel()
	const rest = "[runtimes.posix]\ncommand = [\"sh\", \"{file}\"]\n[teams.red]\n[plugins.policy.config]\nhold = ['deploy']\ndeny = ['prod']\n"
	s := harness.Start(t, harness.Options{Token: token, Config: "[server]\naudit_log = \"audit.log\"\n" + rest})
	// hold makes a request, and returns its hold and its reply to come.
	hold := func(t *testing.T, path string, body J, headers ...string) (id string, reply chan harness.Reply) {
		reply = make(chan harness.Reply, 1)
		go func() { reply <- s.Do(t, "POST", path, body, headers...) }()
		harness.Eventually(t, "it is held", func() bool { id = s.Get(t, "/v1/holds").Text("data.holds.0.id"); return id != "" })
		return id, reply
	}
	cli := func(t *testing.T, args ...string) string {
		cmd := harness.Command(t, s.Dir, append(append([]string{"hold"}, args...), "--url", s.URL)...)
		cmd.Env = append(cmd.Env, "AUTH_TOKEN="+token)
		said, err := cmd.CombinedOutput()
		if err != nil {
			t.Errorf("sandhost hold %q: %v\n%s", args, err, said)
		}
		return string(said)
	}
	nothingHeld := func(t *testing.T) {
		harness.Eventually(t, "nothing is held", func() bool { return s.Get(t, "/v1/holds").OK().Len("data.holds") == 0 })
	}

	t.Run("it runs once it is approved, and only once", func(t *testing.T) {
		id, reply := hold(t, "/v1/bash/exec", J{"command": "echo \x1b[2Kdeploy >>ran; cat ran", "env": J{"A": "b"}})
		notRun(t, s, "ran")
		harness.Contains(t, cli(t, "list"), id, `"echo \x1b[2Kdeploy >>ran; cat ran"`, `with env: {"A":"b"}`, "POST /v1/bash/exec", "hold rule 'deploy'")
		cli(t, "approve", id)
		(<-reply).OK(J{"stdout": "\x1b[2Kdeploy\n"})
		s.Post(t, "/v1/holds/"+id+"/approve", nil).Fails(404)
		harness.Contains(t, harness.ReadFile(t, filepath.Join(s.Dir, "audit.log")), "filter.hold", "hold.approve")
	})
	t.Run("a rejection has its reason, and deny beats hold", func(t *testing.T) {
		id, reply := hold(t, "/v1/shell/exec", J{"command": "touch deploy"})
		cli(t, "reject", id, "--reason", "not on a Friday")
		(<-reply).Fails(403, "not on a Friday")
		harness.Contains(t, harness.ReadFile(t, filepath.Join(s.Dir, "audit.log")), `"reason":"not on a Friday"`)
		exec(t, s, "touch deploy prod").Fails(403, "deny rule")
	})
	t.Run("code that passes through two plugins is held once, also across a reload", func(t *testing.T) {
		id, reply := hold(t, "/v1/code/execute", J{"language": "posix", "code": "echo deploy"})
		s.Reload(t, rest+"hold_timeout = \"11m\"")
		s.Post(t, "/v1/holds/"+id+"/approve", nil).OK(J{"texts.0.text": "echo deploy"})
		(<-reply).OK(J{"stdout": "deploy\n"})
	})
	t.Run("a rule that a reload adds meanwhile still refuses it", func(t *testing.T) {
		id, reply := hold(t, "/v1/bash/exec", J{"command": "touch deploy"})
		s.Reload(t, strings.Replace(rest, "'prod'", "'touch'", 1))
		cli(t, "approve", id)
		(<-reply).Fails(403, "deny rule 'touch'")
		s.Reload(t, rest)
	})
	t.Run("neither its sandbox nor its team can decide", func(t *testing.T) {
		key := s.Post(t, "/v1/keys", J{"team": "red"}).OK().Text("data.key")
		made := s.Do(t, "POST", "/v1/sandboxes", J{}, bearer(key)...).OK()
		in := "/sandboxes/" + made.Text("data.id")
		id, reply := hold(t, in+"/v1/bash/exec", J{"command": "touch deploy"}, bearer(key)...)
		s.Get(t, "/v1/holds").OK(J{"holds.0.caller.team": "red", "holds.0.sandbox": made.Text("data.id")})
		for _, credential := range []string{key, made.Text("data.token")} {
			s.Do(t, "GET", "/v1/holds", nil, bearer(credential)...).Fails(403)
			s.Do(t, "POST", "/v1/holds/"+id+"/approve", nil, bearer(credential)...).Fails(403)
			s.Do(t, "POST", in+"/v1/holds/"+id+"/approve", nil, bearer(credential)...).Fails(403)
		}
		harness.Need(t, "curl")
		s.Post(t, in+"/v1/bash/exec", J{"command": `curl -s -o /dev/null -w '%{http_code}' -X POST "$SANDBOX_BASE_URL/v1/holds/` + id + `/approve"`}).OK(J{"stdout": "403"})
		s.Do(t, "DELETE", "/v1/sandboxes/"+made.Text("data.id"), nil).OK()
		(<-reply).Fails(503, "stopped")
		nothingHeld(t)
	})
	t.Run("a typed line is dropped when its WebSocket closes", func(t *testing.T) {
		socket := dial(t, s, "/v1/shell/ws")
		send(t, socket, J{"type": "input", "data": "touch deploy\r"})
		harness.Eventually(t, "it is held", func() bool { return s.Get(t, "/v1/holds").Len("data.holds") == 1 })
		send(t, socket, J{"type": "input", "data": "\x03"})
		_ = socket.Close()
		nothingHeld(t)
	})
	t.Run("it is dropped with its client, and after its time", func(t *testing.T) {
		request := s.Request(t, "POST", "/v1/bash/exec", J{"command": "touch deploy"})
		ctx, leave := context.WithCancel(t.Context())
		go func() {
			if response, err := http.DefaultClient.Do(request.WithContext(ctx)); err == nil {
				_ = response.Body.Close()
			}
		}()
		harness.Eventually(t, "it is held", func() bool { return s.Get(t, "/v1/holds").Len("data.holds") == 1 })
		leave()
		nothingHeld(t)
		s.Reload(t, rest+"hold_timeout = \"50ms\"")
		exec(t, s, "touch deploy").Fails(403, "no operator approved it within 50ms")
		nothingHeld(t)
	})
	notRun(t, s, "deploy")
}

func TestAnUnconfinedSandboxCannotApproveOnAServerWithoutAToken(t *testing.T) {
	t.Parallel()
	harness.Start(t, harness.Options{Isolation: harness.None}).Post(t, "/v1/holds/default.any/approve", nil).Fails(403, "auth.token")
}
