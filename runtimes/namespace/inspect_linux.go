package namespace

import (
	"bytes"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// eachProcess calls visit with the folder in /proc of each of the sandbox's
// processes but its init, and returns how many there were.
func (s *Sandbox) eachProcess(visit func(dir string)) (count int) {
	proc, err := s.allFiles().open("/proc", unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return 0
	}
	defer wire.Close(proc)
	// In a root filesystem a sandbox could have put its own folder there, whose links the host would follow.
	if on := new(unix.Statfs_t); unix.Fstatfs(proc, on) != nil || on.Type != unix.PROC_SUPER_MAGIC {
		return 0
	}
	entries, _ := os.ReadDir(byDescriptor(proc)) // whatever was read is of use
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid > 1 {
			count++
			visit(byDescriptor(proc) + "/" + entry.Name())
		}
	}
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
		stat, _ := os.ReadFile(dir + "/stat") // it may have just ended
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		pid, _ := strconv.Atoi(path.Base(dir)) // it is one
		found = found || len(fields) > 1 && fields[1] == "1" && !s.init.started(pid)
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

// mappedFiles lists those that a process can write to through its memory.
func (s *Sandbox) mappedFiles() (names []string) {
	s.eachProcess(func(dir string) {
		maps, _ := os.ReadFile(dir + "/maps") // it may have just ended
		for line := range strings.Lines(string(maps)) {
			if _, name, ok := strings.Cut(line, "  /"); ok && strings.Contains(line, " rw-s ") {
				names = append(names, "/"+strings.TrimSuffix(name, "\n"))
			}
		}
	})
	return names
}
