package namespace

import (
	"slices"

	"golang.org/x/sys/unix"
)

// eachOpenFile calls visit for each descriptor of the sandbox's processes, and returns the number of processes.
func (s *Sandbox) eachOpenFile(visit func(name string, info *unix.Stat_t)) (processes int, err error) {
	err = s.withProc(func(proc *procFS) {
		for _, pid := range proc.pids() {
			processes++
			for _, fd := range proc.list(proc.dir(pid) + "/fd") {
				var info unix.Stat_t
				if name := proc.dir(pid) + "/fd/" + fd; unix.Stat(name, &info) == nil {
					visit(name, &info)
				}
			}
		}
	})
	return processes, err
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
	_, _ = s.eachOpenFile(func(_ string, info *unix.Stat_t) { // a socket that was not seen is not owned
		found = found || info.Mode&unix.S_IFMT == unix.S_IFSOCK && info.Ino == inode
	})
	return found
}

// deletedBytes adds up the files on disk that are deleted but still open.
func (s *Sandbox) deletedBytes() (total int64, processes int, err error) {
	counted := map[uint64]bool{}
	processes, err = s.eachOpenFile(func(name string, info *unix.Stat_t) {
		var on unix.Statfs_t
		if info.Mode&unix.S_IFMT == unix.S_IFREG && info.Nlink == 0 && !counted[info.Ino] && unix.Statfs(name, &on) == nil && on.Type != unix.TMPFS_MAGIC {
			counted[info.Ino], total = true, total+info.Blocks*512
		}
	})
	return total, processes, err
}
