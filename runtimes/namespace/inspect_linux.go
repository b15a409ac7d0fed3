package namespace

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/filecall"
)

// heldBy lists the files with no name that a process has open. Dir is its folder in proc,
// and op is [filecall.ListHeld] or [filecall.ListSockets].
func (s *Sandbox) heldBy(proc *procFS, dir string, op filecall.Op) []filecall.Held {
	call := filecall.Call{Op: op, Name: []byte(strings.TrimPrefix(dir, proc.root+"/"))}
	var result filecall.Result
	var err error
	if s.image != nil { // the server may have no right to look into another user's process
		result, err = s.image.inspector.call(nil, call)
	} else {
		result, err = call.Do(proc.root, nil)
	}
	proc.check(err)
	return result.Held
}

// eachHeld calls visit for what [Sandbox.heldBy] lists of every process, and returns the number of processes.
func (s *Sandbox) eachHeld(op filecall.Op, visit func(filecall.Held)) (processes int, err error) {
	err = s.withProc(func(proc *procFS) {
		for _, pid := range proc.pids() {
			processes++
			for _, held := range s.heldBy(proc, proc.dir(pid), op) {
				visit(held)
			}
		}
	})
	return processes, err
}

// SocketsOf implements [local.SocketLister].
func (s site) SocketsOf(hostPID int) (inodes []uint64) {
	_ = s.withProc(func(proc *procFS) { // a socket that was not seen is not owned
		_, rest, _ := strings.Cut(string(proc.table("/proc/"+strconv.Itoa(hostPID)+"/status")), "\nNSpid:")
		line, _, _ := strings.Cut(rest, "\n")
		pid, _ := strconv.Atoi(line[strings.LastIndexByte(line, '\t')+1:]) // the id in the innermost namespace
		for _, held := range s.heldBy(proc, proc.dir(pid), filecall.ListSockets) {
			inodes = append(inodes, held.Inode)
		}
	})
	return inodes
}

// HasOrphans reports whether a process runs that has lost its parent, as a daemon has.
// If /proc cannot be read it reports true, so that a daemon is not stopped as idle.
func (s *Sandbox) HasOrphans() (found bool) {
	err := s.withProc(func(proc *procFS) {
		found = slices.ContainsFunc(proc.pids(), func(pid int) bool {
			stat, _ := proc.stat(proc.dir(pid))
			return stat.parent == 1 && !s.init.started(pid)
		})
	})
	return found || err != nil && !s.hasEnded()
}

// OwnsSocket reports whether a process of the sandbox holds a socket.
func (s *Sandbox) OwnsSocket(inode uint64) (found bool) {
	_, _ = s.eachHeld(filecall.ListSockets, func(held filecall.Held) { // a socket that was not seen is not owned
		found = found || held.Inode == inode
	})
	return found
}

// deletedBytes adds up the files on disk that are deleted but still open.
func (s *Sandbox) deletedBytes() (total int64, processes int, err error) {
	counted := map[uint64]bool{}
	processes, err = s.eachHeld(filecall.ListHeld, func(held filecall.Held) {
		if held.Kind == filecall.Deleted && (held.Rest || !counted[held.Inode]) {
			counted[held.Inode], total = true, total+held.Bytes
		}
	})
	return total, processes, err
}
