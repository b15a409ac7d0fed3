// Package frameworks_test runs the examples of agent frameworks, unmodified, against a real server.
package frameworks_test

import (
	"bytes"
	"context"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

const token = "token-of-the-frameworks-tests"

// patience only keeps a broken example from hanging.
const patience = 8 * time.Minute

// noTelemetry keeps each framework from reporting to its makers.
var noTelemetry = []string{"OPENAI_AGENTS_DISABLE_TRACING=1", "HARBOR_TELEMETRY=off", "HF_HUB_DISABLE_TELEMETRY=1", "HF_HUB_OFFLINE=1"}

func example(elem ...string) string {
	return filepath.Join(append([]string{harness.Root(), "examples"}, elem...)...)
}

// installed returns the path of a program in a framework's environment.
func installed(t *testing.T, framework, program string) string {
	t.Helper()
	if _, err := os.Stat(harness.Tools("frameworks", "installed")); err != nil {
		harness.Missing(t, "the agent frameworks, which tools/frameworks.sh installs")
	}
	return harness.Tools("frameworks", framework, "bin", program)
}

// e2bEnv returns the variables that "sandhost env e2b" exports, and stops the test unless
// they all lead to loopback: the SDK's defaults are E2B's own service.
func e2bEnv(t *testing.T, s *harness.Server, token string) []string {
	t.Helper()
	command := harness.Command(t, s.Dir, "env", "e2b", "--url", s.URL)
	command.Env = append(command.Env, "AUTH_TOKEN="+token)
	exports, err := command.Output()
	if err != nil {
		t.Fatalf("sandhost env e2b: %v\n%s", err, exports)
	}
	env := strings.Fields(run(t, nil, "sh", "-c", string(exports)+"\nenv | grep ^E2B_"))
	values := map[string]string{}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	for _, address := range []string{values["E2B_API_URL"], values["E2B_SANDBOX_URL"], "http://" + values["E2B_DOMAIN"]} {
		if u, err := url.Parse(address); err != nil || !net.ParseIP(u.Hostname()).IsLoopback() && u.Hostname() != "localhost" {
			t.Fatalf("the SDK would call %q, which is not loopback", address)
		}
	}
	return env
}

// run returns a program's stdout. Of the tester's environment the program gets only PATH.
func run(t *testing.T, env []string, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = t.TempDir(), &stderr
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + cmd.Dir, "PYTHONPYCACHEPREFIX=" + harness.Tools("cache", "pyc")}, noTelemetry...)
	cmd.Env = append(cmd.Env, env...)
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", filepath.Base(program), args, err, stdout, &stderr)
	}
	return string(stdout)
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func wantNoSandboxes(t *testing.T, s *harness.Server) {
	t.Helper()
	if reply := s.Get(t, "/v1/sandboxes").OK(); reply.Len("data.sandboxes") != 0 {
		t.Errorf("sandboxes are left: %v", reply.At("data.sandboxes"))
	}
}
