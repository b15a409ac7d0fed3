package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

const token = "a-long-enough-token"

func exec(t *testing.T, s *harness.Server, headers ...string) harness.Reply {
	t.Helper()
	return s.Do(t, "POST", "/v1/bash/exec", J{"command": "true"}, headers...)
}

// upgrade returns the status with which the shell's WebSocket is answered.
func upgrade(t *testing.T, s *harness.Server, header http.Header) int {
	t.Helper()
	conn, response, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(s.URL, "http")+"/v1/shell/ws", header)
	if response == nil {
		t.Fatal(err)
	}
	if _ = response.Body.Close(); conn != nil {
		_ = conn.Close()
	}
	return response.StatusCode
}

func TestListeningBeyondLoopbackWithoutAuthIsRefused(t *testing.T) {
	t.Parallel()
	for _, address := range []string{"0.0.0.0:0", ":0", "[::]:0"} {
		output, err := harness.Command(t, t.TempDir(), "serve", "--listen", address).CombinedOutput()
		if err == nil || !strings.Contains(string(output), "--allow-remote-without-auth") || !strings.Contains(string(output), "AUTH_TOKEN") {
			t.Errorf("%s: %v: %s", address, err, output)
		}
	}
	// The one without a token has no executor, so it offers the network nothing to run.
	var harmless strings.Builder
	for _, name := range harness.Bundled(t) {
		harmless.WriteString("plugins." + name + ".enabled = false\n")
	}
	open := harness.Start(t, harness.Options{Config: harmless.String(), Args: []string{"--listen", "0.0.0.0:0", "--allow-remote-without-auth"}})
	open.Get(t, "/healthz").OK()

	guarded := harness.Start(t, harness.Options{Config: harmless.String(), Token: token, Args: []string{"--listen", "0.0.0.0:0"}})
	guarded.Do(t, "GET", "/v1/sandbox", nil, "Authorization", "", "Host", "sandbox.example").Fails(401, "token")
}

func TestForeignOriginOrReboundHostWithoutTokenIs403(t *testing.T) {
	t.Parallel()
	for _, token := range []string{"", token} {
		s := harness.Start(t, harness.Options{Token: token})
		for _, c := range [][3]string{
			{"Origin", "https://elsewhere.example", "allowed_origins"},
			{"Origin", "http://127.0.0.1:1", "allowed_origins"},
			{"Origin", "null", "allowed_origins"},
			{"Sec-Fetch-Site", "cross-site", "allowed_origins"},
			{"Host", "rebound.example:8080", "allowed_hosts"},
			{"Host", "localhost.rebound.example", "allowed_hosts"},
		} {
			// With auth off, a token that is sent anyway must open nothing.
			exec(t, s, "Authorization", "Bearer made-up", c[0], c[1]).Fails(403, c[2])
			if status := upgrade(t, s, http.Header{c[0]: {c[1]}}); status != 403 {
				t.Errorf("a WebSocket with %s %s gets %d", c[0], c[1], status)
			}
		}
		exec(t, s, "Authorization", "", "Host", "rebound.example", "Origin", "http://rebound.example").Fails(403)
	}
}

func TestOwnOriginAndListedNamesNeedNoToken(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: "[auth]\nallowed_hosts = [\"sandbox\"]\nallowed_origins = [\"https://app.example\"]"})
	exec(t, s, "Origin", s.URL).OK()
	exec(t, s, "Authorization", "Bearer sent-anyway").OK()
	for _, host := range []string{"localhost:8080", "[::1]:8080", "sandbox:8080"} {
		exec(t, s, "Host", host).OK()
	}
	if status := upgrade(t, s, http.Header{"Origin": {s.URL}}); status != 101 {
		t.Errorf("a WebSocket from our own origin gets %d", status)
	}
	preflight := s.Do(t, "OPTIONS", "/v1/bash/exec", nil, "Origin", "https://app.example", "Access-Control-Request-Headers", "content-type")
	for _, r := range []harness.Reply{preflight, exec(t, s, "Origin", "https://app.example").OK()} {
		if r.Status > 299 || r.Header.Get("Access-Control-Allow-Origin") != "https://app.example" {
			t.Errorf("%d %v", r.Status, r.Header)
		}
	}
}

func TestValidTokenBehindAProxyThatRewritesHostIsAccepted(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Token: token})
	exec(t, s, "Host", "upstream.internal", "Origin", "https://public.example").OK()
	header := http.Header{"Host": {"upstream.internal"}, "Origin": {"https://public.example"}, "Authorization": {"bearer " + token}}
	if status := upgrade(t, s, header); status != 101 {
		t.Errorf("a WebSocket gets %d", status)
	}
	s.Do(t, "GET", "/v1/shell/terminal-url", nil, "X-Forwarded-Host", "public.example", "X-Forwarded-Proto", "https").OK().Has("data", "https://public.example/terminal?")
}

func TestTokenIsRequiredEverywhereButHealth(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Token: token, Args: []string{"--log-level", "debug"}})
	for _, header := range []string{"", "Bearer", "Bearer " + token + "x", "Basic " + token, token} {
		exec(t, s, "Authorization", header).Fails(401, "Authorization: Bearer")
	}
	s.Do(t, "GET", "/no/such/route?token="+token, nil, "Authorization", "").Fails(401)
	s.Do(t, "GET", "/healthz", nil, "Authorization", "").OK()
	if status := upgrade(t, s, nil); status != 401 {
		t.Errorf("a WebSocket gets %d", status)
	}
	if s.Stop(t); strings.Contains(s.Log(), token) || !strings.Contains(s.Log(), "status=401") {
		t.Errorf("the log is:\n%s", s.Log())
	}
}
