package namespace

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// procFS reads a sandbox's own /proc, whose process ids are the sandbox's. A process
// may end at any time, so its methods return zero values in place of errors.
type procFS struct {
	// root is the path by which the server reaches the folder.
	root string
	// err is the first failure other than an ended or uninspectable process, such
	// as EMFILE. Once it is set, a zero value no longer means that a process has ended.
	err error
}

// openProc opens the sandbox's /proc. It must be called before any process has run.
func (s *Sandbox) openProc() error {
	fd, err := s.allFiles().open("/proc", unix.O_PATH|unix.O_DIRECTORY, 0)
	if err == nil {
		s.proc = os.NewFile(uintptr(fd), "/proc")
	}
	return err
}

// withProc calls do with the sandbox's /proc. After an error, what do has read is incomplete.
func (s *Sandbox) withProc(do func(*procFS)) error {
	// The folder was opened at the start, as a sandbox can close the way to it with chmod.
	folder, err := s.proc.SyscallConn()
	if err != nil {
		return errGone
	}
	proc := &procFS{}
	if folder.Control(func(fd uintptr) {
		proc.root = byDescriptor(int(fd))
		do(proc)
	}) != nil {
		return errGone
	}
	return proc.err
}

// check records an unexpected error, and reports whether err is nil.
func (p *procFS) check(err error) bool {
	if p.err == nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ESRCH) && !errors.Is(err, os.ErrPermission) {
		p.err = err
	}
	return err == nil
}

func (p *procFS) dir(pid int) string { return p.root + "/" + strconv.Itoa(pid) }

func (p *procFS) read(name string) []byte {
	data, err := os.ReadFile(name)
	p.check(err)
	return data
}

func (p *procFS) list(dir string) []string {
	names, err := namesIn(dir)
	p.check(err)
	return names
}

// pids lists every process except the init, in order.
func (p *procFS) pids() (pids []int) {
	for _, name := range p.list(p.root) {
		if pid, err := strconv.Atoi(name); err == nil && pid > 1 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// threads returns the folder of each of a process's threads.
func (p *procFS) threads(pid int) []string {
	names := p.list(p.dir(pid) + "/task")
	for i, name := range names {
		names[i] = p.dir(pid) + "/task/" + name
	}
	return names
}

func (p *procFS) signal(pid int, sig unix.Signal) {
	if fd, err := unix.Open(p.dir(pid), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); p.check(err) {
		p.check(unix.PidfdSendSignal(fd, sig, nil, 0))
		wire.Close(fd)
	}
}

func namesIn(dir string) ([]string, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(-1)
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

func (p *procFS) stat(dir string) (stat procStat, ok bool) {
	const forkNoExec = 0x40 // PF_FORKNOEXEC
	data := p.read(dir + "/stat")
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

func (p *procFS) table(name string) procTable { return procTable("\n" + string(p.read(name))) }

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

// pending reports whether a status file lists a signal as sent but not yet delivered.
func (t procTable) pending(sig unix.Signal) bool {
	thread, _ := strconv.ParseUint(t.word("SigPnd"), 16, 64) // what is missing is zero
	process, _ := strconv.ParseUint(t.word("ShdPnd"), 16, 64)
	return (thread|process)&(1<<(sig-1)) != 0
}
