package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
)

func TestAPolicyIsNeverLoosened(t *testing.T) {
	for text, want := range map[string]string{
		`{"mode":"allow-all"}`:                   "public []",
		`{"allow":["a.test","*"]}`:               "public []",
		`{"mode":"deny-all","allow":["a.test"]}`: "none []",
		`{}`:                                     "none []",
		`{"allow":{"b.test":[],"*.a.test":[]},"subnets":{"allow":["192.0.2.0/24"]}}`: "allow [*.a.test b.test 192.0.2.0/24]",
		`{"mode":"custom","allowedDomains":["a.test"]}`:                              "allow [a.test]",
		`{"allow":["*"],"subnets":{"deny":["192.0.2.0/24"]}}`:                        "public [] [192.0.2.0/24]",
		`{"mode":"allow-all","deniedCIDRs":["192.0.2.0/24"]}`:                        "public [] [192.0.2.0/24]",
		`{"allow":{"*":[],"a.test":[{"response":{"statusCode":403}}]}}`:              `rules, as for "a.test"`,
		`{"mode":"custom","injectionRules":[{}]}`:                                    "a transform needs a domain",
		`{"allow":{"*":[],"a.test":[{"transform":[{"headers":{"k":"v"}}]}]}}`:        "public [] [] [{a.test k v}]",
		`{"allow":{"a.test":[{"match":{"method":["GET"]},"transform":[{}]}]}}`:       "leave out the match",
		`{"allow":{"a.test":[{"transform":[{"headers":{"k":"<redacted>"}}]}]}}`:      "give their values again",
		`{"allow":{"a.test":[{"transform":[{"query":{}}]}]}}`:                        `unknown field "query"`,
		`{"allow":["*"],"subnets":{"block":[]}}`:                                     `unknown field "block"`,
		`{"allow":"*"}`:                                                              "must be a list",
		`{"mode":"audit"}`:                                                           `not "audit"`,
	} {
		network, err := networkOf(json.RawMessage(text))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(network.Mode, " ", network.Allow, network.Deny, network.Secrets)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gives %q, not %q", text, got, want)
		}
	}
}

func TestACursorSurvivesTheDeletionOfItsItem(t *testing.T) {
	same := func(s string) string { return s }
	first := page("items", []string{"a", "c", "b"}, listInput{Limit: 2}, same)
	rest := page("items", []string{"a"}, listInput{Limit: 2, Cursor: *first["pagination"].(pagination).Next}, same)
	if got := slices.Concat(first["items"].([]string), rest["items"].([]string)); !slices.Equal(got, []string{"c", "b", "a"}) || rest["pagination"].(pagination).Next != nil {
		t.Errorf("the pages are %v and %v", first, rest)
	}
}

// withSandbox returns a host whose one sandbox runs the session "sb-1.7".
func withSandbox(t *testing.T) *pdktest.Host {
	h := pdktest.New(t)
	h.Settings(`{"template": "default", "default_timeout": 300000, "source_timeout": 600000, "max_commands": 8}`)
	one := abi.NamedSandbox{ID: "sb-1", Running: true, StartedAt: 7, Labels: map[string]string{timeoutLabel: "1000"}}
	pdktest.Override(h, abi.SandboxEnter, func(abi.EnterArgs, []byte) (abi.NamedSandbox, []byte, error) { return one, nil, nil })
	pdktest.Override(h, abi.SandboxCreate, func(abi.NewSandbox, []byte) (abi.NamedSandbox, []byte, error) { return one, nil, nil })
	pdktest.Override(h, abi.SandboxUpdate, func(abi.SandboxChange, []byte) (abi.NamedSandbox, []byte, error) { return one, nil, nil })
	return h
}

func expect(t *testing.T, reply *pdktest.Reply, status int, text string) {
	t.Helper()
	if reply.Status != status || !strings.Contains(string(reply.Body), text) {
		t.Errorf("got %d %s, not %d with %s", reply.Status, reply.Body, status, text)
	}
}

func startCommand(t *testing.T, h *pdktest.Host, outcome pdktest.Outcome) commandInput {
	h.OnSpawn(func(pdktest.Command) pdktest.Outcome { return outcome })
	var started commandReply
	if reply := h.Call("run", runInput{Session: "sb-1.7", Command: "program", AttachStdin: true}); json.Unmarshal(reply.Body, &started) != nil || reply.Status != 200 {
		t.Fatalf("got %d %s", reply.Status, reply.Body)
	}
	return commandInput{Session: "sb-1.7", Command: started.Command.ID}
}

