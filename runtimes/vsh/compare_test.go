package vsh_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
)

// realBash returns the machine's bash, which must be the version that we follow.
func realBash(t *testing.T) string {
	t.Helper()
	version, err := exec.Command("/bin/bash", "-c", "echo $BASH_VERSION").Output()
	if err != nil || !bytes.HasPrefix(version, []byte("5.2.")) {
		cmdtest.Missing(t, "bash 5.2")
	}
	return "/bin/bash"
}

// compare runs a script here and in real bash, each in an empty folder of the same name.
func compare(t *testing.T, bash, script string, files map[string]string) {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	env := map[string]string{"HOME": dir, "LC_ALL": "C.UTF-8", "TZ": "UTC", "PATH": "/usr/bin:/bin", "USER": "user"}
	sh, err := vsh.New(vsh.Options{Dir: dir, Env: env, Files: files})
	if err != nil {
		t.Fatal(err)
	}
	got, err := sh.Exec(t.Context(), script)
	if err != nil {
		t.Errorf("%s\n%v", script, err)
	}

	// Bash would show, and keep to, the signals that the tests were started with ignored.
	cmd := exec.CommandContext(t.Context(), "env", "--default-signal", bash, "-c", script, "bash")
	cmd.Dir = dir
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	for name, content := range files {
		if !filepath.IsAbs(name) {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	want, err := cmd.Output()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	if code := cmd.ProcessState.ExitCode(); got.Stdout != string(want) || got.ExitCode != code {
		t.Errorf("%s\nbash: %d %q %q\nours: %d %q %q", script, code, want, stderr.String(), got.ExitCode, got.Stdout, got.Stderr)
	}
}

// ownScripts returns the scripts in testdata by their file's name. A script is
// one line, with the indented lines that follow it.
func ownScripts(t testing.TB) map[string][]string {
	t.Helper()
	names, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(names) == 0 {
		t.Fatal("there are no cases", err)
	}
	scripts := map[string][]string{}
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		name = strings.TrimSuffix(filepath.Base(name), ".txt")
		for script := range strings.Lines(strings.ReplaceAll(string(data), "\n  ", "\x00")) {
			scripts[name] = append(scripts[name], strings.ReplaceAll(script, "\x00", "\n"))
		}
	}
	return scripts
}

// TestAgainstBash compares stdout and the exit code of each script in testdata.
func TestAgainstBash(t *testing.T) {
	bash := realBash(t)
	for name, scripts := range ownScripts(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, script := range scripts {
				compare(t, bash, `p() { printf '[%s]' "$@"; echo; }; `+script, nil)
			}
		})
	}
}
