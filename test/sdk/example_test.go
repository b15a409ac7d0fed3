package sdk

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// listBase prints the packages and commands of the Python that a virtual
// environment was made from.
const listBase = `
import glob, os, site, sys
for folder in [*site.getsitepackages([sys.base_prefix]), os.path.join(sys.base_prefix, "bin")]:
    for path in sorted(glob.glob(os.path.join(glob.escape(folder), "*"))):
        if not path.endswith("__pycache__"):
            print(path)
`

func runPython(t *testing.T, interpreter, code string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), interpreter, "-I", "-c", code).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", interpreter, err, output)
	}
	return string(output)
}

// pipEnv lets pip work in the server's empty home as it does in the tester's.
func pipEnv() []string {
	// Byte-compiling the SDK's 700 MB of dependencies would take minutes.
	env := []string{"PIP_COMPILE=0", "PIP_CACHE_DIR=" + harness.Tools("cache", "pip")}
	home, _ := os.UserHomeDir()
	config, _ := os.UserConfigDir()
	for _, path := range []string{filepath.Join(config, "pip"), filepath.Join(home, ".config", "pip"), filepath.Join(home, ".pip")} {
		path = filepath.Join(path, "pip.conf")
		if _, err := os.Stat(path); err == nil && os.Getenv("PIP_CONFIG_FILE") == "" {
			return append(env, "PIP_CONFIG_FILE="+path)
		}
	}
	return env
}

// TestCodeExecuteExample downloads the SDK from the package index, as the example does for a user.
func TestCodeExecuteExample(t *testing.T) {
	t.Parallel()
	example := python(t, filepath.Join(harness.Root(), "examples", "code-execute", "main.py"))
	harness.NeedPython(t, "3.12")
	before := runPython(t, harness.Tools("data", "python", "3.12", "bin", "python"), listBase)

	env := append(pipEnv(), "PYTHON_VERSION=3.12")
	server := harness.Start(t, harness.Options{Token: token, OwnPythons: true, Env: env})
	// Without --with, a Python that has ipykernel would be used as it is, and pip would change it.
	setup := harness.Command(t, server.Dir, "setup", "--python", "3.12", "--with", "ipykernel", "--data-dir", server.DataDir)
	setup.Env = append(setup.Env, env...)
	if output, err := setup.CombinedOutput(); err != nil {
		t.Fatalf("sandhost setup: %v\n%s", err, output)
	}
	private := filepath.Join(server.DataDir, "python", "3.12")
	harness.Eventually(t, "the server uses the new environment", func() bool {
		found := server.Post(t, "/v1/bash/exec", harness.J{"command": "command -v pip3.12"})
		kernels := server.Get(t, "/v1/jupyter/info").At("data.available_kernels")
		return strings.HasPrefix(found.Text("data.stdout"), server.DataDir) && strings.Contains(fmt.Sprint(kernels), "python3.12")
	})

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

	interpreter := filepath.Join(private, "bin", "python")
	if after := runPython(t, interpreter, listBase); after != before {
		t.Errorf("the machine's own Python changed from:\n%s\nto:\n%s", before, after)
	}
	// pip installs nothing that the machine's Python has already.
	where := runPython(t, interpreter, "import agent_sandbox; print(agent_sandbox.__file__)")
	if !strings.HasPrefix(where, private) && !strings.Contains(before, "/agent_sandbox\n") {
		t.Errorf("the SDK is at %s, not in %s", where, private)
	}
}
