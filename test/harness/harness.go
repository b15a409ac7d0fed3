// Package harness runs the built sandhost binary for end-to-end tests, and
// talks to it as a client would. Where the shared AIO contract is at hand,
// every reply is checked against it.
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// root is found before any test can change the working directory, which
// "go test" sets to the package's own.
var root = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "test", "harness")); err == nil {
			break
		}
	}
	return dir
}()

// Root returns the repository's root.
func Root() string { return root }

// Tools returns a path in the folder that "make test" installs into.
func Tools(elem ...string) string {
	return filepath.Join(append([]string{Root(), ".tools"}, elem...)...)
}

// Missing skips a test for want of something, or fails it in CI, where nothing may skip.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI lacks "+format, args...)
	}
	t.Skipf("needs "+format, args...)
}

// Need makes the test depend on programs on PATH.
func Need(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Missing(t, "%s on PATH", program)
		}
	}
}

// NeedPython makes the test depend on a Python that "make test" has set up,
// with ipykernel: a version such as "3.12", or "" for any. The default one has matplotlib.
func NeedPython(t testing.TB, version string) {
	t.Helper()
	if found, _ := filepath.Glob(Tools("data", "python", "3*", "bin", "python"+version)); len(found) == 0 {
		Missing(t, `Python %s with ipykernel, which "make test" sets up where that Python is installed`, version)
	}
}

// binary is $SANDHOST_BIN, which "make test" sets, or else one built now.
var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("SANDHOST_BIN"); path != "" {
		return path, nil
	}
	dir, _ := os.Getwd()
	path := Tools("bin", "sandhost-for-"+filepath.Base(dir)) // packages are tested side by side
	build := exec.Command("go", "build", "-o", path, "./cmd/sandhost")
	build.Dir = Root()
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building sandhost: %w\n%s", err, output)
	}
	return path, nil
})

// raceBinary is the server built with the race detector, or "". It loads modules
// several times more slowly, so only RACE=all gives it to every suite.
func raceBinary() string {
	dir, _ := os.Getwd()
	if slices.Contains([]string{"shell", "sandboxes", "virtual"}, filepath.Base(dir)) || os.Getenv("RACE") == "all" {
		return os.Getenv("SANDHOST_RACE_BIN")
	}
	return ""
}

// Binary returns the path of the sandhost binary under test.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Command prepares a run of sandhost in dir, free of the caller's own settings.
func Command(t testing.TB, dir string, args ...string) *exec.Cmd {
	t.Helper()
	relays := slices.Contains(args, "--url") || slices.Contains(args, "--sandbox")
	if len(args) > 0 && slices.Contains([]string{"serve", "mcp"}, args[0]) && !relays && Isolation() != Namespace {
		args = slices.Insert(slices.Clone(args), 1, "--isolation", Isolation())
	}
	cmd := exec.Command(Binary(t), args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "AUTH_TOKEN=", "SANDBOX_API_KEY=", "JWT_PUBLIC_KEY=", "WORKSPACE=", "SANDBOX_SRV_PORT=", "PYTHON_VERSION=", "SANDHOST_SANDBOX=",
		"SANDHOST_CONFIG=", "SANDHOST_LISTEN=", "SANDHOST_ISOLATION=", "SANDHOST_DATA_DIR=", "SANDHOST_CACHE_DIR=", "SANDHOST_LOG_LEVEL=", "SANDHOST_LOG_FORMAT=", "SANDHOST_PORTS_LISTEN=",
		"XDG_DATA_HOME="+filepath.Join(dir, "xdg"), "XDG_STATE_HOME="+filepath.Join(dir, "xdg-state"),
		"XDG_CACHE_HOME="+Tools("cache"), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	// The pinned runsc is among the tools.
	cmd.Env = append(cmd.Env, "PATH="+os.Getenv("PATH")+string(filepath.ListSeparator)+Tools("bin"))
	// A server leaves a record in its user's home folder. Only the compilers need the tester's.
	if len(args) < 2 || args[0] != "plugin" || args[1] != "build" && args[1] != "new" {
		if home, _ := os.UserHomeDir(); os.Getenv("PYENV_ROOT") == "" {
			cmd.Env = append(cmd.Env, "PYENV_ROOT="+filepath.Join(home, ".pyenv"))
		}
		cmd.Env = append(cmd.Env, "HOME="+TempDir(t))
	}
	// Or "plugin build" would follow XDG_CACHE_HOME, and compile the standard library anew.
	if cache, err := os.UserCacheDir(); err == nil && os.Getenv("GOCACHE") == "" {
		cmd.Env = append(cmd.Env, "GOCACHE="+filepath.Join(cache, "go-build"))
	}
	return cmd
}

// Contains asserts that text has each of the parts.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%.8000s", part, text)
		}
	}
}
