package httpapi

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

func TestWhoReachesWhat(t *testing.T) {
	for _, c := range []struct {
		line string
		// These are the statuses for no token, the operator's, the token of "one", and a process inside "one".
		stranger, operator, holder, inside int
	}{
		{"GET /public", 200, 200, 200, 200},
		{"POST /run/x", 401, 200, 403, 200},
		{"POST /sandboxes/one/run/x", 401, 200, 200, 200},
		{"POST /sandboxes/sb-1/run/x", 401, 200, 200, 200},
		{"POST /sandboxes/%6Fne/run/x", 401, 200, 200, 200},
		{"POST /sandboxes/two/run/x", 401, 200, 403, 403},
		{"POST /sandboxes/default/run/x", 401, 200, 403, 403},
		{"POST /sandboxes/gone/run/x", 401, 404, 403, 403},
		{"GET /server", 401, 200, 403, 403},
		{"GET /sandboxes/one/server", 401, 404, 403, 403},
		{"GET /shared/one", 401, 200, 200, 200},
		{"GET /shared/two", 401, 200, 403, 403},
		{"GET /nowhere", 401, 404, 404, 404},
		{"GET /run/x", 401, 405, 405, 405},
	} {
		t.Run(c.line, func(t *testing.T) {
			a := newAPI(t, operatorToken)
			inside := FromInside(t.Context(), &sandbox.Sandbox{ID: "sb-1"})
			a.do(t.Context(), c.line, "").want(c.stranger, "")
			a.as("wrong", c.line, "").want(c.stranger, "")
			a.do(inside, c.line, "").want(c.inside, "")
			a.do(inside, c.line, "", "Authorization", "Bearer "+operatorToken).want(c.inside, "")
			if a.as(oneToken, c.line, "").want(c.holder, ""); slices.ContainsFunc(a.sandboxes.used, func(id string) bool { return id != "sb-1" }) {
				t.Errorf("a caller who may not use them woke %v", a.sandboxes.used)
			}
			a.as(operatorToken, c.line, "").want(c.operator, "")
		})
	}
}

func TestWithoutAuth(t *testing.T) {
	a := newAPI(t, "")
	a.do(t.Context(), "GET /server", "").want(200, "own")
	a.do(t.Context(), "GET /auth", "").want(200, `"subject":"anonymous"`)
	a.do(t.Context(), "GET /server", "", "Origin", "https://other.example").want(403, "another origin")
	a.do(t.Context(), "GET /server", "", "Sec-Fetch-Site", "cross-site").want(403, "another origin")
	a.do(t.Context(), "GET /server", "", "Host", "rebound.example").want(403, "host name")
	a.as(oneToken, "GET /server", "").want(403, "good only for")
	a.as("sbt_deleted", "POST /run/x", "").want(401, "may have been deleted")
}

func TestPreflightNeedsNoToken(t *testing.T) {
	a := newAPI(t, operatorToken)
	got := a.do(t.Context(), "OPTIONS /run/x", "", "Origin", "https://app.example").want(204, "")
	if origin := got.Header().Get("Access-Control-Allow-Origin"); origin != "https://app.example" {
		t.Errorf("the allowed origin is %q", origin)
	}
	a.do(t.Context(), "OPTIONS /run/x", "", "Origin", "https://other.example").want(403, "another origin")
}

func TestAPluginGetsTheRequestWithoutTokens(t *testing.T) {
	a := newAPI(t, operatorToken)
	line := "POST /sandboxes/one/run/x?n=1&api_key=" + oneToken
	a.do(t.Context(), line, `{"a":1}`, "X-Note", "hello", "X-Other", "Bearer "+operatorToken, "X-Unlisted", "1").want(200, "plugin in sb-1")
	got := a.plugins.request
	if string(got.Input.JSON) != `{"a":1}` || got.Input.Query.Encode() != "n=1" || got.Input.Params["id"] != "x" {
		t.Errorf("the input is %+v", got.Input)
	}
	if len(got.Headers) != 1 || got.Headers["X-Note"] != "hello" || got.BaseURL != "http://localhost/sandboxes/sb-1" {
		t.Errorf("the request is %+v", got.Request)
	}
	if id, _ := a.plugins.caller.SandboxID(); id != "sb-1" || a.plugins.caller.Address == "" {
		t.Errorf("the caller is %+v", a.plugins.caller)
	}
}

func TestAPluginsTokenHeaderCountsOnlyOnItsRoutes(t *testing.T) {
	a := newAPI(t, operatorToken)
	a.do(t.Context(), "POST /run/x", "", "X-Plugin-Key", operatorToken).want(200, "plugin in default")
	a.do(t.Context(), "GET /server", "", "X-Plugin-Key", operatorToken).want(401, "")
	a.do(t.Context(), "GET /server", "", manifest.KeyHeader, operatorToken).want(200, "own")
}

func TestOnlyRoutesThatWorkInASandboxWakeIt(t *testing.T) {
	a := newAPI(t, operatorToken)
	for _, line := range []string{"GET /public", "GET /server", "GET /shared/one", "GET /sandboxes/one/passive"} {
		a.as(operatorToken, line, "").want(200, "own")
	}
	a.as(operatorToken, "POST /sandboxes/two/run/x", "").want(200, "plugin in sb-2")
	if !slices.Equal(a.sandboxes.used, []string{"sb-2"}) {
		t.Errorf("woke %v", a.sandboxes.used)
	}
}

func TestASandboxThatIsBeingDeletedStillReachesItsAPI(t *testing.T) {
	newAPI(t, operatorToken).do(FromInside(t.Context(), &sandbox.Sandbox{ID: "sb-unlisted"}), "POST /run/x", "").want(200, "plugin in sb-unlisted")
}

