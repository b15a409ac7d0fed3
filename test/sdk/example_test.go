package sdk

import (
	"bytes"
	"cmp"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// TestCodeExecuteExample downloads the SDK from the package index, as the example does for a user.
func TestCodeExecuteExample(t *testing.T) {
	t.Parallel()
	example := python(t, filepath.Join(harness.Root(), "examples", "code-execute", "main.py"))
	harness.NeedPython(t, "3.12")
	// Only a confined pip leaves the Python that all tests share as it is.
	server := harness.Start(t, harness.Options{Isolation: harness.Namespace, Token: token, Env: []string{"PYTHON_VERSION=3.12"}, Config: pipConfig(t)})

	server.Post(t, "/v1/bash/exec", harness.J{"command": "PIP_NO_DEPS=0 pip3.12 install -q httpx pydantic"}).OK(harness.J{"exit_code": 0})
	var stderr bytes.Buffer
	example.Env, example.Stderr = append(example.Env, "SANDBOX_BASE_URL="+server.URL, "AUTH_TOKEN="+token), &stderr
	stdout, err := example.Output()
	if err != nil {
		t.Fatalf("the example: %v\n%s%s", err, stdout, &stderr)
	}
	want := fmt.Sprintf("foo is 1\nagent-sandbox is installed\nPython 3.12 sees Sandhost %s at %s, with the workspace %s\n",
		server.Get(t, "/v1/sandbox").Text("version"), server.URL, server.Workspace)
	if string(stdout) != want {
		t.Errorf("the example printed:\n%s\nwant:\n%s", stdout, want)
	}
	for _, path := range []string{"/v1/jupyter/sessions", "/v1/shell/sessions"} {
		server.Get(t, path).OK(harness.J{"sessions": harness.J{}})
	}

	const locate = "import importlib.util as u; spec = u.find_spec('agent_sandbox'); print(spec and spec.origin)"
	server.Post(t, "/v1/bash/exec", harness.J{"command": fmt.Sprintf("python3.12 -c %q", locate)}).OK().Has("data.stdout", server.Home+"/.local/")
	outside, err := exec.CommandContext(t.Context(), harness.Tools("data", "python", "3.12", "bin", "python"), "-I", "-c", locate).CombinedOutput()
	if err != nil || string(outside) != "None\n" {
		t.Errorf("outside the sandbox the SDK is at %s (%v)", outside, err)
	}
}

// pipConfig lets the sandbox's pip reach the index that the tester's uses, which may be a private mirror.
func pipConfig(t *testing.T) string {
	t.Helper()
	configured, _ := python(t, "-m", "pip", "config", "get", "global.index-url").Output() // it fails if there is none
	defaults, err := python(t, "-c", "from pip._internal.models.index import PyPI as p; print(p.simple_url, p.file_storage_domain, end='')").Output()
	if err != nil {
		t.Fatal("pip does not say its default index:", err)
	}
	usual, files, _ := strings.Cut(string(defaults), " ")
	address := cmp.Or(os.Getenv("PIP_INDEX_URL"), strings.TrimSpace(string(configured)), usual)
	index, err := url.Parse(address)
	if err != nil {
		t.Fatal("pip's index is not a URL")
	}
	// The SDK requires 700 MB that it never imports, so the test installs the rest beforehand.
	return fmt.Sprintf(`
		sandbox.env = { PIP_INDEX_URL = %q, PIP_COMPILE = "0", PIP_NO_CACHE_DIR = "1", PIP_NO_DEPS = "1" }
		sandbox.network.private = [%q, %q]`, address, index.Hostname(), files)
}
