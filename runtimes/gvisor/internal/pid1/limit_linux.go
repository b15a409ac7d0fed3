package pid1

import (
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"
)

// cgroupMount is an empty folder of the root with which gVisor boots.
const cgroupMount = "/cgroup"

// processLimit is a group of gVisor's own pids controller, as gVisor does not enforce RLIMIT_NPROC.
// Its files are opened at the start, since the sandbox's root will not have them.
type processLimit struct {
	max, tasks int
	err        error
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
			err = errors.Join(joined, set)
		})
	}
	if err != nil {
		return fmt.Errorf("limiting the processes: %w", err)
	}
	return nil
}
