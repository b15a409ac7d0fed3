package namespace

import (
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes"
)

func bootWithoutCgroup(t *testing.T, opts runtimes.BootSpec) *Sandbox {
	t.Helper()
	openHost(t) // skips where there are no namespaces
	h, err := Open(HostOptions{ID: 65530, NoCgroup: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(h.Close)
	return boot(t, h, opts)
}

func (o *output) text() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

func (o *output) await(t *testing.T, text string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(o.text(), text); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("no %q in %q", text, o.text())
		}
	}
}

func hold(t *testing.T, s *Sandbox) (release func()) {
	t.Helper()
	held, err := s.Hold()
	if err != nil {
		t.Fatal(err)
	}
	return held.Release
}

func TestAShellSeesItsJobStoppedOnlyByCtrlZ(t *testing.T) {
	s, out := bootWithoutCgroup(t, runtimes.BootSpec{}), &output{}
	p, err := s.Start(runtimes.Spec{Argv: []string{"sh", "-i"}, Env: []string{"PATH=/usr/bin:/bin"}, Dir: "/workspace", Terminal: &runtimes.Size{Cols: 80, Rows: 24}, Stdout: out, Stderr: out})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	typeIn := func(text string) {
		if _, err := io.WriteString(p.Input(), text); err != nil {
			t.Error(err)
		}
	}
	typeIn("sh -c 'echo job-$((1 + 1)); exec cat'; echo shell-$((1 + 2))\n")
	out.await(t, "job-2")
	for range 100 {
		hold(t, s)()
	}
	if !p.Busy() || strings.Contains(out.text(), "shell-3") {
		t.Fatalf("the job has left the foreground: %q", out.text())
	}
	release := hold(t, s)
	typeIn("\x1a")
	out.await(t, "^Z")
	release()
	out.await(t, "shell-3")
}

func TestASignalToContinueWaitsForTheRelease(t *testing.T) {
	s, out := bootWithoutCgroup(t, runtimes.BootSpec{}), &output{}
	p, err := s.Start(runtimes.Spec{Argv: []string{"/bin/sh", "-c", "trap 'echo ends; exit' TERM; echo runs; read line"}, Dir: "/", Stdin: true, Stdout: out, Stderr: out})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	out.await(t, "runs")
	release := hold(t, s)
	p.SignalTree(syscall.SIGTERM, "")
	p.SignalTree(syscall.SIGCONT, "")
	inspect(t, s, func(proc *procFS) {
		if pids := proc.pids(); len(pids) != 1 || !isStopped(proc, pids[0]) {
			t.Errorf("of %v, one runs while the sandbox is held", pids)
		}
	})
	release()
	out.await(t, "ends")
}

func TestAStopperGivesUpOnAProcessThatRuns(t *testing.T) {
	s := bootWithoutCgroup(t, runtimes.BootSpec{})
	inspect(t, s, func(proc *procFS) {
		if err := awaitEach(proc, []int{1}, time.Now(), isStill); !errors.Is(err, runtimes.ErrNotStill) { // the init is never stopped
			t.Errorf("it gives %v", err)
		}
	})
}

func inspect(t *testing.T, s *Sandbox, do func(*procFS)) {
	t.Helper()
	if err := s.withProc(do); err != nil {
		t.Fatal(err)
	}
}

// startScript returns once the script has printed "ready".
func startScript(t *testing.T, s *Sandbox, script string) (runtimes.Process, *output) {
	t.Helper()
	out := &output{}
	p, err := s.Start(runtimes.Spec{Argv: []string{"/bin/sh", "-c", script}, Env: []string{"PATH=/usr/bin:/bin"}, Dir: "/workspace", Stdin: true, Stdout: out, Stderr: out})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	out.await(t, "ready")
	return p, out
}

func TestAFailedPauseLeavesAStoppedJobStopped(t *testing.T) {
	s := bootWithoutCgroup(t, runtimes.BootSpec{})
	startScript(t, s, "sleep 600 & kill -STOP $!; echo ready; read line")
	inspect(t, s, func(proc *procFS) {
		// The pause gave up while it waited for the shell, before it had looked at the job.
		pids := proc.pids()
		shell, job := pids[0], pids[1]
		(&stopper{seen: map[int]bool{shell: false}, stopped: []int{shell}}).resume(proc)
		for deadline := time.Now().Add(10 * time.Second); !isStopped(proc, job); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the job was continued")
			}
		}
	})
}
