package pid1

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
)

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
