package server_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/sandhost/sandhost/test/harness"
)

const hooksPath = "/v1/sandbox/hooks"

func TestHooksRunByPriorityAtShutdown(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: "plugins.hooks.config.max_hooks = 6"})
	daemon := s.Post(t, "/v1/bash/exec", J{"command": "sleep 999 & echo $!"}).OK().Text("data.stdout")
	for _, hook := range []J{
		{"name": "last", "command": "echo replaced >>ran"},
		{"name": "last", "command": "kill -0 " + strings.TrimSpace(daemon) + " && echo last >>ran"},
		// Each of these two ends only if the other runs at the same time.
		{"name": "reader", "command": "cat pipe >>ran", "priority": 5, "timeout": 60},
		{"name": "writer", "command": "echo together >pipe", "priority": 5, "timeout": 60},
		{"name": "fails", "command": "mkfifo pipe; echo first >>ran; echo sorry >&2; exit 3", "priority": -1},
		{"name": "hangs", "command": "sleep 999", "priority": 7, "timeout": 0.1},
		{"name": "removed", "command": "echo removed >>ran"},
	} {
		s.Post(t, hooksPath, hook).OK(J{"name": hook["name"], "event": "shutdown", "source": "api"})
	}
	s.Post(t, hooksPath, J{"name": "more", "command": ""}).Fails(429, "max_hooks")
	s.Post(t, hooksPath, J{"name": "a b", "command": ""}).Fails(422, "name")
	s.Post(t, hooksPath, J{"name": "a", "command": "", "event": "startup"}).Fails(422, "event")
	s.Do(t, "DELETE", hooksPath+"/removed", nil).OK()
	s.Do(t, "DELETE", hooksPath+"/removed", nil).Fails(404, "removed")
	s.Get(t, hooksPath+"?event=shutdown").OK(J{"0.name": "fails", "4.name": "last", "4.timeout": 10, "5": nil})
	s.Get(t, hooksPath+"?event=other").OK(J{"0": nil})

	s.Stop(t)
	if ran, _ := os.ReadFile(filepath.Join(s.Workspace, "ran")); string(ran) != "first\ntogether\nlast\n" {
		t.Errorf("the hooks wrote %q", ran)
	}
	s.AwaitLog(t, "hook fails ended with code 3: sorry")
	s.AwaitLog(t, "hook hangs was killed")
}

func TestHooksCannotHoldUpAShutdownForEver(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: `limits.stop_time = "200ms"`})
	s.Post(t, hooksPath, J{"name": "slow", "command": "sleep 999", "timeout": 999}).OK()
	s.Stop(t)
	s.AwaitLog(t, "limits.stop_time")
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Token: token})
	s.Post(t, "/v1/bash/exec", J{"command": "cat", "async_mode": true}).OK()
	s.Post(t, "/v1/bash/output", J{"session_id": "nobody"}).Fails(404)
	s.Reload(t, "plugins.bash.config.max_sessions = 9")
	exec(t, s).OK()
	s.Do(t, "GET", "/metrics", nil, "Authorization", "").Fails(401)

	parser := expfmt.NewTextParser(model.LegacyValidation)
	if _, err := parser.TextToMetricFamilies(bytes.NewReader(s.Get(t, "/metrics").Body)); err != nil {
		t.Error(err)
	}
	// A request is counted, and its process no longer is, a moment after its reply.
	for _, line := range []string{
		`sandhost_plugin_requests_total{plugin="bash",status="200"} 2`, `sandhost_plugin_requests_total{plugin="bash",status="404"} 1`,
		`sandhost_plugin_request_duration_seconds_bucket{plugin="bash",le="300"} 3`, `sandhost_plugin_sessions{plugin="bash"} 2`,
		`sandhost_plugin_crashes_total{plugin="shell"} 0`, `sandhost_processes 1`, `# TYPE go_goroutines gauge`,
	} {
		harness.Eventually(t, "the metrics have "+line, func() bool { return bytes.Contains(s.Get(t, "/metrics").Body, []byte(line+"\n")) })
	}
}

func TestAuditLogSaysWhatWasSpawnedAndWrittenAndForWhom(t *testing.T) {
	t.Parallel()
	const config = `server.audit_log = "audit.jsonl"`
	s := harness.Start(t, harness.Options{Token: token, Config: config})
	s.Post(t, "/v1/bash/exec", J{"session_id": "s", "command": "cat # " + token, "async_mode": true}).OK()
	s.Post(t, "/v1/bash/write", J{"session_id": "s", "input": "a password"}).OK()
	file := filepath.Join(s.Dir, "audit.jsonl")
	if err := os.Rename(file, file+".1"); err != nil {
		t.Fatal(err)
	}
	s.Reload(t, config)
	s.Post(t, "/v1/shell/exec", J{"command": "echo typed"}).OK()
	s.Post(t, "/v1/file/write", J{"file": s.Workspace + "/note", "content": "private"}).OK()
	s.Stop(t)

	for name, wants := range map[string][]string{
		file + ".1": {"bash spawn -c -- cat # [token]", "bash stdin"},
		file:        {"shell request echo typed", "files write " + s.Workspace + "/note"},
	} {
		text := string(must(os.ReadFile(name)))
		var summary string
		for line := range strings.Lines(text) {
			var r struct {
				Action, Plugin, Subject, Address, Path string
				Argv                                   []string
				Input                                  struct{ Command string }
			}
			if err := json.Unmarshal([]byte(line), &r); err != nil || r.Subject != "token" || !strings.HasPrefix(r.Address, "127.0.0.1:") {
				t.Errorf("%v: %s", err, line)
			}
			summary += fmt.Sprintln(r.Plugin, r.Action, strings.Join(r.Argv[min(1, len(r.Argv)):], " ")+r.Path+r.Input.Command)
		}
		for _, want := range wants {
			if !strings.Contains(summary, want) {
				t.Errorf("want %q in:\n%s", want, summary)
			}
		}
		if regexp.MustCompile(token + "|a password|private").MatchString(text) {
			t.Errorf("a secret is in:\n%s", text)
		}
	}
}

func TestOpenAPIHasTheWholeContractAndFollowsReloads(t *testing.T) {
	t.Parallel()
	harness.NeedContract(t)
	type document struct {
		Paths map[string]map[string]struct{ Summary string }
	}
	operations := func(data []byte) map[string]string {
		var doc document
		if err := json.Unmarshal(data, &doc); err != nil {
			t.Fatal(err)
		}
		all := map[string]string{}
		for path, methods := range doc.Paths {
			for method, op := range methods {
				all[method+" "+regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, "{}")] = op.Summary
			}
		}
		return all
	}
	s := harness.Start(t, harness.Options{})
	ours, contract := operations(s.Get(t, "/openapi.json").Body), operations(must(os.ReadFile(harness.ContractPath())))
	for name := range contract {
		if ours[name] == "" {
			t.Errorf("%s is missing, or has no summary", name)
		}
	}
	s.Reload(t, "plugins.bash.enabled = false")
	if _, stays := operations(s.Get(t, "/openapi.json").Body)["post /v1/bash/exec"]; stays || len(contract) != 140 {
		t.Errorf("a removed route stays, or the contract's %d operations are not all", len(contract))
	}
}
