package namespace

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
)

func TestLimitsShowAtEachPathOfTheCgroup(t *testing.T) {
	s := boot(t, openHost(t), runtimes.BootSpec{Limits: runtimes.Limits{Memory: 64 << 20, CPU: 0.5, Processes: 99}})
	const want = "67108864 50000 100000 99"
	for _, folder := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)"} {
		if got, _ := run(t, s, "cd "+folder+" && echo $(cat memory.max cpu.max pids.max)", nil); got != want {
			t.Errorf("%s has %q, want %q", folder, got, want)
		}
	}
	if got, exit := run(t, s, "echo max >/sys/fs/cgroup/memory.max", nil); exit.Code == 0 || !strings.Contains(got, "Read-only") {
		t.Errorf("a write ends with %+v, and prints %q", exit, got)
	}
}

func TestTheFileAPIKeepsMountsInPlace(t *testing.T) {
	s := boot(t, openHost(t), runtimes.BootSpec{})
	for _, name := range []string{"/usr", "/bin", "/var", "/home", "/workspace", "/proc"} {
		for _, err := range []error{s.FS.Rename(name, "/other"), s.FS.Remove(name), s.FS.RemoveAll(name)} {
			if !errors.Is(err, unix.EBUSY) {
				t.Errorf("moving or removing %s gives %v", name, err)
			}
		}
	}
}
