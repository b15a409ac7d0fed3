package local

import (
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// markMu keeps two forks from seeing each other's mark.
var markMu sync.Mutex

// limit is a resource limit, and its row in /proc/PID/limits.
type limit struct {
	resource int
	row      string
}

// markLimit holds the marks. Inside gVisor nobody may set RLIMIT_LOCKS, and RLIMIT_RSS is not enforced.
var markLimit = sync.OnceValue(func() limit {
	if insideGVisor() {
		return limit{unix.RLIMIT_RSS, "Max resident set"}
	}
	return limit{unix.RLIMIT_LOCKS, "Max file locks"}
})

// ForkMarked calls fork, whose child then carries the mark, unless that is 0.
//
// The mark is a soft limit that the kernel inherits but does not enforce: RLIMIT_LOCKS,
// or RLIMIT_RSS inside gVisor. So a process keeps it through setsid, a double fork and a cleared
// environment, and anyone can read it in /proc.
func ForkMarked(mark uint64, fork func()) {
	if mark != 0 {
		markMu.Lock()
		defer markMu.Unlock()
		var own unix.Rlimit
		resource, self := markLimit().resource, os.Getpid() // by that id a seccomp filter knows a sandbox's init
		// Under a hard limit this fails, and the other ways of following a tree remain.
		if unix.Getrlimit(resource, &own) == nil && unix.Prlimit(self, resource, &unix.Rlimit{Cur: mark, Max: own.Max}, nil) == nil {
			defer func() { _ = unix.Prlimit(self, resource, &own, nil) }() // it was in force a moment ago
		}
	}
	fork()
}

// readLimitMark returns the mark that [ForkMarked] gave a process or its ancestor, or 0.
func readLimitMark(pid int) uint64 {
	limits, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/limits") // it may have just ended
	_, row, _ := strings.Cut(string(limits), markLimit().row)
	soft, _, _ := strings.Cut(strings.TrimSpace(row), " ")
	mark, _ := strconv.ParseUint(soft, 10, 64) // "unlimited" is no mark
	return mark
}
