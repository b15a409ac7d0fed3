package local

import (
	"bytes"
	"os"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/runtimes"
)

// lineCounter calls seen with the count of lines so far, after each write.
type lineCounter struct {
	lines atomic.Int64
	seen  func(int64)
}

func (c *lineCounter) Write(p []byte) (int, error) {
	if lines := c.lines.Add(int64(bytes.Count(p, []byte("\n")))); c.seen != nil {
		c.seen(lines)
	}
	return len(p), nil
}

func (*lineCounter) Close() error { return nil }

func startScript(t *testing.T, spec runtimes.Spec, script string) runtimes.Process {
	t.Helper()
	l, err := New(Options{NoCgroup: true})
	if err != nil {
		t.Fatal(err)
	}
	spec.Argv, spec.Env, spec.Dir = []string{"bash", "-c", script}, os.Environ(), t.TempDir()
	p, err := l.Start(spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.Close()
		_ = l.Close()
	})
	return p
}

func TestStderrIsDeliveredBeforeALaterMarker(t *testing.T) {
	const rounds = 2000
	var early atomic.Int64
	stderr := &lineCounter{}
	stdout := &lineCounter{seen: func(markers int64) {
		if stderr.lines.Load() < markers {
			early.Add(1)
		}
	}}
	startScript(t, runtimes.Spec{Stdout: stdout, Stderr: stderr, StderrFirst: true}, "for i in {1..2000}; do echo error >&2; echo marker; done").Wait()
	if early.Load() > 0 || stdout.lines.Load() != rounds || stderr.lines.Load() != rounds {
		t.Errorf("of %d markers %d came early, with %d errors", stdout.lines.Load(), early.Load(), stderr.lines.Load())
	}
}

func TestAFlushDeliversStdoutThatPrecedesAMarkerOnStderr(t *testing.T) {
	markers := make(chan int64, 1)
	stdout := &lineCounter{}
	spec := runtimes.Spec{Stdin: true, Stdout: stdout, Stderr: &lineCounter{seen: func(n int64) { markers <- n }}}
	p := startScript(t, spec, "while read -r; do echo result; echo marker >&2; done")
	for range 500 {
		if _, err := p.Input().Write([]byte("\n")); err != nil {
			t.Fatal(err)
		}
		want := <-markers
		if runtimes.Observe(p).Flush(); stdout.lines.Load() != want {
			t.Fatalf("after marker %d there are %d results", want, stdout.lines.Load())
		}
	}
	p.Signal(syscall.SIGKILL)
}
