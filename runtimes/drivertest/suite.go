// Package drivertest has the conformance suite that every driver passes, and
// a fake driver on which the host's packages are tested.
package drivertest

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
)

const (
	// patience bounds a wait for what must happen, on a slow machine.
	patience = time.Minute
	// ownPort is the [runtimes.BootSpec.Port] of a confined machine.
	ownPort = 8080
)

// Run checks that a level's driver keeps the contracts of [runtimes.Driver] and
// [runtimes.Machine], as far as the level's fields claim. Its machines need echo, cat, tee,
// printenv, pwd, sleep and false. Where the level cannot work the test is skipped, but fails in CI.
func Run(t *testing.T, level runtimes.Level) {
	driver, err := level.Open(t.Context(), runtimes.Settings{Log: slog.New(slog.DiscardHandler), Dir: t.TempDir(), HostID: 65530})
	if err != nil {
		unavailable(t, err.Error())
	}
	t.Cleanup(func() { check(t, driver.Close()) })
	if findings := driver.Doctor(t.Context()); len(findings) == 0 || findings[0].Name != "isolation" {
		t.Fatalf(`the first finding must be "isolation": %+v`, findings)
	} else if !findings[0].OK {
		unavailable(t, findings[0].Detail)
	}
	for _, c := range []struct {
		name    string
		applies bool
		test    func(subject)
	}{
		{"a process has its arguments, folder and environment", true, testProcess},
		{"a process reads its input", true, testInput},
		{"a missing program or folder is refused", true, testMissing},
		{"a user that the sandbox cannot be is refused", true, testUser},
		{"a signal ends a process", true, testSignal},
		{"processes and the view share files", true, testFiles},
		{"a shared workspace is the host's folder", true, testShared},
		{"dial", true, testDial},
		{"freeze", true, testFreeze},
		{"a store outlasts its machine", !level.Unconfined, testStore},
		{"a captured store is a layer of another machine", !level.Unconfined, testLayers},
		{"a closed machine does nothing", true, testClosed},
		{"an ended context begins nothing", true, testCancelled},
		{"machines and processes outlive their contexts", true, testOutlives},
		{"a paused machine gives back its processes", level.Memory, testPause},
		{"each byte is on one side of a checkpoint", level.Memory, testCut},
		{"a restored machine can be saved again", level.Memory, testSecondCheckpoint},
		{"a damaged checkpoint leaves the files", level.Memory, testDamagedCheckpoint},
	} {
		if c.applies {
			t.Run(c.name, func(t *testing.T) { c.test(subject{t, level, driver}) })
		}
	}
}

func unavailable(t *testing.T, why string) {
	if os.Getenv("CI") != "" {
		t.Fatal(why)
	}
	t.Skip(why)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// subject is one test of a driver.
type subject struct {
	*testing.T
	level  runtimes.Level
	driver runtimes.Driver
}

func (s subject) tempDir() string {
	dir, err := filepath.EvalSymlinks(s.TempDir())
	check(s.T, err)
	return dir
}

// spec describes a new, empty sandbox.
func (s subject) spec() runtimes.BootSpec {
	if s.level.Unconfined {
		return runtimes.BootSpec{Home: s.tempDir(), Shared: s.tempDir()}
	}
	return runtimes.BootSpec{
		Hostname: "test", Store: filepath.Join(s.tempDir(), "store"), Home: "/home/user", Workspace: "/workspace", Port: ownPort,
		Mounts: func(bool) []runtimes.Mount { return nil },
	}
}

// box is a machine under test.
type box struct {
	runtimes.Machine
	t *testing.T
	// stop closes the machine, once. The end of the test calls it too.
	stop func()
}

func (s subject) boot(ctx context.Context, spec runtimes.BootSpec) box {
	s.Helper()
	m, err := s.driver.Boot(ctx, spec)
	check(s.T, err)
	return s.adopt(m)
}

// adopt closes a machine at the end of the test.
func (s subject) adopt(m runtimes.Machine) box {
	b := box{m, s.T, sync.OnceFunc(func() {
		if err := m.Close(); err != nil {
			s.Errorf("closing the machine: %v", err)
		}
	})}
	s.Cleanup(b.stop)
	return b
}

func (s subject) bootNew() box { return s.boot(s.Context(), s.spec()) }

// output collects what a process writes.
type output struct {
	mu     sync.Mutex
	buf    bytes.Buffer
	closed bool
	grown  func(size int)
}

// onWrite has grown called after each write, with the size of all that has been written.
func (o *output) onWrite(grown func(size int)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.grown = grown
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.buf.Write(p)
	if o.grown != nil {
		o.grown(o.buf.Len())
	}
	return len(p), nil
}

func (o *output) Close() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	return nil
}

func (o *output) state() (text string, closed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String(), o.closed
}

func (o *output) String() string {
	text, _ := o.state()
	return text
}

// command describes a process in the workspace, whose arguments are the words of line.
func (b box) command(line string) runtimes.Spec {
	return runtimes.Spec{
		Argv: strings.Fields(line), Dir: b.View().Workspace, Env: []string{"PATH=/usr/bin:/bin", "GREETING=good day"},
		Stdout: new(output), Stderr: new(output),
	}
}

// start starts a process that has an input, and that is closed at the end of the test.
func (b box) start(ctx context.Context, line string) (runtimes.Process, *output) {
	b.t.Helper()
	spec := b.command(line)
	spec.Stdin = true
	p, err := b.Start(ctx, spec)
	check(b.t, err)
	b.t.Cleanup(p.Close)
	return p, spec.Stdout.(*output)
}

// expect runs a process to its end, checks its exit code and stdout, and returns its stderr.
func (b box) expect(line string, code int, stdout string) string {
	b.t.Helper()
	spec := b.command(line)
	p, err := b.Start(b.t.Context(), spec)
	check(b.t, err)
	defer p.Close()
	if exit, got := p.Wait(), spec.Stdout.(*output).String(); exit.Code != code || got != stdout {
		b.t.Errorf("%s: ended with %+v and wrote %q, want code %d and %q; stderr: %s", line, exit, got, code, stdout, spec.Stderr)
	}
	eventually(b.t, "both outputs are closed", func() bool {
		_, out := spec.Stdout.(*output).state()
		_, errs := spec.Stderr.(*output).state()
		return out && errs
	})
	return spec.Stderr.(*output).String()
}

func (b box) write(name, text string) error {
	return workspace.WriteFiles(b.View().FS, map[string]string{b.View().Workspace + "/" + name: text})
}

// read returns a file of the workspace, or "" if it cannot be read.
func (b box) read(name string) string {
	file, err := b.View().FS.OpenFile(b.View().Workspace+"/"+name, os.O_RDONLY, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(file)
	return string(text)
}

// eventually polls for what gives no event.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

func send(t *testing.T, to io.Writer, text string) {
	t.Helper()
	_, err := io.WriteString(to, text)
	check(t, err)
}

func loopback(port int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(port))
}
