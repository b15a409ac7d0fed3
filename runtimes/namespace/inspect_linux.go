package namespace

import (
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"
)

// eachProcess calls visit with the folder in /proc of each of the sandbox's
// processes but its init, and returns how many there were.
func (s *Sandbox) eachProcess(visit func(dir string)) (count int) {
	s.withProc(func(proc procFS) {
		for _, pid := range proc.pids() {
			count++
			visit(proc.dir(pid))
		}
	})
	return count
}

// eachOpenFile describes what the sandbox's processes hold open, and returns how many they are.
func (s *Sandbox) eachOpenFile(visit func(name string, info *unix.Stat_t)) (processes int) {
	return s.eachProcess(func(dir string) {
		entries, _ := os.ReadDir(dir + "/fd") // it may have just ended
		for _, entry := range entries {
			var info unix.Stat_t
			if name := dir + "/fd/" + entry.Name(); unix.Stat(name, &info) == nil {
				visit(name, &info)
			}
		}
	})
}

// HasOrphans reports whether anything runs that has lost its parent, as a daemon has.
func (s *Sandbox) HasOrphans() (found bool) {
	s.eachProcess(func(dir string) {
		stat, _ := readStat(dir)
		pid, _ := strconv.Atoi(path.Base(dir)) // it is one
		found = found || stat.parent == 1 && !s.init.started(pid)
	})
	return found
}

// OwnsSocket reports whether a process of the sandbox holds a socket.
func (s *Sandbox) OwnsSocket(inode uint64) (found bool) {
	s.eachOpenFile(func(_ string, info *unix.Stat_t) {
		found = found || info.Mode&unix.S_IFMT == unix.S_IFSOCK && info.Ino == inode
	})
	return found
}

// deletedBytes adds up the files on disk that are deleted but still open.
func (s *Sandbox) deletedBytes() (total int64, processes int) {
	counted := map[uint64]bool{}
	processes = s.eachOpenFile(func(name string, info *unix.Stat_t) {
		var on unix.Statfs_t
		if info.Mode&unix.S_IFMT == unix.S_IFREG && info.Nlink == 0 && !counted[info.Ino] && unix.Statfs(name, &on) == nil && on.Type != unix.TMPFS_MAGIC {
			counted[info.Ino], total = true, total+info.Blocks*512
		}
	})
	return total, processes
}
