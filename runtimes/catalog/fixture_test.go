package catalog

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// machine is a home and a PATH that hold only what a test puts there.
type machine struct {
	t               *testing.T
	home, bin, data string
	elapsed         atomic.Int64
}

func newMachine(t *testing.T) *machine {
	home := realPath(t.TempDir())
	return &machine{t: t, home: home, bin: filepath.Join(home, "bin"), data: filepath.Join(home, "it's data")}
}

func (m *machine) catalog(opts Options) *Catalog {
	opts.DataDir = m.data
	opts.Env = append([]string{"HOME=" + m.home, "PATH=" + m.bin}, opts.Env...)
	c := New(opts)
	c.systemDir = m.home
	c.now = func() time.Time { return time.Unix(0, m.elapsed.Load()) }
	return c
}

// later moves the catalogs' clock past recheckInterval.
func (m *machine) later() { m.elapsed.Add(int64(recheckInterval + 1)) }

func (m *machine) write(name, content string) string {
	m.t.Helper()
	path := filepath.Join(m.home, name)
	// A process forked while a script is open for writing would make it "busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o755)); err != nil {
		m.t.Fatal(err)
	}
	return path
}

func (m *machine) script(name, body string) string {
	m.t.Helper()
	return m.write(name, "#!/bin/sh\n"+body+"\n")
}

// fakePython answers the probe as a Python without the venv module.
func (m *machine) fakePython(name, minor string, hasKernel bool) string {
	m.t.Helper()
	path := filepath.Join(m.home, name)
	answer, err := json.Marshal(interpreter{
		Executable: path, Prefix: filepath.Dir(filepath.Dir(path)), Version: minor + ".1", Minor: minor, HasKernel: hasKernel, HasPip: true,
	})
	if err != nil {
		m.t.Fatal(err)
	}
	return m.script(name, "echo '"+string(answer)+"'")
}

func need(t *testing.T, tool string) string {
	t.Helper()
	path, err := exec.LookPath(tool)
	if err != nil {
		missing(t, tool)
	}
	return path
}

func missing(t *testing.T, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal("CI lacks " + what)
	}
	t.Skip("needs " + what)
}

func find(t *testing.T, c *Catalog, family Family, name string) Runtime {
	t.Helper()
	r, err := c.Find(t.Context(), family, name)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func wantMiss(t *testing.T, c *Catalog, family Family, name string, parts ...string) {
	t.Helper()
	_, err := c.Find(t.Context(), family, name)
	wantError(t, err, parts...)
}

// shell runs a script as a sandbox would, and returns its output.
func shell(t *testing.T, c *Catalog, dir, script string, args ...string) string {
	t.Helper()
	cmd := command(t.Context(), c.env.with("PATH="+c.Path()), append([]string{"/bin/sh", "-ec", script, "sh"}, args...)...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}
