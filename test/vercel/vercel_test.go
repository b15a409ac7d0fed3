// Package vercel_test runs Vercel's own SDKs, and the examples, against the vercel plugin.
package vercel_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

const token = "the-token-of-the-vercel-tests"

// Under this ceiling no sandbox reaches anything but the test's own origin.
const config = `
[limits]
kill_grace = "100ms"
[sandboxes]
max_network = { mode = "allow", allow = ["allowed.invalid"] }
[templates.default]
mounts = [%q]
network = { mode = "none", private = [%q] }
[templates.node99.env]
CHOSEN = "node99"
[templates.node99.network]
private = [%[2]q]
[templates.secure.network]
private = [%q]
[plugins.vercel.config]
regions = "iad1, fra1"
`

// patience only keeps a broken script from hanging.
const patience = 5 * time.Minute

// environment is all that a client gets, so it has no proxy and no credential of Vercel's.
type environment []string

func (env environment) run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = dir, env
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", args[len(args)-1], err, output)
	}
	return string(output)
}

// start returns a client's environment for a new server, and the folder of npm's packages.
func start(t *testing.T, isolation string) (env environment, modules string) {
	harness.Need(t, "node", "git", "curl", "tar")
	modules = filepath.Join(harness.Root(), "test", "vercel", "node_modules")
	if _, err := os.Stat(filepath.Join(modules, "bash-tool")); err != nil {
		harness.Missing(t, `the packages of test/vercel, which "make test" installs`)
	}
	origin := serveSources(t)
	secure, authority := serveHeaders(t)
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf(config, modules, origin, secure), Token: token, Isolation: isolation, Env: []string{"SSL_CERT_FILE=" + authority}})
	if isolation == harness.Namespace {
		s.ImportSystem(t, harness.BusyBox)
	}
	return environment{"SECURE=" + secure, "PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "SANDBOX_BASE_URL=" + s.URL, "AUTH_TOKEN=" + token, "ORIGIN=http://" + origin, "MODULES=" + modules}, modules
}

func TestSDKs(t *testing.T) {
	env, modules := start(t, harness.Namespace)
	for version, folder := range map[string]string{"3": "@vercel/sandbox", "5": "vercel-sandbox-5"} {
		t.Run("js"+version, func(t *testing.T) {
			t.Parallel()
			program := "node"
			if version == "5" {
				program = node22(t)
			}
			testJS(t, env, program, modules, folder)
		})
	}
	t.Run("python", func(t *testing.T) {
		t.Parallel()
		testPython(t, env)
	})
}

func TestTheExamplesRunInVirtualSandboxes(t *testing.T) {
	env, modules := start(t, "virtual")
	dir := project(t, modules, "@vercel/sandbox")
	harness.Contains(t, env.run(t, dir, "node", "--import", "./test/vercel/loopback.mjs", "examples/vercel/stdin.mjs"), "hello, sandbox (exit 0)\n")
	harness.Contains(t, env.run(t, dir, "node", "--import", "./test/vercel/loopback.mjs", "examples/vercel/bash-tool.mjs"), `"content":"apple\npear\n"`)
}

func node22(t *testing.T) string {
	for _, program := range []string{harness.Tools("node22", "bin", "node"), "node"} {
		if exec.Command(program, "-e", "process.exit(+(parseInt(process.versions.node) < 22))").Run() == nil {
			return program
		}
	}
	harness.Missing(t, "Node.js 22 or later, on PATH or in .tools/node22")
	return ""
}

// project copies the scripts to where "@vercel/sandbox" is the package in that folder of modules.
func project(t *testing.T, modules, folder string) string {
	dir := t.TempDir()
	scripts, _ := filepath.Glob(filepath.Join(harness.Root(), "*", "vercel", "*.mjs"))
	for _, script := range scripts {
		harness.CopyFile(t, script, filepath.Join(dir, strings.TrimPrefix(script, harness.Root())))
	}
	harness.WriteFile(t, filepath.Join(dir, "node_modules", "@vercel", ".keep"), "")
	for name, target := range map[string]string{"@vercel/sandbox": folder, "bash-tool": "bash-tool"} {
		if err := os.Symlink(filepath.Join(modules, target), filepath.Join(dir, "node_modules", name)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func testJS(t *testing.T, env environment, program, modules, folder string) {
	dir := project(t, modules, folder)
	memory := filepath.Join(modules, "@modelcontextprotocol", "server-memory", "dist", "index.js")
	entities := `{"entities": [{"name": "pear", "entityType": "fruit", "observations": []}]}`
	for _, c := range []struct{ args, want []string }{
		{[]string{"examples/vercel/stdin.mjs"}, []string{"hello, sandbox (exit 0)\n"}},
		{[]string{"examples/vercel/bash-tool.mjs"}, []string{`"stdout":"/vercel/sandbox/workspace\n"`, `"exitCode":0`, `"content":"apple\npear\n"`}},
		{
			[]string{"examples/vercel/mcp.mjs", "create_entities", entities, "env", "MEMORY_FILE_PATH=/tmp/memory", "node", memory},
			[]string{"memory-server has create_entities, ", `"entityType": "fruit"`},
		},
		{[]string{"test/vercel/commands.test.mjs"}, []string{"# fail 0"}},
		{[]string{"test/vercel/options.test.mjs"}, []string{"# fail 0"}},
		{[]string{"test/vercel/sandboxes.test.mjs"}, []string{"# fail 0"}},
	} {
		t.Run(filepath.Base(c.args[0]), func(t *testing.T) {
			t.Parallel()
			output := env.run(t, dir, program, append([]string{"--import", "./test/vercel/loopback.mjs", "--test-reporter=tap"}, c.args...)...)
			t.Log(output) // with -v, each case and its time
			harness.Contains(t, output, c.want...)
		})
	}
}

// onLoopback runs a script that can neither look up nor connect to another host.
const onLoopback = `
import runpy, sys
def check(event, args):
    if event == "socket.connect" and args[1][0] != "127.0.0.1" or event == "socket.getaddrinfo" and args[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise RuntimeError(f"the tests may not reach {args}")
sys.addaudithook(check)
runpy.run_path(sys.argv[1], run_name="__main__")
`

func testPython(t *testing.T, env environment) {
	python, dir := harness.Tools("venv", "bin", "python"), filepath.Join(harness.Root(), "examples", "vercel")
	if found, _ := filepath.Glob(harness.Tools("venv", "lib", "*", "site-packages", "vercel", "sandbox")); len(found) == 0 {
		harness.Missing(t, `Vercel's Python SDK, which "make test" installs`)
	}
	env = append(environment{"PYTHONPYCACHEPREFIX=" + harness.Tools("cache", "pyc")}, env...)
	harness.Contains(t, env.run(t, dir, python, "-c", onLoopback, "main.py"), `'ping\n'`+"\n"+`('pong\n', '') 0`+"\n"+`'a\nb\n'`)
	harness.Contains(t, env.run(t, dir, python, "-c", onLoopback, "../../test/vercel/check.py"), "checked")
}

func TestWithoutIsolationTheErrorSaysSo(t *testing.T) {
	s := harness.Start(t, harness.Options{Isolation: harness.None})
	reply := s.Post(t, "/api/v3/sandboxes", harness.J{})
	if reply.Has("error.message", `this server has "none"`, "--isolation namespace"); reply.Status != 400 {
		t.Errorf("the status is %d, and the SDKs show only a 4xx without retrying", reply.Status)
	}
}
