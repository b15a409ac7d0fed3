// Package authoring_test goes through what a plugin's author does, with the real
// binary and the real Go toolchain.
package authoring_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

// offline runs a command with no way to fetch a module, and returns its output.
func offline(cmd *exec.Cmd, env ...string) (string, error) {
	cmd.Env = append(append(cmd.Environ(), "GOPROXY=off", "GOFLAGS=", "GOWORK="), env...)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func succeeds(t *testing.T, cmd *exec.Cmd, env ...string) string {
	t.Helper()
	output, err := offline(cmd, env...)
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, output)
	}
	return output
}

func goIn(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	cmd.Dir = dir
	return cmd
}

func edit(t *testing.T, path, old, replacement string) {
	t.Helper()
	text := harness.ReadFile(t, path)
	if !strings.Contains(text, old) {
		t.Fatalf("%s has no %q", path, old)
	}
	harness.WriteFile(t, path, strings.Replace(text, old, replacement, 1))
}

func TestFromNothingToASwappedExecutor(t *testing.T) {
	t.Parallel()
	harness.Need(t, "go", "bash", "perl")
	const config = "[plugins.hello]\npath = \"./hello\"\n"
	s := harness.Start(t, harness.Options{})
	dir := filepath.Join(s.Dir, "hello")
	sandhost := func(args ...string) *exec.Cmd { return harness.Command(t, s.Dir, args...) }

	if steps := succeeds(t, sandhost("plugin", "new", "hello")); !strings.Contains(steps, `path = "./hello"`) {
		t.Errorf("the next steps are:\n%s", steps)
	}
	if output := succeeds(t, goIn(dir, "test", "-v", "./...")); !strings.Contains(output, "--- PASS: TestRunsTheCode") {
		t.Errorf("go test said:\n%s", output)
	}
	succeeds(t, goIn(dir, "vet", "./..."))
	succeeds(t, sandhost("plugin", "build", "hello"))
	s.Reload(t, config)

	s.Post(t, "/v1/hello/execute", J{"code": "echo out; echo err >&2; exit 3"}).
		OK(J{"status": "error", "stdout": "out\n", "stderr": "err\n", "exit_code": 3})
	s.Post(t, "/v1/hello/execute", J{"code": "sleep 600", "timeout": 1}).OK(J{"status": "timeout"})
	s.Post(t, "/v1/hello/execute", J{}).Fails(422, "code")
	s.Post(t, "/v1/code/execute", J{"language": "hello", "code": "pwd", "cwd": "/"}).OK(J{"language": "hello", "status": "ok", "stdout": "/\n"})
	s.Post(t, "/v1/code/execute", J{"language": "hello", "code": "", "session_id": "s"}).Fails(422, "keeps no sessions")

	good := harness.ReadFile(t, dir, "plugin.wasm")
	edit(t, filepath.Join(dir, "main.go"), `interpreter = "bash"`, `interpreter = perl`)
	if output, err := offline(sandhost("plugin", "build", "hello")); err == nil || !strings.Contains(output, "undefined: perl") || harness.ReadFile(t, dir, "plugin.wasm") != good {
		t.Errorf("a failed build must show why and keep the module; it gave %v:\n%s", err, output)
	}

	edit(t, filepath.Join(dir, "main.go"), `interpreter = perl`, `interpreter = "perl"`)
	edit(t, filepath.Join(dir, "plugin.toml"), `spawn = ["bash"]`, `spawn = ["perl"]`)
	succeeds(t, sandhost("plugin", "build", "hello"))
	s.Reload(t, config)
	s.Post(t, "/v1/hello/execute", J{"code": "print 6 * 7"}).OK(J{"stdout": "42"})
}

func TestTheSurroundingsDoNotChangeTheModule(t *testing.T) {
	t.Parallel()
	harness.Need(t, "go")
	plain, outer := t.TempDir(), t.TempDir()
	succeeds(t, harness.Command(t, plain, "plugin", "new", ".", "--name", "my-plugin"))
	succeeds(t, harness.Command(t, plain, "plugin", "build", "."))

	const odd = "My Plugin!"
	dir := filepath.Join(outer, odd)
	harness.WriteFile(t, filepath.Join(outer, "go.mod"), "module outer\n\ngo 1.21\n")
	harness.WriteFile(t, filepath.Join(outer, "go.work"), "go 1.21\n\nuse .\n")
	if steps := succeeds(t, harness.Command(t, outer, "plugin", "new", odd)); !strings.Contains(steps, "build './My Plugin!'") {
		t.Errorf("the next steps are:\n%s", steps)
	}
	succeeds(t, goIn(dir, "test"))
	for _, lost := range []string{".pdk", "go.work"} {
		if err := os.RemoveAll(filepath.Join(dir, lost)); err != nil {
			t.Fatal(err)
		}
	}
	succeeds(t, harness.Command(t, outer, "plugin", "build", odd),
		"GOFLAGS=-mod=vendor -race", "GOWORK="+filepath.Join(outer, "go.work"), "GO111MODULE=off", "GOOS=plan9", "CGO_ENABLED=1")
	if harness.ReadFile(t, dir, "plugin.wasm") != harness.ReadFile(t, plain, "plugin.wasm") {
		t.Error("the same source built to two different modules")
	}
	if left, _ := filepath.Glob(filepath.Join(dir, ".build-*")); len(left) > 0 {
		t.Errorf("the build left %v", left)
	}
}
