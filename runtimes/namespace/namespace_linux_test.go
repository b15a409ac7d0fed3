package namespace

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
	"github.com/sandhost/sandhost/workspace/fstest"
	"github.com/sandhost/sandhost/workspace/layer"
)

// These tests need no plugin and no program but a shell, so they are the ones
// to run in a bare virtual machine, on another kernel or with cgroup version 2.

func missing(t *testing.T, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal("CI lacks " + what)
	}
	t.Skip("needs " + what)
}

func openHost(t *testing.T) *Host {
	t.Helper()
	h, err := Open(HostOptions{ID: 65530})
	if err == nil {
		t.Cleanup(h.Close)
		err = h.Probe()
	}
	if err != nil {
		missing(t, "namespaces: "+err.Error())
	}
	return h
}

func boot(t *testing.T, h *Host, opts runtimes.BootSpec) *Sandbox {
	t.Helper()
	opts.Hostname, opts.Store, opts.Home, opts.Workspace, opts.Port = "test", filepath.Join(t.TempDir(), "store"), "/home/user", "/workspace", 8080
	opts.Mounts = func(bool) []runtimes.Mount { return nil }
	s, err := h.Boot(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (*output) Close() error { return nil }

func run(t *testing.T, s *Sandbox, script string, terminal *runtimes.Size) (string, runtimes.Exit) {
	t.Helper()
	out := &output{}
	p, err := s.Start(runtimes.Spec{Argv: []string{"sh", "-c", script}, Env: []string{"PATH=/usr/bin:/bin"}, Dir: "/workspace", Terminal: terminal, Stdout: out, Stderr: out})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	exit := p.Wait()
	out.mu.Lock()
	defer out.mu.Unlock()
	return strings.TrimSpace(out.buf.String()), exit
}

func TestFilesConform(t *testing.T) {
	s, count := boot(t, openHost(t), runtimes.BootSpec{}), 0
	fstest.Run(t, fstest.Subject{Unprivileged: true, New: func(t *testing.T, files map[string]string) (workspace.FS, string) {
		count++
		return fstest.Fill(t, s.FS, "/workspace/"+strconv.Itoa(count), files)
	}, CleansPaths: true})
}

func TestASharedWorkspaceAndALayerOfIt(t *testing.T) {
	h, shared := openHost(t), t.TempDir()
	s := boot(t, h, runtimes.BootSpec{Shared: shared})
	if got, _ := run(t, s, "mkdir dir; echo one >dir/file; tty", &runtimes.Size{Cols: 80, Rows: 24}); got != "/dev/pts/0" {
		t.Errorf("its terminal is %q", got)
	}
	if text, err := os.ReadFile(shared + "/dir/file"); string(text) != "one\n" {
		t.Errorf("the host reads %q, %v", text, err)
	}

	below := filepath.Join(t.TempDir(), "layer")
	if err := h.MakeStore(below); err != nil {
		t.Fatal(err)
	}
	open := func(name string) layer.FD {
		f, err := os.Open(filepath.Join(name, runtimes.FilesDir))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = f.Close() })
		return layer.FD(f.Fd())
	}
	held, err := s.Hold()
	if err != nil {
		t.Fatal(err)
	}
	_, err = h.Run(t.Context(), &layer.Job{Kind: layer.Capture, Target: open(below), Source: layer.View{Layers: []layer.FD{open(s.opts.Store)}, Graft: held.Shared, GraftAt: "/workspace"}})
	if held.Release(); err != nil {
		t.Fatal(err)
	}
	if got, _ := run(t, boot(t, h, runtimes.BootSpec{Layers: []string{filepath.Join(below, runtimes.FilesDir)}}), "cat dir/file; rm -r dir; ls", nil); got != "one" {
		t.Errorf("over the layer it prints %q", got)
	}
}

func TestAHogIsKilledAndTold(t *testing.T) {
	h := openHost(t)
	s := boot(t, h, runtimes.BootSpec{Limits: runtimes.Limits{Memory: 32 << 20, CPU: 0.9}})
	size := "100000000"
	if h.Watched()["memory"] != "" {
		size = "1000000000" // a smaller hog can finish between two polls
	}
	if got, exit := run(t, s, "head -c "+size+" /dev/zero | sort >/dev/null", nil); !strings.Contains(exit.Limit, "32 MiB") || !strings.Contains(got, exit.Limit) {
		t.Errorf("it ends with %+v, and prints %q", exit, got)
	}
	if got, exit := run(t, s, "echo on", nil); got != "on" || exit != (runtimes.Exit{}) {
		t.Errorf("the next ends with %+v, and prints %q", exit, got)
	}
}

func TestASpareInitIsUsedOnceAndOnlyWhileItLives(t *testing.T) {
	h := openHost(t)
	for _, killed := range []bool{false, true} {
		h.refill(blankKind{})
		h.spare.mu.Lock()
		waiting := h.spare.ready.init
		h.spare.mu.Unlock()
		if killed {
			waiting.kill()
			<-waiting.done
		}
		s := boot(t, h, runtimes.BootSpec{})
		if out, _ := run(t, s, "ls; touch mine; cat /proc/sys/kernel/hostname", nil); out != "test" || (s.init == waiting) == killed {
			t.Errorf("killed %v: the spare was used: %v; output %q", killed, s.init == waiting, out)
		}
	}
}

func TestPlanHidesWhatIsInsideAMount(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := workspace.WriteFiles(workspace.Disk(), map[string]string{top + "/deep/data/python/": "", top + "/deep/data/key": "", top + "/tool/": ""}); err != nil {
		t.Fatal(err)
	}
	v := view{hidden: []string{top + "/deep/data", top + "/deep/data/key"}, placed: map[string]runtimes.Mount{}, asked: map[runtimes.Mount]bool{}}
	same := func(name string) runtimes.Mount { return runtimes.Mount{Path: top + name, Source: top + name} }
	wanted := []runtimes.Mount{same("/deep/data/python"), same("/tool"), same("/missing"), {Path: top, Source: top, Writable: true}}
	want := []runtimes.Mount{wanted[3], {Path: top + "/deep", Source: top + "/deep", Writable: true}, {Path: top + "/deep/data"}, wanted[0]}
	if got, vital := v.plan(wanted); !slices.Equal(got, want) || !vital[top+"/deep/data"] {
		t.Errorf("the plan is %+v\nwant %+v", got, want)
	}
	if again, _ := v.plan(wanted); len(again) > 0 {
		t.Errorf("it then plans %+v", again)
	}
}
