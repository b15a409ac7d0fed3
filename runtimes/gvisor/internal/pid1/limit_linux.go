package pid1

import (
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
)

// cgroupMount is an empty folder of the root with which gVisor boots.
const cgroupMount = "/cgroup"

// processLimit bounds the sandbox's processes and threads. A group of gVisor's pids controller counts
// all users' together, but gVisor checks its limit on only some forks. So each user also has an RLIMIT_NPROC.
// The group's files are opened at the start, since the sandbox's root will not have them.
type processLimit struct {
	max, current, tasks int
	err                 error
	// most is the limit, or zero. Only the thread that forks uses it.
	most int
}

// admit is called before the init forks a user's process. It sets the limit that the process inherits.
func (l *processLimit) admit(user *wire.User) error {
	if l.most == 0 {
		return nil
	}
	var text [32]byte
	size, err := unix.Pread(l.current, text[:], 0)
	if err != nil {
		return err
	}
	// The thread that forks is in the group too.
	if running, _ := strconv.Atoi(strings.TrimSpace(string(text[:size]))); running > l.most {
		return unix.EAGAIN
	}
	// gVisor counts the new process as root's, together with the init's threads, and its children as their user's.
	most := uint64(l.most - 1)
	if user == nil || user.UID == 0 {
		threads, _ := runtime.ThreadCreateProfile(nil)
		most = uint64(l.most + threads)
	}
	return unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: most, Max: most})
}

func openProcessLimit() (l processLimit) {
	const group = cgroupMount + "/sandbox"
	if l.err = unix.Mount("cgroup", cgroupMount, "cgroup", 0, "pids"); l.err == nil {
		l.err = unix.Mkdir(group, 0o755)
	}
	if l.err == nil {
		l.max, l.err = unix.Open(group+"/pids.max", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	}
	if l.err == nil {
		l.current, l.err = unix.Open(group+"/pids.current", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	}
	if l.err == nil {
		l.tasks, l.err = unix.Open(group+"/tasks", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	}
	return l
}

// limitProcesses bounds the processes and threads of all trees that start from now on, and of those under an earlier limit.
func (s *site) limitProcesses(n int) error {
	const unlimited = 1 << 21
	if n == 0 && s.limit.err != nil {
		return nil
	} else if n == 0 || n > unlimited {
		n = unlimited
	}
	err := s.limit.err
	if err == nil {
		s.onForkThread(func() {
			_, joined := unix.Write(s.limit.tasks, []byte(strconv.Itoa(unix.Gettid())))
			_, set := unix.Write(s.limit.max, []byte(strconv.Itoa(n+1))) // this thread counts too
			s.limit.most, err = n, errors.Join(joined, set)
		})
	}
	if err != nil {
		return fmt.Errorf("limiting the processes: %w", err)
	}
	return nil
}