func TestTickets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAPI(t, operatorToken)
		issue := func() string {
			var issued struct{ Ticket string }
			if err := json.Unmarshal(a.as(oneToken, "POST /sandboxes/one/tickets", "").want(200, "").Body.Bytes(), &issued); err != nil {
				t.Fatal(err)
			}
			return "?ticket=" + issued.Ticket
		}
		ticket := issue()
		a.do(t.Context(), "POST /sandboxes/one/tickets"+ticket, "").want(401, "")
		a.do(t.Context(), "POST /sandboxes/one/run/x"+ticket, "").want(200, "plugin in sb-1")
		a.do(t.Context(), "POST /sandboxes/one/run/x"+ticket, "").want(401, "unknown, used or expired")
		a.do(t.Context(), "POST /sandboxes/two/run/x"+issue(), "").want(403, "good only for")
		ticket = issue()
		time.Sleep(time.Minute + time.Second)
		a.do(t.Context(), "POST /sandboxes/one/run/x"+ticket, "").want(401, "unknown, used or expired")
	})
}

func TestABusySandboxLeavesRoomForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAPI(t, operatorToken)
		a.plugins.hold = make(chan struct{})
		const share = 3 // of the 4 requests
		for range share {
			go func() { a.as(operatorToken, "POST /sandboxes/one/run/x", "").want(200, "") }()
			synctest.Wait()
		}
		if sets, leases := a.plugins.refs.Load(), a.sandboxes.leases.Load(); sets != 0 || leases != share {
			t.Errorf("requests that wait for replies hold %d sets of plugins and %d leases", sets, leases)
		}
		got := a.as(operatorToken, "POST /sandboxes/sb-1/run/x", "").want(429, "limits.connections")
		if got.Header().Get("Retry-After") == "" {
			t.Error("no Retry-After")
		}
		a.as(operatorToken, "GET /sandboxes/two/passive", "").want(200, "own")
		close(a.plugins.hold)
		synctest.Wait()
	})
}

func TestBodies(t *testing.T) {
	a := newAPI(t, operatorToken)
	text := func(size int) string { return `"` + strings.Repeat("x", size-2) + `"` }
	a.as(operatorToken, "POST /run/x", text(64<<10)).want(200, "")
	a.as(operatorToken, "POST /run/x", text(64<<10+1)).want(413, "limits.request_body")
	a.as(operatorToken, "POST /run/x", strings.Repeat("[", maxDepth+1)).want(413, "nested")
	a.as(operatorToken, "PUT /upload", text(128<<10+1)).want(413, "limits.upload")
	if a.as(operatorToken, "PUT /upload", text(128<<10)).want(200, ""); a.plugins.streamed != text(128<<10) {
		t.Errorf("the plugin read %d bytes", len(a.plugins.streamed))
	}
	a.as(operatorToken, "GET /socket", "").want(426, "is a WebSocket")
}

// fakeReplicas is a cluster in which another replica has the sandbox "far". It offers each create to this one.
type fakeReplicas struct{ about Subject }

func (*fakeReplicas) Identify(_ context.Context, c Credential) (principal.Principal, bool, error) {
	return principal.Sandbox("far", "token:far"), c.SandboxToken == "sbt_far", nil
}

func (f *fakeReplicas) Route(w http.ResponseWriter, r *http.Request, about Subject, here http.Handler) (bool, error) {
	f.about = about
	if about.Creates {
		here.ServeHTTP(w, r)
		return true, nil
	} else if about.Sandbox != "far" {
		return false, nil
	}
	w.WriteHeader(http.StatusOK)
	_, err := io.WriteString(w, "forwarded")
	return true, err
}

func TestForwarding(t *testing.T) {
	a, replicas := newAPI(t, operatorToken), &fakeReplicas{}
	ctx := WithReplicas(t.Context(), replicas)
	send := func(token, line, body string) reply { return a.do(ctx, line, body, "Authorization", "Bearer "+token) }

	send("wrong", "POST /sandboxes/far/run/x", "").want(401, "")
	send(operatorToken, "POST /sandboxes/far/run/x", "").want(200, "forwarded")
	send(operatorToken, "GET /sandboxes/far/only-there", "").want(200, "forwarded")
	send("sbt_far", "POST /sandboxes/one/run/x", "").want(200, "forwarded") // its own replica judges it
	send(operatorToken, "POST /sandboxes/one/run/x", "").want(200, "plugin in sb-1")
	a.do(FromInside(ctx, &sandbox.Sandbox{ID: "sb-1"}), "POST /sandboxes/far/run/x", "").want(403, "from inside")

	const body = `{"source":{"id":"base"}}`
	send(operatorToken, "POST /create", body).want(200, "plugin in default")
	if replicas.about != (Subject{Snapshot: "base", Creates: true}) || string(a.plugins.request.Input.JSON) != body {
		t.Errorf("the create was about %+v, with the input %s", replicas.about, a.plugins.request.Input.JSON)
	}
}

func TestAReplicaVouchesOnlyForWhatThePrincipalMayDo(t *testing.T) {
	a := newAPI(t, operatorToken)
	a.do(Vouched(t.Context(), principal.Operator("token")), "GET /server", "").want(200, "own")
	a.do(Vouched(t.Context(), principal.Sandbox("sb-1", "token:sb-1")), "GET /server", "").want(403, "good only for")
	for _, line := range []string{"GET /server", "POST /run/x"} {
		a.do(Vouched(t.Context(), principal.Principal{}), line, "").want(403, "not been authenticated")
	}
}
