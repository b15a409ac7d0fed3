package namespace

import (
	"bytes"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// procFS is a sandbox's own /proc, as a path by which the server reaches it. Its
// process ids are the sandbox's. A process may end at any time, so its readers
// return zero values in place of errors.
type procFS string

// withProc calls do with the sandbox's /proc, and reports whether it has one.
func (s *Sandbox) withProc(do func(procFS)) bool {
	proc, err := s.allFiles().open("/proc", unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer wire.Close(proc)
	// In a root filesystem a sandbox could have put its own folder there, whose links the host would follow.
	if on := new(unix.Statfs_t); unix.Fstatfs(proc, on) != nil || on.Type != unix.PROC_SUPER_MAGIC {
		return false
	}
	do(procFS(byDescriptor(proc)))
	return true
}

func (p procFS) dir(pid int) string { return string(p) + "/" + strconv.Itoa(pid) }

// pids lists the processes but the init, in order.
func (p procFS) pids() (pids []int) {
	for _, name := range namesIn(string(p)) {
		if pid, err := strconv.Atoi(name); err == nil && pid > 1 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// threads returns the folder of each of a process's threads.
func (p procFS) threads(pid int) []string {
	names := namesIn(p.dir(pid) + "/task")
	for i, name := range names {
		names[i] = p.dir(pid) + "/task/" + name
	}
	return names
}

func (p procFS) signal(pid int, sig unix.Signal) {
	if fd, err := unix.Open(p.dir(pid), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
		_ = unix.PidfdSendSignal(fd, sig, nil, 0) // it may have just ended
		wire.Close(fd)
	}
}

func namesIn(dir string) []string {
	f, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(-1) // whatever was read is of use
	return names
}

// procStat is the stat file of a process or thread.
type procStat struct {
	state           byte
	parent, session int
	// neverExecuted says that it still runs the program that it was forked from.
	neverExecuted bool
	// ownTicks is its processor time, and reapedTicks that of the children that it has waited for.
	ownTicks, reapedTicks int64
}

func readStat(dir string) (stat procStat, ok bool) {
	const forkNoExec = 0x40 // PF_FORKNOEXEC
	data, _ := os.ReadFile(dir + "/stat")
	// The fields follow the program's name, which may hold anything.
	fields := strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:]))
	if len(fields) < 15 {
		return stat, false
	}
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(fields[i], 10, 64) // the kernel wrote it
		return n
	}
	return procStat{
		state: fields[0][0], parent: int(number(1)), session: int(number(3)), neverExecuted: number(6)&forkNoExec != 0,
		ownTicks: number(11) + number(12), reapedTicks: number(13) + number(14),
	}, true
}

// procTable is a file with lines of "Name: value", such as status or meminfo.
type procTable string

func readTable(name string) procTable {
	data, _ := os.ReadFile(name)
	return procTable("\n" + string(data))
}

// word returns the first word of a value, or "".
func (t procTable) word(name string) string {
	_, rest, _ := strings.Cut(string(t), "\n"+name+":")
	line, _, _ := strings.Cut(rest, "\n")
	word, _, _ := strings.Cut(strings.TrimSpace(line), " ")
	return word
}

// bytes adds up values that are given in kB.
func (t procTable) bytes(names ...string) (total int64) {
	for _, name := range names {
		n, _ := strconv.ParseInt(t.word(name), 10, 64) // what is missing is zero
		total += n << 10
	}
	return total
}

// pending reports whether, by a status file, a signal has been sent and not yet acted on.
func (t procTable) pending(sig unix.Signal) bool {
	thread, _ := strconv.ParseUint(t.word("SigPnd"), 16, 64) // what is missing is zero
	process, _ := strconv.ParseUint(t.word("ShdPnd"), 16, 64)
	return (thread|process)&(1<<(sig-1)) != 0
}
