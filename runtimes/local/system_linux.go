package local

import (
	"bytes"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func prepareChild(c *child, group Group, sys *syscall.SysProcAttr) {
	sys.UseCgroupFD, sys.CgroupFD = group.Path != "", group.FD
	sys.PidFD = &c.pidfd
	sys.Pdeathsig = syscall.SIGKILL
}

// awaitExit waits in Go's poller where the kernel has pidfds, so that a
// running process does not hold a thread.
func awaitExit(c *child) {
	if c.pidfd < 0 {
		return
	}
	_, _ = unix.FcntlInt(uintptr(c.pidfd), unix.F_SETFL, unix.O_NONBLOCK) // otherwise Read fails and wait4 blocks
	file := os.NewFile(uintptr(c.pidfd), "pidfd")
	defer file.Close()
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Read(func(fd uintptr) bool {
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return n != 0
		})
	}
}

// pipe is [os.Pipe], but keeps the child's end out of Go's poller, which saves six system calls.
func pipe(childReads bool) (r, w *os.File, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, nil, err
	}
	ours := ends[0]
	if childReads {
		ours = ends[1]
	}
	_, _ = unix.FcntlInt(uintptr(ours), unix.F_SETFL, unix.O_NONBLOCK) // cannot fail on a new pipe
	return os.NewFile(uintptr(ends[0]), "|0"), os.NewFile(uintptr(ends[1]), "|1"), nil
}

func becomeSubreaper() {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // otherwise init reaps them
}

// HideMemory keeps processes of the same user from reading this program's
// memory and environment, where its token is. It does not bind root.
func HideMemory() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }

const nanosPerTick = 1e9 / 100 // USER_HZ is 100 on every architecture that Go runs on

// now returns the zero moment under gVisor, which does not tell the last id.
func now() moment {
	if insideGVisor() {
		return moment{}
	}
	return readMoment()
}

// insideGVisor goes by /proc/loadavg, in which gVisor has only zeros.
var insideGVisor = sync.OnceValue(func() bool { return loadavg() >= 0 && readMoment().lastPID == 0 })

func readMoment() moment {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &ts) // present since Linux 2.6.39
	m := moment{clock: ts.Nano() / nanosPerTick}
	var line [128]byte
	if n, err := unix.Pread(loadavg(), line[:], 0); err == nil {
		data := line[:n]
		m.lastPID, _ = strconv.Atoi(string(bytes.TrimSpace(data[bytes.LastIndexByte(data, ' ')+1:])))
	}
	return m
}

// loadavg stays open, as opening it would be most of the cost of a mark.
var loadavg = sync.OnceValue(func() int {
	fd, _ := unix.Open("/proc/loadavg", unix.O_RDONLY|unix.O_CLOEXEC, 0) // then the reads fail
	return fd
})

// readStat returns the fields of /proc/PID/stat that follow the program's name, which may hold anything.
func readStat(pid int) []string {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat") // it may have just ended
	return strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:]))
}

// readCPU returns the processor time of a process and of the children that it has reaped.
func readCPU(pid int) (total time.Duration) {
	if fields := readStat(pid); len(fields) >= 15 {
		for _, field := range fields[11:15] {
			ticks, _ := strconv.ParseInt(field, 10, 64) // the kernel wrote it
			total += time.Duration(ticks) * nanosPerTick
		}
	}
	return total
}

func catches(pid int, sig syscall.Signal) bool {
	const sigcatch = 31
	fields := readStat(pid)
	if len(fields) <= sigcatch {
		return false
	}
	caught, _ := strconv.ParseUint(fields[sigcatch], 10, 64) // the kernel wrote it
	return caught>>(sig-1)&1 != 0
}

func readEntry(pid int) (entry, bool) {
	fields := readStat(pid)
	if len(fields) < 20 {
		return entry{}, false
	}
	e := entry{pid: pid, zombie: fields[0] == "Z" && fields[17] == "1"} // other threads may live on
	e.parent, _ = strconv.Atoi(fields[1])
	e.session, _ = strconv.Atoi(fields[3])
	e.started, _ = strconv.ParseInt(fields[19], 10, 64)
	return e, true
}

func entriesOf(pids []string) []entry {
	entries := make([]entry, 0, len(pids))
	for _, name := range pids {
		if pid, err := strconv.Atoi(name); err == nil {
			if e, ok := readEntry(pid); ok {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

// readEntries reads the process table. A process that forks and exits meanwhile
// would hide its child, so the ids that were given out during the reading are read too.
func readEntries() []entry {
	const maxRounds = 8
	seen := now().lastPID
	names := listProc()
	entries := entriesOf(names)
	for range maxRounds {
		if seen == 0 { // without the last id, only another listing shows what is new
			slices.Sort(names)
			fresh := slices.DeleteFunc(listProc(), func(name string) bool {
				_, old := slices.BinarySearch(names, name)
				return old
			})
			if len(fresh) == 0 {
				break
			}
			names, entries = append(names, fresh...), append(entries, entriesOf(fresh)...)
			continue
		}
		last := now().lastPID
		if last <= seen {
			break
		}
		for pid := seen + 1; pid <= last; pid++ {
			// Threads take ids too, but only a process has its own id as its thread group's.
			if e, ok := readEntry(pid); ok && !errors.Is(unix.Tgkill(pid, pid, 0), unix.ESRCH) {
				entries = append(entries, e)
			}
		}
		seen = last
	}
	return entries
}

func listProc() []string {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1) // whatever was read is of use
	return names
}

func readChildren() []entry {
	lists, _ := filepath.Glob("/proc/self/task/*/children") // the pattern is valid
	if len(lists) == 0 {
		return childrenByScan()
	}
	var pids []string
	for _, list := range lists {
		data, _ := os.ReadFile(list) // the thread may have ended
		pids = append(pids, strings.Fields(string(data))...)
	}
	return entriesOf(pids)
}

// readVariable returns "name=value" from a process's environment, or "".
func readVariable(pid int, name string) string {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ") // another user's is not ours
	return findVariable(data, name)
}

func peerPID(conn *net.UnixConn) (pid int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(fd uintptr) {
		var cred *unix.Ucred
		if cred, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			pid = int(cred.Pid)
		}
	})
	if closed != nil {
		return 0, closed
	}
	return pid, err
}
