package link

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
)

func TestAStalledOutputHoldsUpNothingElse(t *testing.T) {
	m, stalled := boot(t), new(output)
	stalled.gate.Lock()
	flood := m.start(script("head -c 20000000 /dev/zero", stalled), nil)
	eventually(t, "the window is full", func() bool { return len(flood.stdout.State().Unread) == wire.Window })
	if got := m.run("echo other"); got != "other\n" {
		t.Errorf("another command wrote %q", got)
	}
	if !flood.SignalTree(0, "") {
		t.Error("the flood has not been stalled")
	}
	stalled.gate.Unlock()
	if exit := flood.Wait(); exit.Code != 0 || len(stalled.String()) != 20000000 {
		t.Errorf("ended with %+v after %d bytes", exit, len(stalled.String()))
	}
}

func TestInputThatIsNotReadCountsExactly(t *testing.T) {
	m, out, release := boot(t), new(output), t.TempDir()+"/release"
	spec := script("until [ -e "+release+" ]; do sleep 0.01; done; wc -c", out)
	spec.Stdin = true
	p := m.start(spec, nil)
	check(t, p.Input().SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
	n, err := p.Input().Write(make([]byte, 8<<20))
	if !errors.Is(err, os.ErrDeadlineExceeded) || n > 128<<10 {
		t.Fatalf("took %d bytes, with %v", n, err)
	}
	check(t, errors.Join(p.Input().Close(), os.WriteFile(release, nil, 0o600)))
	if p.Wait(); out.String() != fmt.Sprintln(n) {
		t.Errorf("the write counted %d, and the process %s", n, out)
	}
}

func TestAClosedInputRefusesWrites(t *testing.T) {
	out := new(output)
	spec := script("exec <&-; echo closed; sleep 600", out)
	spec.Stdin = true
	p := boot(t).start(spec, nil)
	eventually(t, "the input is closed", func() bool { return out.String() != "" })
	if n, err := p.Input().Write([]byte("a")); n != 0 || !errors.Is(err, syscall.EPIPE) {
		t.Errorf("took %d bytes, with %v", n, err)
	}
}

func TestStderrComesFirst(t *testing.T) {
	out := new(output)
	spec := script(`for i in $(seq 300); do echo "e$i" >&2; echo "o$i"; done`, out)
	spec.StderrFirst = true
	boot(t).start(spec, nil).Wait()
	for i, text := 1, out.String(); i <= 300; i++ {
		if e, o := strings.Index(text, fmt.Sprintf("e%d\n", i)), strings.Index(text, fmt.Sprintf("o%d\n", i)); e < 0 || o < e {
			t.Fatalf("line %d is at %d on stderr, and at %d on stdout", i, e, o)
		}
	}
}

func TestATreeOutlivesItsLeaderUntilItIsClosed(t *testing.T) {
	m, out := boot(t), new(output)
	p := m.start(script("env -i setsid sleep 600 & echo started", out), nil)
	if exit := p.Wait(); exit.Code != 0 || out.String() != "started\n" || out.isClosed() || !p.HasChildren() || !m.HasOrphans() {
		t.Errorf("ended with %+v, wrote %q, closed %v, has children %v", exit, out, out.isClosed(), p.HasChildren())
	}
	p.Close()
	eventually(t, "the child is gone", func() bool { return out.isClosed() && !m.HasOrphans() })
}

func TestATerminalKnowsItsForegroundJob(t *testing.T) {
	m, out := boot(t), new(output)
	spec := script("", out)
	spec.Argv, spec.Terminal = []string{"bash", "--norc", "-i"}, &runtimes.Size{Cols: 80, Rows: 24}
	p := m.start(spec, nil)
	says := func(line, answer string) {
		t.Helper()
		send(t, p.Input(), line+"\n")
		eventually(t, "the shell says "+answer, func() bool { return strings.Contains(out.String(), answer) })
	}
	check(t, p.Resize(runtimes.Size{Cols: 100, Rows: 30}))
	says("stty size", "30 100")
	eventually(t, "the shell is alone", func() bool { return !p.Busy() && !p.HasChildren() && !m.HasOrphans() })
	says("sleep 600 & echo back$((1+1))", "back2")
	mark := p.Mark()
	if p.Busy() || p.SignalTree(0, mark) {
		t.Error("a background job from before the mark counts")
	}
	says("sh -c 'echo fore$((1+1)); exec sleep 601'", "fore2")
	if !p.Busy() || !p.SignalTree(0, mark) {
		t.Error("the foreground job does not count")
	}
	p.SignalForeground(syscall.SIGTERM)
	says("echo code$? jobs$(jobs -r | wc -l)", "code143 jobs1")
	send(t, p.Input(), "exit 7\n")
	if exit := p.Wait(); exit.Code != 7 {
		t.Errorf("ended with %+v", exit)
	}
	p.Close()
	eventually(t, "nothing of it is left", func() bool { return m.run("cat /proc/[0-9]*/comm 2>&- | grep -c 'sleep\\|sandhost-tty'") == "0\n" })
}

func TestAFailedStartSaysWhy(t *testing.T) {
	m := boot(t)
	for _, terminal := range []*runtimes.Size{nil, {Cols: 80, Rows: 24}} {
		for _, c := range []struct {
			program, argument, dir, text string
			want                         error
		}{
			{"missing", "", "/", "not on the sandbox's PATH", fs.ErrNotExist},
			{"/missing", "", "/", "starting /missing", fs.ErrNotExist},
			{"true", "", "/missing", "working directory /missing", fs.ErrNotExist},
			{"true", "a\x00b", "/", "starting", syscall.EINVAL},
			{"true", strings.Repeat("x", 1<<20), "/", "too long", syscall.E2BIG},
			{"true", strings.Repeat("x", wire.MaxCall), "/", "too long", syscall.E2BIG},
		} {
			spec := script("", new(output))
			spec.Argv, spec.Dir, spec.Terminal = []string{c.program, c.argument}, c.dir, terminal
			if _, err := m.Start(t.Context(), spec, nil); !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.text) {
				t.Errorf("%s in %s on %v: %v", c.program, c.dir, terminal, err)
			}
		}
	}
	if len(m.objects) != 0 {
		t.Errorf("%d ids are still in use", len(m.objects))
	}
}

