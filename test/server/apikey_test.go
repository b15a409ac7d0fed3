package server_test

import (
	"maps"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sandhost/sandhost/test/harness"
)

func TestSandboxAPIKeyIsTheToken(t *testing.T) {
	t.Parallel()
	const key = "the+key/of=tests"
	s := harness.Start(t, harness.Options{Env: []string{"SANDBOX_API_KEY=" + key}, Args: []string{"--log-level", "debug"}, Config: `sandbox.pass_env = ["*"]`})
	exec(t, s).Fails(401)
	exec(t, s, "X-AIO-API-Key", "wrong").Fails(401)
	s.Get(t, "/v1/bash/sessions?api_key=wrong").Fails(401)
	exec(t, s, "Authorization", "Bearer "+key).OK()
	exec(t, s, "X-AIO-API-Key", key, "Authorization", "Bearer a proxy's own").OK()
	query := "?api_key=" + url.QueryEscape(key)
	s.Do(t, "GET", "/auth", nil, "X-Original-URI", "/page"+query).Has("status", "ok")
	s.Post(t, "/v1/bash/exec"+query, J{"command": "env | grep -c of=tests"}).OK(J{"stdout": "0\n"})

	client := harness.Command(t, s.Dir, "exec", "--url", s.URL, "echo", "hello")
	client.Env = append(client.Env, "SANDBOX_API_KEY="+key)
	if output, err := client.CombinedOutput(); err != nil || string(output) != "hello\n" {
		t.Errorf("the client gave %v: %s", err, output)
	}
	both := harness.Command(t, s.Dir, "check")
	both.Env = append(both.Env, "SANDBOX_API_KEY=one", "AUTH_TOKEN=another")
	if output, err := both.CombinedOutput(); err == nil || !strings.Contains(string(output), "they differ") {
		t.Errorf("two tokens gave %v: %s", err, output)
	}
	if s.Stop(t); strings.Contains(s.Log(), "of=tests") || strings.Contains(s.Log(), "of%3Dtests") {
		t.Errorf("the key is in the log:\n%s", s.Log())
	}
}

func TestADeletedSandboxsTokenIsRefusedWithAuthOff(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Isolation: "virtual"})
	old := s.Post(t, "/v1/sandboxes", J{"name": "build"}).OK().Text("data.token")
	s.Do(t, "DELETE", "/v1/sandboxes/build", nil).OK()
	current := s.Post(t, "/v1/sandboxes", J{"name": "build"}).OK().Text("data.token")
	const path = "/sandboxes/build/v1/sandbox"
	s.Do(t, "GET", path, nil, "Authorization", "Bearer "+old).Fails(401, "deleted")
	s.Do(t, "GET", "/v1/sandboxes", nil, "X-AIO-API-Key", old).Fails(401)
	s.Get(t, path+"?api_key="+old).Fails(401)
	s.Get(t, path+"?api_key="+current).OK()
	s.Get(t, "/v1/sandboxes?api_key="+current).Fails(403)
	s.Do(t, "GET", path, nil, "Authorization", "Bearer an SDK's placeholder").OK()
}

func TestJWTsFollowTheirRFCs(t *testing.T) {
	t.Parallel()
	key, public := newKey()
	s := harness.Start(t, harness.Options{Isolation: "virtual", Env: []string{"JWT_PUBLIC_KEY=" + string(public)}})
	now := time.Now().Unix()
	for _, c := range []struct {
		header, claims J
		complaint      string
	}{
		{claims: J{"nbf": now + 2, "iat": now + 2, "exp": float64(now) + 3600.5}},
		{header: J{"kid": "any", "unknown": 1}},
		{header: J{"crit": []string{"unknown"}, "unknown": 1}, complaint: "crit"},
		{header: J{"crit": []string{}}, complaint: "crit"},
		{claims: J{"aud": "another"}, complaint: "auth.jwt_audience"},
		{claims: J{"aud": []string{}}, complaint: "auth.jwt_audience"},
		{claims: J{"nbf": now + 3600}, complaint: "not valid yet"},
		{claims: J{"nbf": 1e30}, complaint: "refused"},
		{claims: J{"exp": now - 60}, complaint: "expired"},
		{claims: J{"exp": 0}, complaint: "expired"},
		{claims: J{"exp": "never"}, complaint: "exp"},
		{claims: J{"exp": nil}, complaint: "exp"},
	} {
		claims := jwt.MapClaims{"sub": "agent"}
		unsigned := jwt.NewWithClaims(jwt.SigningMethodRS256, claims)
		maps.Copy(claims, c.claims)
		maps.Copy(unsigned.Header, c.header)
		reply := s.Do(t, "GET", "/auth", nil, "Authorization", "Bearer "+must(unsigned.SignedString(key)))
		if c.complaint == "" {
			reply.Has("subject", "agent")
		} else {
			reply.Fails(401, c.complaint)
		}
	}
}
