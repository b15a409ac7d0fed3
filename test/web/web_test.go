// Package web_test drives the terminal and the console in Chromium, and checks the routes behind them.
package web_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
	"github.com/sandhost/sandhost/web"
)

const token = "a-token-for-the-browser"

// proxy serves s below /box/, and returns its own address. Below /plain/ the
// pages are those of a build without xterm.js. /drop cuts every WebSocket.
func proxy(t *testing.T, s *harness.Server) string {
	t.Helper()
	target, err := url.Parse(s.URL)
	if err != nil {
		t.Fatal(err)
	}
	plainPages, err := web.New(nil)
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	var sockets []context.CancelFunc
	reverse := httputil.NewSingleHostReverseProxy(target)
	// Closing a page cancels its requests, which is not worth a line in the log.
	reverse.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	forward := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.RequestURI, token) {
			t.Errorf("the token is in the address %s", r.RequestURI)
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		if r.Header.Get("Upgrade") != "" {
			mu.Lock()
			sockets = append(sockets, cancel)
			mu.Unlock()
		}
		reverse.ServeHTTP(w, r.WithContext(ctx))
	})
	mux := http.NewServeMux()
	mux.Handle("/box/", http.StripPrefix("/box", forward))
	mux.Handle("/plain/", http.StripPrefix("/plain", forward))
	mux.Handle("/plain/terminal", http.StripPrefix("/plain", plainPages))
	mux.HandleFunc("/drop", func(http.ResponseWriter, *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		for _, cancel := range sockets {
			cancel()
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

// browse runs a script of browser tests against a new server.
func browse(t *testing.T, script string, opts harness.Options) {
	t.Helper()
	if _, err := os.Stat("../../web/static/xterm/xterm.js"); err != nil {
		harness.Missing(t, `xterm.js, which "make test" installs with npm`)
	}
	opts.Token = token
	browseServer(t, script, harness.Start(t, opts))
}

// browseServer is [browse] for a server that the test has started, with [token].
func browseServer(t *testing.T, script string, s *harness.Server, env ...string) {
	t.Helper()
	harness.Browse(t, script, append(env, "PROXY_URL="+proxy(t, s), "TOKEN="+token, "WORKSPACE="+s.Workspace)...)
}

func TestConsole(t *testing.T) {
	t.Parallel()
	browse(t, "console.js", harness.Options{})
}

func TestSandboxes(t *testing.T) {
	t.Parallel()
	browse(t, "sandboxes.js", harness.Options{Isolation: harness.Namespace, Config: `
		sandbox.use_cgroup = false
		templates.small = { limits.memory = "256 MiB", network.allow = ["example.com"] }
		teams.red = { max_sandboxes = 2 }
		plugins.policy.config.hold = ['deploy']`})
}

func TestDisabledAndCrashedPlugins(t *testing.T) {
	t.Parallel()
	config := "[plugins.rogue]\npath = '" + harness.Rogue(t) + "'\n"
	for _, name := range harness.Bundled(t) {
		config += "[plugins." + name + "]\nenabled = false\n"
	}
	browse(t, "plugins.js", harness.Options{Config: config})
}