func TestProcessesInheritNothingOfTheInit(t *testing.T) {
	m := boot(t)
	for _, terminal := range []*runtimes.Size{nil, {Cols: 80, Rows: 24}} {
		out := new(output)
		spec := script("kill 1; kill -QUIT 1; ls -m /proc/$$/fd; exec grep -E 'Sig(Blk|Ign)|CapBnd' /proc/self/status", out)
		spec.Terminal = terminal
		m.start(spec, nil).Wait()
		got := strings.Join(strings.Fields(out.String()), " ")
		if !strings.HasPrefix(got, "0, 1, 2 SigBlk: 0000000000000000 SigIgn:") || !strings.HasSuffix(got, "CapBnd: 00000000a00425fb") {
			t.Errorf("on %v: %s", terminal, got)
		}
	}
}

func TestAProcessHasItsUserAsRoot(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("needs more than one user")
	}
	m := boot(t)
	for _, terminal := range []*runtimes.Size{nil, {Cols: 80, Rows: 24}} {
		out := new(output)
		spec := script("echo $(id -u) $(id -G) $(grep CapEff /proc/$$/status) >/dev/stderr", out)
		spec.Terminal = terminal
		m.start(spec, &User{UID: 1234, GID: 1235, Groups: []int{1236}}).Wait()
		if got := strings.TrimSpace(out.String()); got != "1234 1235 1236 CapEff: 0000000000000000" {
			t.Errorf("on %v: %s", terminal, got)
		}
	}
}
