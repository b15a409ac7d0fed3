// Package e2b_test runs E2B's own SDKs against the e2b plugin.
//
// An area has two scripts: python/test_AREA.py, which runs with each Python
// SDK, and js/AREA.test.mjs.
package e2b_test

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

// token has characters that the SDKs do not accept in a key.
const token = "The-token.of_the~E2B+tests"

// patience only keeps a broken script from hanging.
const patience = 5 * time.Minute

// client is a server and all the environment that its SDKs get.
type client struct {
	*harness.Server
	env []string
}

// start starts a server, by default with namespaces, and points a client at it. env adds to the client's environment.
func start(t *testing.T, opts harness.Options, env ...string) client {
	t.Helper()
	opts.Isolation = cmp.Or(opts.Isolation, harness.Namespace)
	s := harness.Start(t, opts)
	command := harness.Command(t, s.Dir, "env", "e2b", "--url", s.URL)
	command.Env = append(command.Environ(), "AUTH_TOKEN="+opts.Token)
	exports, err := command.Output()
	if err != nil {
		t.Fatalf("sandhost env e2b: %v\n%s", err, exports)
	}
	shell := exec.CommandContext(t.Context(), "sh", "-c", string(exports)+"\nenv")
	shell.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}
	output, err := shell.Output()
	if err != nil {
		t.Fatalf("sh cannot read the exports: %v\n%s", err, exports)
	}
	c := client{s, append(strings.Split(strings.TrimSpace(string(output)), "\n"), env...)}
	c.assertLoopback(t)
	return c
}

// assertLoopback stops the test unless each address is set: the SDKs' defaults are E2B's own service.
func (c client) assertLoopback(t *testing.T) {
	t.Helper()
	for _, address := range []string{c.variable("E2B_API_URL"), c.variable("E2B_SANDBOX_URL"), "http://" + c.variable("E2B_DOMAIN")} {
		u, err := url.Parse(address)
		if err != nil || !net.ParseIP(u.Hostname()).IsLoopback() && u.Hostname() != "localhost" {
			t.Fatalf("the SDKs would call %q, which is not loopback", address)
		}
	}
}

func (c client) variable(name string) (value string) {
	for _, entry := range c.env {
		if rest, ok := strings.CutPrefix(entry, name+"="); ok {
			value = rest
		}
	}
	return value
}

// runArea runs an area's scripts, as the subtests sync, async, old and js.
func (c client) runArea(t *testing.T, area string) {
	for _, variant := range []string{"sync", "async", "old"} {
		t.Run(variant, func(t *testing.T) {
			t.Parallel()
			c.runPython(t, variant, area)
		})
	}
	t.Run("js", func(t *testing.T) {
		t.Parallel()
		c.runJS(t, area)
	})
}

// runPython runs python/test_AREA.py with the newest SDK, "sync" or "async", or with the "old" one.
func (c client) runPython(t *testing.T, variant, area string) {
	venv := "e2b"
	if variant == "old" {
		venv = "e2b-old"
	}
	if _, err := os.Stat(harness.Tools(venv, "installed")); err != nil {
		harness.Missing(t, "E2B's Python SDKs, which tools/e2b.sh installs")
	}
	env := []string{"VARIANT=" + variant, "PYTHONPYCACHEPREFIX=" + harness.Tools("cache", "pyc"), "PYTEST_ADDOPTS=" + os.Getenv("PYTEST_ADDOPTS")}
	c.run(t, env, harness.Tools(venv, "bin", "python"), "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "python/test_"+area+".py")
}

// runJS runs js/AREA.test.mjs.
func (c client) runJS(t *testing.T, area string) {
	if _, err := os.Stat(filepath.Join(harness.Root(), "test", "e2b", "node_modules", "e2b")); err != nil {
		harness.Missing(t, "E2B's JavaScript SDKs, which tools/e2b.sh installs")
	}
	node := harness.Tools("node22", "bin", "node")
	if _, err := os.Stat(node); err != nil {
		harness.Need(t, "node")
		node = "node"
	}
	harness.Contains(t, c.run(t, nil, node, "--test-reporter=tap", "js/"+area+".test.mjs"), "# fail 0")
}

func (c client) run(t *testing.T, env []string, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = filepath.Join(harness.Root(), "test", "e2b"), slices.Concat(env, c.env)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", args[len(args)-1], err, output)
	}
	t.Logf("%s", output)
	return string(output)
}
