package drivertest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/runtimes"
)

// hold holds a machine, until the release or the end of the test.
func (b box) hold() (release func()) {
	b.t.Helper()
	release, err := b.Machine.(runtimes.Checkpointer).Hold(b.t.Context())
	check(b.t, err)
	release = sync.OnceFunc(release)
	b.t.Cleanup(release)
	return release
}

// checkpoint saves a held machine, and returns the folder.
func (s subject) checkpoint(b box) (dir string, frozen runtimes.Frozen) {
	s.Helper()
	dir = s.tempDir()
	frozen, err := b.Machine.(runtimes.Checkpointer).Checkpoint(s.Context(), dir)
	check(s.T, err)
	return dir, frozen
}

func (s subject) restore(spec runtimes.BootSpec, dir string) box {
	s.Helper()
	m, err := s.driver.(runtimes.Restorer).Restore(s.Context(), spec, dir)
	check(s.T, err)
	return s.adopt(m)
}

// take takes a process back from a restored machine.
func (b box) take(old runtimes.Process) (runtimes.Process, *output) {
	b.t.Helper()
	stdout := new(output)
	p, err := b.Machine.(runtimes.Restored).TakeProcess(runtimes.IDOf(old), stdout, new(output))
	check(b.t, err)
	b.t.Cleanup(p.Close)
	return p, stdout
}

// numbers returns a text in which no piece can be lost or repeated unseen.
func numbers(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintln(&text, i)
	}
	return text.String()
}

func testPause(s subject) {
	spec := s.spec()
	first := s.boot(s.Context(), spec)
	tee, before := first.start(s.Context(), "tee log")
	ended, _ := first.start(s.Context(), "false")
	ending, _ := first.start(s.Context(), "cat")
	forgotten, _ := first.start(s.Context(), "sleep 600")
	send(s.T, tee.Input(), "before\n")
	eventually(s.T, "the first line is out", func() bool { return before.String() == "before\n" && first.read("log") == "before\n" })
	ended.Wait()
	first.hold()
	check(s.T, ending.Input().Close())
	dir, _ := s.checkpoint(first)
	first.stop()
	if exit := tee.Wait(); exit.Signal != syscall.SIGKILL || tee.SignalTree(syscall.SIGKILL, "") {
		s.Errorf("a process of the closed machine lives on, or has ended with %+v", exit)
	}

	second := s.restore(spec, dir)
	restored := second.Machine.(runtimes.Restored)
	again, after := second.take(tee)
	for old, code := range map[runtimes.Process]int{ended: 1, ending: 0} {
		p, out := second.take(old)
		if exit := p.Wait(); exit.Code != code {
			s.Errorf("a process has ended with %+v, want code %d", exit, code)
		}
		eventually(s.T, "its output is closed", func() bool { _, closed := out.state(); return closed })
	}
	if runtimes.IDOf(again) != runtimes.IDOf(tee) || runtimes.Observe(again).PID() != runtimes.Observe(tee).PID() {
		s.Error("the process has changed its ids")
	}
	restored.CloseRest()
	for _, id := range []runtimes.ID{runtimes.IDOf(tee), runtimes.IDOf(forgotten), 1 << 40} {
		if _, err := restored.TakeProcess(id, new(output), new(output)); !errors.Is(err, fs.ErrNotExist) {
			s.Errorf("taking %d, which is taken, closed or unknown: %v", id, err)
		}
	}
	send(s.T, again.Input(), "after\n")
	check(s.T, again.Input().Close())
	if exit := again.Wait(); exit.Code != 0 || after.String() != "after\n" || second.read("log") != "before\nafter\n" {
		s.Errorf("ended with %+v, wrote %q, and left the file %q", exit, after, second.read("log"))
	}
	second.expect("echo new", 0, "new\n")
}

// testCut saves a machine in the midst of a flood. The original and two copies must each finish it exactly.
func testCut(s subject) {
	spec, text := s.spec(), numbers(600_000)
	source := s.boot(s.Context(), spec)
	cat, out := source.start(s.Context(), "cat")
	interrupt := sync.OnceFunc(func() { _ = cat.Input().SetWriteDeadline(time.Now()) }) // the write reports a failure
	out.onWrite(func(size int) {
		if size > len(text)/4 {
			interrupt()
		}
	})
	taken, err := cat.Input().Write([]byte(text))
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		s.Fatalf("the write has ended after %d bytes with %v", taken, err)
	}
	release := source.hold()
	delivered := out.String()
	check(s.T, cat.Input().SetWriteDeadline(time.Now().Add(50*time.Millisecond)))
	if n, err := cat.Input().Write([]byte("x")); n != 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
		s.Fatalf("a held input has taken %d bytes, with %v", n, err)
	}
	dir, frozen := s.checkpoint(source)
	layer := s.capture(spec, frozen)
	if out.String() != delivered {
		s.Error("output was delivered during the hold")
	}
	frozen.Release()
	release()

	finish := func(who string, p runtimes.Process, rest *output, earlier string) {
		check(s.T, p.Input().SetWriteDeadline(time.Time{}))
		send(s.T, p.Input(), text[taken:]+who)
		check(s.T, p.Input().Close())
		if exit, got := p.Wait(), earlier+rest.String(); exit.Code != 0 || got != text+who {
			s.Errorf("%s has ended with %+v after %d bytes of %d, cut at %d", who, exit, len(got), len(text+who), len(delivered))
		}
	}
	finish("the original", cat, out, "")
	for _, who := range []string{"one copy", "another copy"} {
		forked := s.spec()
		forked.Layers = []string{layer}
		p, rest := s.restore(forked, dir).take(cat)
		finish(who, p, rest, delivered)
	}
}

func testSecondCheckpoint(s subject) {
	spec := s.spec()
	b := s.boot(s.Context(), spec)
	p, out := b.start(s.Context(), "cat")
	for round := range 3 {
		line := fmt.Sprintln("round", round)
		send(s.T, p.Input(), line)
		eventually(s.T, "the process answers", func() bool { return out.String() == line })
		b.hold()
		dir, _ := s.checkpoint(b)
		b.stop()
		b = s.restore(spec, dir)
		p, out = b.take(p)
	}
	runtimes.Stop(p, syscall.SIGTERM, "", patience)
	if exit := p.Wait(); exit.Signal != syscall.SIGTERM {
		s.Errorf("after SIGTERM: %+v", exit)
	}
}

func testDamagedCheckpoint(s subject) {
	spec := s.spec()
	first := s.boot(s.Context(), spec)
	check(s.T, first.write("kept", "text"))
	if _, err := first.Machine.(runtimes.Checkpointer).Checkpoint(s.Context(), s.tempDir()); err == nil {
		s.Fatal("a machine that is not held was saved")
	}
	first.hold()
	dir, _ := s.checkpoint(first)
	first.stop()
	check(s.T, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return errors.Join(os.Remove(name), os.WriteFile(name, []byte("damaged"), 0o600))
	}))
	for _, useless := range []string{dir, s.tempDir()} {
		if _, err := s.driver.(runtimes.Restorer).Restore(s.Context(), spec, useless); !errors.Is(err, runtimes.ErrCannotRestore) {
			s.Errorf("restoring: %v", err)
		}
	}
	s.boot(s.Context(), spec).expect("cat kept", 0, "text")
}
