// Package client tests sandhost's exec, run, attach and cp against a real server.
package client

import (
	"bytes"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

const (
	token = "token-of-the-client-tests"
	// failed is the exit code of the client's own failures.
	failed = 125
	// patience only keeps a broken test from hanging.
	patience = 2 * time.Minute
)

// user is a local folder from which the client reaches a server.
type user struct {
	t        *testing.T
	server   *harness.Server
	dir, url string
}

func startServer(t *testing.T, config string) *harness.Server {
	t.Helper()
	return harness.Start(t, harness.Options{Token: token, Config: config})
}

func newUser(t *testing.T, server *harness.Server) *user {
	return &user{t: t, server: server, dir: t.TempDir(), url: server.URL}
}

// scenario runs a subtest as a new user.
func scenario(t *testing.T, server *harness.Server, name string, test func(*testing.T, *user)) {
	t.Run(name, func(t *testing.T) { test(t, newUser(t, server)) })
}

func (u *user) local(name string) string  { return filepath.Join(u.dir, name) }
func (u *user) remote(name string) string { return filepath.Join(u.server.Workspace, name) }

// process is a run of the client.
type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr capture
}

func (u *user) command(args ...string) *process {
	p := &process{Cmd: harness.Command(u.t, u.dir, args...), t: u.t}
	p.Env = append(p.Env, "SANDBOX_BASE_URL="+u.url, "AUTH_TOKEN="+token)
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	if err := p.Start(); err != nil {
		p.t.Fatal(err)
	}
	watchdog := time.AfterFunc(patience, func() { _ = p.Process.Kill() })
	p.t.Cleanup(func() {
		watchdog.Stop()
		_ = p.Process.Kill() // it has usually ended
	})
	return p
}

// exits runs the client to its end, and asserts its exit code.
func (p *process) exits(code int) *process {
	p.t.Helper()
	if p.Process == nil {
		p.start()
	}
	if err := p.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		p.t.Fatal(err)
	}
	if p.ProcessState.ExitCode() != code {
		p.t.Fatalf("%.300q: %v, want code %d\nstdout: %.1000q\nstderr: %.1000s", p.Args[1:], p.ProcessState, code, &p.stdout, &p.stderr)
	}
	return p
}

func (p *process) prints(stdout, stderr string) {
	p.t.Helper()
	if p.stdout.String() != stdout || p.stderr.String() != stderr {
		p.t.Errorf("%.300q printed %.300q and %.300q, want %.300q and %.300q", p.Args[1:], &p.stdout, &p.stderr, stdout, stderr)
	}
}

// fails asserts a failure of the client's own, told in one line.
func (p *process) fails(text string) {
	p.t.Helper()
	said := p.exits(failed).stderr.String()
	if !strings.HasPrefix(said, "sandhost: ") || strings.Count(said, "\n") != 1 || !strings.Contains(said, text) || strings.Contains(said, token) {
		p.t.Errorf("%q said %q, want one line with %q", p.Args[1:], said, text)
	}
}

// capture is output that a test may read while it grows.
type capture struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (c *capture) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.data.Write(p)
}

func (c *capture) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.data.String()
}

func (c *capture) await(t *testing.T, text string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("the output so far: %q", c)
		}
	}()
	harness.Eventually(t, "the output has "+text, func() bool { return strings.Contains(c.String(), text) })
}

// through puts a gateway with a path prefix between the user and the server.
func (u *user) through(serve func(w http.ResponseWriter, r *http.Request, server http.Handler)) {
	target, err := url.Parse(u.server.URL)
	if err != nil {
		u.t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	gateway := httptest.NewServer(http.StripPrefix("/box", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(w, r, proxy) })))
	u.t.Cleanup(gateway.Close)
	u.url = gateway.URL + "/box/"
}

func TestConnecting(t *testing.T) {
	t.Parallel()
	server := startServer(t, "")
	u := newUser(t, server)
	as := func(token string, args ...string) *process {
		p := u.command(args...)
		p.Env = append(p.Env, "AUTH_TOKEN="+token)
		return p
	}
	as("", "exec", "true").fails("wants a token")
	as("wrong", "exec", "true").fails("refused the token")
	as("wrong", "cp", ":a", "a").fails("refused the token")
	harness.WriteFile(t, u.local("token"), token+"\n")
	as("wrong", "exec", "--token-file", "token", "echo", "in").exits(0).prints("in\n", "")
	u.command("exec", "--token-file", "absent", "true").fails("reading the token")
	u.command("exec", "--url", "ftp"+strings.TrimPrefix(server.URL, "http"), "true").fails("must be like")
	u.command("exec", "--url", server.URL+"?token="+token, "true").fails("may not have")
	u.command("exec").fails("needs a command")
	u.command("exec", "--timeout", "soon", "true").exits(failed)

	u.through(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = w.Write([]byte("<html>")) })
	u.command("exec", "true").fails("does not answer as Sandhost does")
	u.command("exec", "--url", server.URL, "true").exits(0)
	u.through(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
	u.command("exec", "true").fails("no answer from " + strings.TrimSuffix(u.url, "/"))
}
