package local

import (
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// macOS has no cgroups, pidfds or subreapers.
type cgroups struct{}

func claimCgroups() *cgroups                           { return nil }
func cgroupsIn(string) *cgroups                        { return nil }
func (*cgroups) take() (tree, Group, error)            { return nil, Group{}, syscall.ENOTSUP }
func (*cgroups) close()                                {}
func prepareChild(*child, Group, *syscall.SysProcAttr) {}
func awaitExit(*child)                                 {}
func becomeSubreaper()                                 {}

// HideMemory does nothing on macOS.
func HideMemory() error { return nil }

func now() moment { return moment{clock: time.Now().UnixMicro()} }

func entryOf(info *unix.KinfoProc) entry {
	const stateZombie = 5
	pid := int(info.Proc.P_pid)
	session, _ := unix.Getsid(pid) // it may have just ended
	return entry{
		pid: pid, parent: int(info.Eproc.Ppid), session: session,
		started: info.Proc.P_starttime.Nano() / 1000, zombie: info.Proc.P_stat == stateZombie,
	}
}

func catches(pid int, sig syscall.Signal) bool {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err == nil && info.Proc.P_sigcatch>>(sig-1)&1 != 0
}

func readEntry(pid int) (entry, bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return entry{}, false
	}
	return entryOf(info), true
}

func readEntries() []entry {
	infos, _ := unix.SysctlKinfoProcSlice("kern.proc.all") // without it no tree has members
	entries := make([]entry, len(infos))
	for i := range infos {
		entries[i] = entryOf(&infos[i])
	}
	return entries
}

// readCPU knows of no processor time: the system call for that needs cgo.
func readCPU(int) time.Duration { return 0 }

func readChildren() []entry { return childrenByScan() }

// readVariable returns "name=value" from a process's environment, or "".
func readVariable(pid int, name string) string {
	data, _ := unix.SysctlRaw("kern.procargs2", pid) // another user's is not ours
	return findVariable(data, name)
}

func peerPID(conn *net.UnixConn) (pid int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	if closed := raw.Control(func(fd uintptr) {
		pid, err = unix.GetsockoptInt(int(fd), unix.SOL_LOCAL, unix.LOCAL_PEERPID)
	}); closed != nil {
		return 0, closed
	}
	return pid, err
}

func pipe(bool) (r, w *os.File, err error) { return os.Pipe() }
