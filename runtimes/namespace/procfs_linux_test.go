package namespace

import (
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
)

// withoutDescriptors calls do while every open in this process fails with EMFILE.
func withoutDescriptors(t *testing.T, do func()) {
	t.Helper()
	var limit unix.Rlimit
	if err := errors.Join(unix.Getrlimit(unix.RLIMIT_NOFILE, &limit), unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max})); err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
			t.Error(err)
		}
	}()
	do()
}

func TestAnUnreadableProcIsNotTakenForAnEmptySandbox(t *testing.T) {
	s := bootWithoutCgroup(t, runtimes.BootSpec{Limits: runtimes.Limits{Memory: 1 << 30}})
	p, out := startScript(t, s, "echo ready; read line; echo continued")
	withoutDescriptors(t, hold(t, s))

	if err := s.withProc(func(proc *procFS) { withoutDescriptors(t, func() { proc.pids() }) }); !errors.Is(err, unix.EMFILE) {
		t.Errorf("listing the processes gives %v", err)
	}
	withoutDescriptors(t, func() {
		if _, err := s.Hold(); !errors.Is(err, runtimes.ErrNotStill) {
			t.Errorf("a freeze gives %v", err)
		}
		if escaped, err := (&cpuLimit{sandbox: s, cores: 0.5}).throttle(); escaped || err == nil {
			t.Errorf("a throttle gives %v, %v", escaped, err)
		}
		w := &s.host.memory
		w.mu.Lock()
		s.memory.started = false
		w.mu.Unlock()
		s.memory.measure(0)
		w.mu.Lock()
		defer w.mu.Unlock()
		if _, watched := w.active[s.memory]; !watched {
			t.Error("its memory is no longer watched")
		}
	})
	if _, err := io.WriteString(p.Input(), "\n"); err != nil {
		t.Fatal(err)
	}
	out.await(t, "continued")
}

func TestAnEditFailsIfWritersCannotBePaused(t *testing.T) {
	s := bootWithoutCgroup(t, runtimes.BootSpec{})
	f, err := s.FS.OpenFile("/workspace/log", os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	withoutDescriptors(t, func() {
		err = f.(workspace.Pauser).PauseWriters(func(workspace.File) error { return errors.New("the edit went on") })
	})
	if !errors.Is(err, unix.EBUSY) {
		t.Errorf("got %v", err)
	}
}

func TestAWriteIsARenameWithoutTheLeaseCapability(t *testing.T) {
	s := boot(t, openHost(t), runtimes.BootSpec{})
	before, _ := run(t, s, "echo old >file; ls -i file", nil)
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with this goroutine
		header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
		err := unix.Capget(&header, &sets[0])
		sets[0].Effective &^= 1 << unix.CAP_LEASE
		done <- errors.Join(err, unix.Capset(&header, &sets[0]), workspace.Replace(s.FS, "/workspace/file", strings.NewReader("new"), 0))
	}()
	if err := <-done; err != nil {
		t.Fatal(err)
	}
	if after, _ := run(t, s, "ls -i file", nil); after == before {
		t.Errorf("it was written in place: %s", after)
	}
}