func TestOnlyNewWorkIsToldToResume(t *testing.T) {
	h := withSandbox(t)
	expect(t, h.Call("run", runInput{Session: "sb-1.6", Command: "true"}), 410, "sandbox_stopped")
	expect(t, h.Call("logs", commandInput{Session: "sb-1.6", Command: "c"}), 404, "has stopped")
	expect(t, h.Call("run", runInput{Session: "other", Command: "true"}), 404, "no session")
}

func TestAStalledWriteSaysHowFarItGot(t *testing.T) {
	h := withSandbox(t)
	in := startCommand(t, h, pdktest.Outcome{Running: true})
	pdktest.Override(h, abi.ProcWrite, func(args abi.WriteArgs, _ []byte) (abi.Written, []byte, error) {
		if args.Body {
			return abi.Written{}, nil, abi.Errorf(abi.CodeTimeout, "it does not read")
		}
		return abi.Written{Offset: 2}, nil, nil
	})
	expect(t, h.Call("stdin", in), 504, `"bytesWritten":2`)
}

func TestALongWaitSendsItsHeadersAndOutlastsASwap(t *testing.T) {
	h := withSandbox(t)
	in := startCommand(t, h, pdktest.Outcome{After: time.Hour, ExitCode: 5})
	in.Wait = true
	reply := h.Call("get_command", in)
	if expect(t, reply, 200, ""); len(reply.Body) > 0 {
		t.Fatalf("the wait ended early with %s", reply.Body)
	}
	h.Swap()
	h.Advance(time.Hour)
	expect(t, reply, 200, `"exitCode":5`)
}

func TestASandboxWhoseSourceFailsIsDeleted(t *testing.T) {
	h, deleted := withSandbox(t), ""
	pdktest.Override(h, abi.SandboxDelete, func(args abi.SandboxArgs, _ []byte) (abi.None, []byte, error) {
		deleted = args.Sandbox
		return abi.None{}, nil, nil
	})
	h.OnSpawn(func(pdktest.Command) pdktest.Outcome {
		return pdktest.Outcome{Stderr: "no such repository", ExitCode: 128}
	})
	if expect(t, h.Call("create", `{"source": {"type": "git", "url": "https://a.test/r"}}`), 400, "no such repository"); deleted != "sb-1" {
		t.Errorf("deleted %q", deleted)
	}
	expect(t, h.Call("create", `{"source": {"type": "git", "url": "ext::sh"}}`), 400, "source.url")
}

func TestARepositoryGetsTheFolderThatGitWouldMake(t *testing.T) {
	for url, want := range map[string]string{
		"https://a.test/owner/app.git": "app", "https://a.test/app/": "app", "https://a.test/app/.git/": "app",
		"https://a.test/app.js.git?x=y/z": "app.js", "https://user:secret@a.test": "a.test", "https://a.test/..": "repository",
	} {
		if got := repositoryName(url); got != want {
			t.Errorf("%s goes to %q, not %q", url, got, want)
		}
	}
}

func TestAStopThatCannotKeepTheMemorySaysSo(t *testing.T) {
	h := withSandbox(t)
	one := abi.NamedSandbox{ID: "sb-1", Running: true, SavesMemory: true, OnExpiry: abi.ExpiryPause, StartedAt: 7, Labels: map[string]string{timeoutLabel: "1000"}}
	pauseErr := abi.Errorf(abi.CodeLimit, "the disk is full")
	found := func(abi.SandboxArgs, []byte) (abi.NamedSandbox, []byte, error) { return one, nil, nil }
	pdktest.Override(h, abi.SandboxGet, found)
	pdktest.Override(h, abi.SandboxStop, found)
	pdktest.Override(h, abi.SandboxPause, func(abi.SandboxArgs, []byte) (abi.NamedSandbox, []byte, error) { return one, nil, pauseErr })
	pdktest.Override(h, abi.SandboxUpdate, func(change abi.SandboxChange, _ []byte) (abi.NamedSandbox, []byte, error) {
		maps.Copy(one.Labels, change.Labels)
		return one, nil, nil
	})
	session := sessionInput{Session: "sb-1.7"}
	expect(t, h.Call("stop", session), 200, "could not be saved: the disk is full")
	expect(t, h.Call("get_session", session), 200, `"sandhost.hint":"the sandbox was stopped`)

	pauseErr = nil
	if reply := h.Call("stop", session); reply.Status != 200 || strings.Contains(string(reply.Body), "sandhost.hint") {
		t.Errorf("after a stop that kept the memory: %d %s", reply.Status, reply.Body)
	}
	one.Hint = "another runsc"
	expect(t, h.Call("get_session", session), 200, `"sandhost.hint":"another runsc"`)
}
