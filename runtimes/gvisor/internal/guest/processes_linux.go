package guest

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxMapped bounds [Reply.Mapped] and [Reply.Held].
const maxMapped = 4096

// ListFolder returns the names in a folder of /proc, or none if its process has ended.
func ListFolder(name string) []string {
	dir, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1) // whatever was read is of use
	return names
}

// Processes lists all but the init.
func Processes() (pids []int) {
	for _, name := range ListFolder("/proc") {
		if pid, err := strconv.Atoi(name); err == nil && pid > 1 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// procFile returns nothing for a process that has ended.
func procFile(pid int, name string) string {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
	return string(data)
}

// limitFiles sets the limit of the init, from which new processes inherit it, and of those that run.
func limitFiles(limit *unix.Rlimit, onlyLower bool) error {
	for _, pid := range Processes() {
		var own unix.Rlimit
		if unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &own) != nil {
			continue
		} else if !onlyLower {
			own.Cur = own.Max
		}
		_ = unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: min(own.Cur, limit.Cur), Max: min(own.Max, limit.Max)}, nil) // it may have just ended
	}
	return unix.Setrlimit(unix.RLIMIT_FSIZE, limit)
}

// killLargest reports whether there was a process to kill.
func killLargest() bool {
	var largest, most int
	for _, pid := range Processes() {
		var size, resident int
		if _, err := fmt.Sscan(procFile(pid, "statm"), &size, &resident); err == nil && resident > most {
			largest, most = pid, resident
		}
	}
	return largest != 0 && unix.Kill(largest, unix.SIGKILL) == nil
}

func mappedFiles(within []string) (map[string]Stamp, error) {
	files, seen := map[string]Stamp{}, map[string]bool{}
	for _, pid := range Processes() {
		for line := range strings.Lines(procFile(pid, "maps")) {
			start := strings.IndexByte(line, '/')
			if start < 0 {
				continue
			}
			var info unix.Stat_t
			if name := strings.TrimSuffix(line[start:], "\n"); !seen[name] {
				seen[name] = true
				if !slices.ContainsFunc(within, func(top string) bool { return strings.HasPrefix(name+"/", top+"/") }) {
					continue
				} else if len(files) >= maxMapped {
					return nil, fmt.Errorf("processes have mapped more than the limit of %d of the host's files", maxMapped)
				}
				// The lookup also makes gVisor notice a file that the host has replaced, and refuse to save it.
				if unix.Stat(name, &info) == nil {
					files[name] = Stamp{Size: info.Size, Modified: info.Mtim.Nano()}
				}
			}
		}
	}
	return files, nil
}

func heldFiles(folder string) ([]string, error) {
	held := map[string]bool{}
	add := func(name string) {
		if below, ok := strings.CutPrefix(name, folder+"/"); ok {
			held[below] = true
		}
	}
	for _, pid := range Processes() {
		for line := range strings.Lines(procFile(pid, "maps")) {
			if start := strings.IndexByte(line, '/'); start >= 0 {
				add(strings.TrimSuffix(line[start:], "\n"))
			}
		}
		descriptors := "/proc/" + strconv.Itoa(pid) + "/fd/"
		entries, _ := os.ReadDir(descriptors) // it may have just ended
		for _, entry := range entries {
			name, _ := os.Readlink(descriptors + entry.Name()) // it may have just been closed
			add(name)
		}
		if len(held) > maxMapped {
			return nil, fmt.Errorf("processes hold more than the limit of %d files of the host's workspace open", maxMapped)
		}
	}
	return slices.Collect(maps.Keys(held)), nil
}
