package namespace

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

func TestCallersOfOneInitGetTheirOwnReplies(t *testing.T) {
	s := boot(t, openHost(t), runtimes.BootSpec{})
	run(t, s, "echo no program >junk; chmod +x junk", nil)
	var callers sync.WaitGroup
	for code := range 16 {
		callers.Go(func() {
			for range 20 {
				if err := oneOfEachRequest(s, code); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	callers.Wait()
}

func oneOfEachRequest(s *Sandbox, code int) error {
	start := func(argv ...string) (runtimes.Process, error) {
		return s.Start(runtimes.Spec{Argv: argv, Dir: "/workspace", Stdout: &output{}, Stderr: &output{}})
	}
	p, err := start("/bin/sh", "-c", ": & exit "+strconv.Itoa(code))
	if err != nil {
		return err
	}
	defer p.Close()
	if _, err := start("/workspace/junk"); !errors.Is(err, unix.ENOEXEC) {
		return fmt.Errorf("a file that is no program gives %w", err)
	}
	socket, err := s.newSocket(unix.AF_INET)
	if err != nil {
		return err
	}
	defer wire.Close(socket)
	if _, err := unix.Getsockname(socket); err != nil {
		return fmt.Errorf("what came is no socket: %w", err)
	}
	if exit := p.Wait(); exit.Code != code {
		return fmt.Errorf("exit %d ends with %+v", code, exit)
	}
	return nil
}

func TestAnInitReapsNoProcessThatTheServerHasNotSeen(t *testing.T) {
	s := boot(t, openHost(t), runtimes.BootSpec{})
	dir, err := s.allFiles().open("/", unix.O_PATH, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer wire.Close(dir)
	_, pidfd, err := s.init.call(pid1.Request{Spawn: &pid1.Spawn{Program: "/bin/true", Argv: []string{"true"}}}, dir, dir, dir)
	if err != nil {
		t.Fatal(err)
	}
	defer wire.Close(pidfd...)
	for ended := 0; ended < 1; {
		ended, _ = unix.Poll([]unix.PollFd{{Fd: int32(pidfd[0]), Events: unix.POLLIN}}, -1)
	}
	// These give an init that would reap it the time to.
	for range 50 {
		if _, _, err := s.init.call(pid1.Request{}); err != nil {
			t.Fatal(err)
		}
	}
	pid, err := hostPID(pidfd[0])
	slowly, slowErr := hostPIDFromProc(pidfd[0])
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	if err := errors.Join(err, slowErr); err != nil || pid != slowly || string(name) != "true\n" {
		t.Errorf("its id is %d or %d, which is that of %q: %v", pid, slowly, name, err)
	}
}

// Go ends a program that cannot start a thread, and wants the most of them to collect garbage.
func TestAnInitOutlastsItsProcessLimit(t *testing.T) {
	s := boot(t, openHost(t), runtimes.BootSpec{Limits: runtimes.Limits{Processes: 4}})
	garbage := []string{"BULK=" + strings.Repeat("x", 64<<10)}
	start := func() error {
		p, err := s.Start(runtimes.Spec{Argv: []string{"/bin/sleep", "999"}, Env: garbage, Dir: "/", Stdout: &output{}, Stderr: &output{}})
		if err == nil {
			t.Cleanup(p.Close)
		}
		return err
	}
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			var err error
			for i := 0; i < 50 && (err == nil || errors.Is(err, unix.EAGAIN)); i++ {
				err = start()
			}
			if !errors.Is(err, unix.EAGAIN) {
				t.Errorf("past the limit, a start gives %v", err)
			}
		})
	}
	callers.Wait()
}
