package httpapi

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/route"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/share"
)

const (
	operatorToken = "operator-secret"
	// oneToken is that of the sandbox "one".
	oneToken = "sbt_one"
)

// fakeSandboxes has the default sandbox, and "one" and "two" with the ids sb-1 and sb-2.
type fakeSandboxes struct {
	// used lists what has been woken, and leases counts what has not been left.
	used   []string
	leases atomic.Int64
}

func (*fakeSandboxes) IDOf(name string) string {
	return map[string]string{"default": "default", "one": "sb-1", "sb-1": "sb-1", "two": "sb-2", "sb-2": "sb-2"}[name]
}

func (f *fakeSandboxes) Resolve(_ principal.Principal, name string) (string, error) {
	if id := f.IDOf(name); id != "" {
		return id, nil
	}
	return "", abi.Errorf(abi.CodeNotFound, "there is no sandbox %q", name)
}

func (*fakeSandboxes) TeamOf(string) string { return "" }

func (*fakeSandboxes) KnowsTeam(string) bool { return false }

func (*fakeSandboxes) PublicID(id string) string { return id }

func (f *fakeSandboxes) Use(name string, passive bool) (*sandbox.Sandbox, func(), error) {
	id := f.IDOf(name)
	if id == "" {
		return nil, nil, abi.Errorf(abi.CodeNotFound, "there is no sandbox %q", name)
	} else if !passive {
		f.used = append(f.used, id)
	}
	f.leases.Add(1)
	return &sandbox.Sandbox{ID: id}, func() { f.leases.Add(-1) }, nil
}

// fakePlugins is a set of plugins whose handlers all answer with their sandbox's id.
type fakePlugins struct {
	routes route.Table[broker.Endpoint]
	refs   atomic.Int64
	// hold, unless it is nil, delays each reply until it is closed.
	hold chan struct{}
	// These are of the last request that was started.
	request  broker.Request
	caller   principal.Principal
	streamed string
}

func (f *fakePlugins) Current() PluginSet { f.refs.Add(1); return f }
func (f *fakePlugins) Release()           { f.refs.Add(-1) }

func (*fakePlugins) Sites() []*broker.Site { return nil }

func (f *fakePlugins) Find(method, path string) route.Match[broker.Endpoint] {
	return f.routes.Find(method, path)
}

func (f *fakePlugins) Start(ctx context.Context, r broker.Request) (Pending, error) {
	f.request, f.caller = r, principal.FromContext(ctx)
	if r.Body != nil {
		data, err := io.ReadAll(r.Body)
		if err != nil {
			return nil, err
		}
		f.streamed = string(data)
	}
	return fakePending{f.hold, r.Sandbox.ID}, nil
}

type fakePending struct {
	hold      chan struct{}
	sandboxID string
}

func (p fakePending) Finish(_ context.Context, client broker.Client) error {
	if p.hold != nil {
		<-p.hold
	}
	client.Reply(http.StatusOK, nil, func(w io.Writer) error {
		_, err := fmt.Fprintf(w, "plugin in %s", p.sandboxID)
		return err
	})
	return nil
}

// api is the chain over fakes.
type api struct {
	http.Handler
	t         *testing.T
	opts      Options
	plugins   *fakePlugins
	sandboxes *fakeSandboxes
}

// newAPI returns a chain with the operator's token, or with "" none. The test fails if a request leaves anything held.
func newAPI(t *testing.T, token string) *api {
	a := &api{t: t, plugins: &fakePlugins{}, sandboxes: &fakeSandboxes{}}
	guard := &Guard{
		Auth:      config.Auth{Token: token, TicketTTL: config.Duration(time.Minute), AllowedOrigins: []string{"https://app.example"}},
		SandboxOf: func(token string) string { return map[string]string{oneToken: "sb-1"}[token] },
	}
	own := func(_ *Guard, c *Call) error { return c.Data("own") }
	routes := Bind(append(GuardRoutes(),
		&Route[*Guard]{Route: Get("/public", ""), Public: true, Serve: own},
		&Route[*Guard]{Route: Get("/server", ""), Server: true, Serve: own},
		&Route[*Guard]{Route: Get("/shared/{id}", ""), Server: true, Shared: true, Serve: own},
		&Route[*Guard]{Route: Get("/passive", ""), Passive: true, Serve: own},
	), guard)
	add := func(e broker.Endpoint) {
		if err := a.plugins.routes.Add(e.Route.Method, e.Route.Path, "the test", e); err != nil {
			t.Fatal(err)
		}
	}
	for _, r := range Describe(routes) {
		add(broker.Endpoint{Route: r})
	}
	for _, r := range []*manifest.Route{
		{Method: "POST", Path: "/run/{id}", Headers: []string{"X-Note", "X-Other"}},
		{Method: "POST", Path: "/create", Creates: true, SnapshotField: "source.id"},
		{Method: "PUT", Path: "/upload", Body: manifest.BodyRaw},
		{Method: "GET", Path: "/socket", WebSocket: true},
	} {
		if err := r.CompileInput(); err != nil {
			t.Fatal(err)
		}
		add(broker.Endpoint{Plugin: "fake", Route: r, TokenHeaders: []string{"X-Plugin-Key"}})
	}
	a.opts = Options{
		Plugins: a.plugins, Sandboxes: a.sandboxes, Guard: guard, Log: slog.New(slog.DiscardHandler), Routes: routes,
		MaxBody: 64 << 10, MaxUpload: 128 << 10, BodyTime: time.Minute, SpoolDir: t.TempDir(),
		Requests: share.New(4), Memory: share.New(1 << 20), Spool: share.Each(1 << 20),
	}
	var err error
	if a.Handler, err = New(a.opts); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		held := [...]int64{a.plugins.refs.Load(), a.sandboxes.leases.Load(), a.opts.Requests.Used(), a.opts.Memory.Used()}
		if held != [4]int64{} {
			t.Errorf("sets, leases, requests and bytes still held: %v", held)
		}
	})
	return a
}

// do serves "METHOD PATH" in memory. Headers are names and values in turn.
func (a *api) do(ctx context.Context, line, body string, headers ...string) reply {
	method, path, _ := strings.Cut(line, " ")
	r := httptest.NewRequestWithContext(ctx, method, path, strings.NewReader(body))
	r.Host = "localhost"
	for i := 0; i < len(headers); i += 2 {
		if r.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			r.Host = headers[i+1]
		}
	}
	w := httptest.NewRecorder()
	a.ServeHTTP(w, r)
	return reply{w, a.t, line}
}

// as is do with a bearer token.
func (a *api) as(token, line, body string) reply {
	return a.do(a.t.Context(), line, body, "Authorization", "Bearer "+token)
}

type reply struct {
	*httptest.ResponseRecorder
	t    *testing.T
	line string
}

func (r reply) want(status int, text string) reply {
	r.t.Helper()
	if r.Code != status || !strings.Contains(r.Body.String(), text) {
		r.t.Errorf("%s: got %d %s, want %d with %q", r.line, r.Code, r.Body, status, text)
	}
	return r
}
