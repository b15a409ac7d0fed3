package e2b_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// These tests need more of a server than an SDK can arrange, so they send the SDKs' requests by hand.

type reference struct{ id, token, domain, path string }

func createByHand(t *testing.T, s *harness.Server, body harness.J, headers ...string) reference {
	t.Helper()
	reply := s.Do(t, "POST", "/e2b/v2/sandboxes", body, headers...)
	wantStatus(t, reply, 201)
	id := reply.Text("sandboxID")
	return reference{id, reply.Text("envdAccessToken"), reply.Text("domain"), "/e2b/sandboxes/" + id}
}

func wantStatus(t *testing.T, reply harness.Reply, status int) harness.Reply {
	t.Helper()
	if reply.Status != status {
		t.Fatalf("got %d, want %d: %s", reply.Status, status, reply.Body)
	}
	return reply
}

func (r reference) health(t *testing.T, s *harness.Server, token string) harness.Reply {
	t.Helper()
	return s.Do(t, "GET", "/health", nil, "E2b-Sandbox-Id", r.id, "E2b-Sandbox-Port", "49983", "X-Access-Token", token)
}

func (r reference) exec(t *testing.T, s *harness.Server, command string) string {
	t.Helper()
	return s.Post(t, "/sandboxes/"+r.id+"/v1/bash/exec", harness.J{"command": command}).OK().Text("data.stdout")
}

func TestControlWithNoToken(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{Config: "[sandboxes]\nmax_network = { mode = \"none\" }"}).Server
	s.CheckReplies(t)
	base := harness.J{"templateID": "base"}

	t.Run("a sandbox needs its own token", func(t *testing.T) {
		b, other := createByHand(t, s, base), createByHand(t, s, base)
		for token, status := range map[string]int{b.token: 204, "": 401, "wrong": 401, other.token: 403} {
			wantStatus(t, b.health(t, s, token), status)
		}
		wantStatus(t, s.Do(t, "GET", "/health", nil, "Host", "49983-"+b.id+"."+b.domain, "X-Access-Token", b.token), 204)
	})
	t.Run("other sandboxes are out of reach", func(t *testing.T) {
		id := s.Post(t, "/v1/sandboxes", harness.J{}).Text("data.id")
		wantStatus(t, s.Do(t, "DELETE", "/e2b/sandboxes/"+id, nil), 404)
		wantStatus(t, s.Do(t, "GET", "/", nil, "Host", "3000-"+id+".localhost"), 502).Has("detail", "has such host names")
	})
	t.Run("a port's host name has nothing of the API", func(t *testing.T) {
		b := createByHand(t, s, base)
		wantStatus(t, s.Do(t, "GET", "/v1/sandboxes", nil, "Host", "3000-"+b.id+"."+b.domain), 502)
		wantStatus(t, s.Do(t, "GET", "/v1/sandbox", nil, "Host", strings.TrimPrefix(b.domain, "localhost:")+"-"+b.id+"."+b.domain), 403)
	})
	t.Run("retention deletes a paused sandbox", func(t *testing.T) {
		b := createByHand(t, s, harness.J{"templateID": "base", "pausedRetentionSeconds": 1})
		wantStatus(t, s.Post(t, b.path+"/pause", nil), 204)
		harness.Eventually(t, "the deletion", func() bool { return s.Get(t, b.path).Status == http.StatusNotFound })
	})
	t.Run("bad input has E2B's shape", func(t *testing.T) {
		for _, body := range []harness.J{{}, {"templateID": "base", "timeout": -1}, {"templateID": "base", "network": harness.J{"newRule": true}}} {
			if reply := s.Post(t, "/e2b/v2/sandboxes", body); reply.Status/100 != 4 || reply.Int("code") != reply.Status {
				t.Errorf("%v gives %d: %s", body, reply.Status, reply.Body)
			}
		}
	})
	t.Run("an image is a template", func(t *testing.T) {
		s.ImportSystem(t, harness.BusyBox)
		b := createByHand(t, s, harness.J{"templateID": harness.BusyBox})
		s.Get(t, "/v1/sandboxes/"+b.id).OK().Has("data.image", harness.BusyBox)
	})
}

func TestThePortsDomain(t *testing.T) {
	t.Parallel()
	harness.Need(t, "openssl")
	const network = "[sandboxes]\nmax_network = { mode = \"none\" }\n"
	request := harness.J{"templateID": "base", "network": harness.J{"httpsPorts": []int{8443}}}
	s := start(t, harness.Options{Token: token, Config: network}).Server
	harness.Contains(t, createByHand(t, s, request, "Host", "api.example.com").domain, "ports-public-url.invalid")

	s = start(t, harness.Options{Token: token, Config: network + "[ports]\npublic_url = \"https://*.ports.example.com\""}).Server
	b := createByHand(t, s, request)
	if b.domain != "ports.example.com" {
		t.Errorf("the domain is %q", b.domain)
	}
	b.exec(t, s, `openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=x -keyout pem -out pem
echo served > page; openssl s_server -accept 8443 -cert pem -WWW >/dev/null 2>&1 &`)
	harness.Eventually(t, "the page", func() bool {
		return string(s.Do(t, "GET", "/page", nil, "Host", "8443-"+b.id+"."+b.domain, "Authorization", "").Body) == "served\n"
	})
}

func TestARestartKeepsEachSandboxsState(t *testing.T) {
	t.Parallel()
	const config = "[sandboxes]\nmax_running = 2\nmax_network = { mode = \"none\" }"
	first := start(t, harness.Options{Config: config}).Server
	paused, running := createByHand(t, first, harness.J{"templateID": "base"}), createByHand(t, first, harness.J{"templateID": "base"})
	paused.exec(t, first, "echo kept > file")
	wantStatus(t, first.Post(t, paused.path+"/pause", nil), 204)
	first.Stop(t)

	s := start(t, harness.Options{Config: config, Args: []string{"--data-dir", first.DataDir}}).Server
	s.Get(t, paused.path).Has("state", "paused")
	s.Get(t, running.path).Has("state", "running")
	wantStatus(t, s.Post(t, running.path+"/connect", nil), 200)
	wantStatus(t, running.health(t, s, running.token), 204)
	wantStatus(t, paused.health(t, s, paused.token), 502)

	// One that finds no room stays paused, so that no timeout deletes it.
	third := createByHand(t, s, harness.J{"templateID": "base"})
	wantStatus(t, s.Post(t, paused.path+"/connect", nil), 429)
	s.Get(t, paused.path).Has("state", "paused")
	wantStatus(t, s.Do(t, "DELETE", third.path, nil), 204)
	wantStatus(t, s.Post(t, paused.path+"/connect", nil), 201).Has("envdAccessToken", paused.token)
	harness.Contains(t, paused.exec(t, s, "cat file"), "kept")
}
