// Package sandboxes_test tests isolation "namespace" from the outside:
// confinement, limits, named sandboxes, snapshots, the network and crashes.
package sandboxes_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

func start(t *testing.T, opts harness.Options) *harness.Server {
	t.Helper()
	// A plain user could not remove what the tests lock.
	all := filepath.Dir(t.TempDir())
	t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+rwX", all).Run() })
	opts.Isolation = harness.Namespace
	return harness.Start(t, opts)
}

// box is a sandbox of a server.
type box struct {
	*harness.Server
	id, token string
}

func defaultBox(s *harness.Server) box { return box{Server: s, id: "default"} }

func boxOf(t *testing.T, s *harness.Server, r harness.Reply) box {
	t.Helper()
	if r.OK(); t.Failed() {
		t.FailNow()
	}
	return box{s, r.Text("data.id"), r.Text("data.token")}
}

func create(t *testing.T, s *harness.Server, body J) box {
	t.Helper()
	return boxOf(t, s, s.Post(t, "/v1/sandboxes", body))
}

func (b box) fork(t *testing.T) box {
	t.Helper()
	return boxOf(t, b.Server, b.Post(t, b.record("/fork"), J{}))
}

func (b box) snapshot(t *testing.T) harness.Reply {
	t.Helper()
	return b.Post(t, b.record("/snapshot"), J{}).OK()
}

func (b box) record(action string) string { return "/v1/sandboxes/" + b.id + action }
func (b box) api(route string) string     { return "/sandboxes/" + b.id + route }

func (b box) exec(t *testing.T, format string, args ...any) harness.Reply {
	t.Helper()
	return b.Post(t, b.api("/v1/bash/exec"), J{"command": fmt.Sprintf(format, args...)})
}

// prints asserts a command's output, without the space around it.
func (b box) prints(t *testing.T, want, format string, args ...any) {
	t.Helper()
	if r := b.exec(t, format, args...).OK(); strings.TrimSpace(r.Text("data.stdout")) != want {
		t.Errorf("%s\nprinted %q, and on stderr %q\n   want %q", fmt.Sprintf(format, args...), r.Text("data.stdout"), r.Text("data.stderr"), want)
	}
}

func (b box) runs(t *testing.T, format string, args ...any) harness.Reply {
	t.Helper()
	return b.exec(t, format, args...).OK(J{"exit_code": 0})
}

// cannot asserts that each command fails, and not for want of the program.
func (b box) cannot(t *testing.T, commands ...string) {
	t.Helper()
	for _, command := range commands {
		if r := b.exec(t, "%s", command).OK(); r.Int("data.exit_code") == 0 || r.Int("data.exit_code") == 127 {
			t.Errorf("%s\nended with %d: %s%s", command, r.Int("data.exit_code"), r.Text("data.stdout"), r.Text("data.stderr"))
		}
	}
}

// sleeper starts a process that has left its session, and returns what tells whether it runs.
func (b box) sleeper(t *testing.T) (alive func() bool) {
	t.Helper()
	name := "sleeper-" + rand.Text()
	alive = func() bool {
		lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, file := range lines {
			if line, _ := os.ReadFile(file); bytes.HasPrefix(line, []byte(name)) {
				return true
			}
		}
		return false
	}
	b.runs(t, `setsid env -i bash -c 'exec -a %s sleep 600' >/dev/null 2>&1 &`, name)
	harness.Eventually(t, "the sleeper runs", alive)
	return alive
}

// diskUse adds up the files below a folder, each once however many names it has.
func diskUse(t *testing.T, dir string) (total int64) {
	t.Helper()
	seen := map[uint64]bool{}
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // an overlay's own folder is closed to all
		}
		if info, err := entry.Info(); err == nil {
			if stat := info.Sys().(*syscall.Stat_t); !seen[stat.Ino] {
				seen[stat.Ino], total = true, total+stat.Blocks*512
			}
		}
		return nil
	})
	return total
}

func entries(t *testing.T, dir string) int {
	t.Helper()
	found, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	return len(found)
}

func parallel(t *testing.T, name string, test func(t *testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}
