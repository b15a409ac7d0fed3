package namespace

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/filecall"
)

// memoryInodeCost is about what the kernel keeps for a file in memory, beside its content.
const memoryInodeCost = 1 << 10

// memoryUse is a sandbox's memory without the page cache, which the kernel can reclaim.
type memoryUse struct {
	// processes has each process's bytes, by pid.
	processes map[int]int64
	// ownerless is the bytes in /run, /dev/shm and the segments, which outlive any process.
	ownerless int64
	segments  []segment
}

// segment is a System V shared memory segment.
type segment struct {
	id int
	// creator and lastUser are pids in the sandbox.
	creator, lastUser int
	attached          bool
	bytes             int64
}

func (u memoryUse) total() int64 {
	total := u.ownerless
	for _, bytes := range u.processes {
		total += bytes
	}
	return total
}

// memoryUse measures the sandbox. Without exact, a shared page counts once for each
// process that maps it. With exact it counts once, but the kernel must walk the page tables.
func (s *Sandbox) memoryUse(proc *procFS, exact bool) memoryUse {
	if s.cell != nil {
		return s.cell.memoryUse(proc)
	}
	use := memoryUse{processes: map[int]int64{}}
	for _, folder := range s.memoryFolders {
		use.ownerless += bytesInTmpfs(folder)
	}
	use.addSegments(s.segments)
	memfds := map[uint64]bool{}
	dirs := map[int]string{}
	for _, pid := range proc.pids() {
		dir, status := liveThread(proc, pid)
		dirs[pid], use.processes[pid] = dir, s.memfdBytes(proc, dir, memfds)
		if !exact {
			use.processes[pid] += status.bytes("RssAnon", "RssShmem", "VmSwap", "VmPTE")
		}
	}
	for pid, dir := range dirs {
		if exact {
			use.processes[pid] += ownBytes(proc, dir, memfds)
		}
	}
	return use
}

// liveThread returns the /proc folder and status of a live thread of a process.
// The process's own folder shows no memory once its main thread has exited.
func liveThread(proc *procFS, pid int) (dir string, status procTable) {
	dir = proc.dir(pid)
	if status = proc.table(dir + "/status"); status.word("State") == "Z" {
		if threads := proc.threads(pid); len(threads) > 1 {
			return threads[1], proc.table(threads[1] + "/status")
		}
	}
	return dir, status
}

// inMemory returns the part of /run that is not on disk. An image has folders of its own there.
func (s *Sandbox) inMemory() string {
	if s.image != nil {
		return runtimes.Scratch
	}
	return "/run"
}

// openMemoryFolders must be called before any process has run.
func (s *Sandbox) openMemoryFolders() error {
	for _, name := range []string{s.inMemory(), "/dev/shm"} {
		fd, err := s.allFiles().open(name, unix.O_PATH|unix.O_DIRECTORY, 0)
		if err != nil {
			return fmt.Errorf("opening the sandbox's %s: %w", name, err)
		}
		s.memoryFolders = append(s.memoryFolders, os.NewFile(uintptr(fd), name))
	}
	return nil
}

// bytesInTmpfs returns the memory that a tmpfs takes, or 0 once the sandbox is closed.
func bytesInTmpfs(folder *os.File) (bytes int64) {
	conn, err := folder.SyscallConn()
	if err != nil {
		return 0
	}
	_ = conn.Control(func(fd uintptr) { // this fails once the folder is closed
		var on unix.Statfs_t
		if unix.Fstatfs(int(fd), &on) == nil && on.Type == unix.TMPFS_MAGIC {
			bytes = int64(on.Blocks-on.Bfree)*on.Bsize + int64(on.Files-on.Ffree)*memoryInodeCost
		}
	})
	return bytes
}

// addSegments reads the sandbox's /proc/sysvipc/shm.
func (u *memoryUse) addSegments(table io.ReaderAt) {
	const idColumn, creatorColumn, lastUserColumn, attachedColumn, residentColumn, swappedColumn = 1, 4, 5, 6, 14, 15
	for lines := bufio.NewScanner(io.NewSectionReader(table, 0, math.MaxInt64)); lines.Scan(); {
		fields := strings.Fields(lines.Text())
		if len(fields) <= swappedColumn {
			continue
		}
		if id, err := strconv.Atoi(fields[idColumn]); err == nil { // not the heading
			number := func(column int) int {
				n, _ := strconv.Atoi(fields[column]) // the kernel wrote it
				return n
			}
			bytes := int64(number(residentColumn) + number(swappedColumn))
			u.ownerless += bytes
			u.segments = append(u.segments, segment{
				id: id, creator: number(creatorColumn), lastUser: number(lastUserColumn), attached: number(attachedColumn) > 0, bytes: bytes,
			})
		}
	}
}

// memfdBytes adds up the memfd files that a process holds open, except those whose inodes are in counted.
func (s *Sandbox) memfdBytes(proc *procFS, dir string, counted map[uint64]bool) (total int64) {
	for _, held := range s.heldBy(proc, dir, filecall.ListHeld) {
		if held.Kind == filecall.Memfd && (held.Rest || !counted[held.Inode]) {
			counted[held.Inode], total = true, total+held.Bytes
		}
	}
	return total
}

// ownBytes returns a process's proportional share of the memory that it maps, without what is counted elsewhere.
func ownBytes(proc *procFS, dir string, memfds map[uint64]bool) int64 {
	status := proc.table(dir + "/status")
	if stat, _ := proc.stat(dir); stat.neverExecuted && sameMemory(status, proc.table(proc.dir(stat.parent)+"/status")) {
		return 0
	}
	shares := proc.table(dir + "/smaps_rollup")
	if shares.word("Pss_Anon") == "" {
		return proc.table(dir+"/status").bytes("RssAnon", "RssShmem", "VmSwap", "VmPTE")
	}
	total := shares.bytes("Pss_Anon", "SwapPss") + status.bytes("VmPTE")
	if shares.bytes("Pss_Shmem") > 0 {
		total += namelessSharedBytes(proc, dir, memfds)
	}
	return total
}

// sameMemory reports whether two status files describe one address space, as those of a vfork's parent and child do.
func sameMemory(a, b procTable) bool {
	for _, name := range []string{"VmSize", "RssAnon", "RssFile", "VmPTE"} {
		if a.word(name) != b.word(name) {
			return false
		}
	}
	return true
}

// namelessSharedBytes returns a process's share of the shared memory that only mappings keep alive.
func namelessSharedBytes(proc *procFS, dir string, openMemfds map[uint64]bool) (total int64) {
	smaps, err := os.Open(dir + "/smaps")
	if !proc.check(err) {
		return 0
	}
	defer smaps.Close()
	nameless := false
	for lines := bufio.NewScanner(smaps); lines.Scan(); {
		switch fields := strings.Fields(lines.Text()); {
		case len(fields) >= 5 && !strings.HasSuffix(fields[0], ":"): // range, mode, offset, device, inode and name
			inode, _ := strconv.ParseUint(fields[4], 10, 64) // the kernel wrote it
			name := strings.Join(fields[5:], " ")
			nameless = strings.HasSuffix(fields[1], "s") &&
				(name == "/dev/zero (deleted)" || strings.HasPrefix(name, "[anon_shmem:") || strings.HasPrefix(name, "/memfd:") && !openMemfds[inode])
		case nameless && len(fields) > 1 && fields[0] == "Pss:":
			kilobytes, _ := strconv.ParseInt(fields[1], 10, 64) // likewise
			total += kilobytes << 10
		}
	}
	return total
}
