package pid1

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
)

// pausePatience bounds the wait for the sandbox's processes to stop.
const pausePatience = 2 * time.Second

func listFolder(name string) []string {
	dir, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1) // whatever was read is of use
	return names
}

// listProcesses leaves out the init.
func listProcesses() (pids []int) {
	for _, name := range listFolder("/proc") {
		if pid, err := strconv.Atoi(name); err == nil && pid > 1 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// readState returns a process's state, as the letter that ps shows, and its parent. One that has gone counts as a zombie.
func readState(pid int) (state rune, parent int) {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat") // then the scan fails
	if _, err := fmt.Sscanf(string(data[bytes.LastIndexByte(data, ')')+1:]), " %c %d", &state, &parent); err != nil {
		return 'Z', 0
	}
	return state, parent
}

// findWriters looks for the processes that have a file open for writing. gVisor has no leases, and does not tell positions.
func findWriters(file wire.Stat) (found wire.Writing) {
	for _, pid := range listProcesses() {
		dir := "/proc/" + strconv.Itoa(pid)
		for _, fd := range listFolder(dir + "/fd") {
			var held unix.Stat_t
			if unix.Stat(dir+"/fd/"+fd, &held) != nil || held.Ino != file.Inode || held.Dev != file.Device {
				continue
			}
			info, _ := os.ReadFile(dir + "/fdinfo/" + fd) // it may have just been closed
			_, text, _ := strings.Cut(string(info), "flags:")
			var flags int
			if _, err := fmt.Sscanf(text, "%o", &flags); err != nil || flags&unix.O_ACCMODE == unix.O_RDONLY {
				continue
			}
			found.Any = true
			// A shell points one descriptor at a log and back many times a second, so the flags may be another file's.
			if flags&unix.O_APPEND == 0 && keepsFlags(dir, fd, info, file) {
				found.Positioned = true
			}
		}
	}
	return found
}

// keepsFlags reports whether a descriptor has the same file and flags each time that it is looked at again.
func keepsFlags(process, fd string, info []byte, file wire.Stat) bool {
	const looks = 16
	_, flags, _ := bytes.Cut(info, []byte("flags:"))
	for range looks {
		var held unix.Stat_t
		again, _ := os.ReadFile(process + "/fdinfo/" + fd) // it may have just been closed
		if unix.Stat(process+"/fd/"+fd, &held) != nil || held.Ino != file.Inode || held.Dev != file.Device || !bytes.HasSuffix(again, flags) {
			return false
		}
	}
	return true
}

// paused holds the processes that a pause has stopped, parents first.
type paused struct {
	server *server
	pids   []int
}

// pause stops each parent before its children, and continues it after them, so no shell sees its job stop.
func (s *server) pause(r request, _ wire.None) (wire.None, error) {
	s.starting.Lock()
	p := &paused{server: s}
	still, signalled := map[int]bool{0: true, 1: true}, map[int]bool{}
	for deadline := time.Now().Add(pausePatience); time.Now().Before(deadline); time.Sleep(200 * time.Microsecond) {
		running := false
		for _, pid := range listProcesses() {
			if still[pid] {
				continue
			}
			running = true
			switch state, parent := readState(pid); {
			case state == 'T' || state == 't' || state == 'Z':
				still[pid] = true
			case still[parent] && !signalled[pid]:
				signalled[pid], p.pids = true, append(p.pids, pid)
				_ = unix.Kill(pid, unix.SIGSTOP) // it may have just ended
			}
		}
		if !running {
			r.fresh.value = p
			return none, nil
		}
	}
	_ = p.Close() // cannot fail
	return none, unix.EBUSY
}

func (p *paused) Close() error {
	defer p.server.starting.Unlock()
	for _, pid := range slices.Backward(p.pids) {
		_ = unix.Kill(pid, unix.SIGCONT) // it may have been killed
	}
	return nil
}
