package pid1

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
)

// readState returns a process's state, as the letter that ps shows, and its parent. One that has gone counts as a zombie.
func readState(pid int) (state rune, parent int) {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat") // then the scan fails
	if _, err := fmt.Sscanf(string(data[bytes.LastIndexByte(data, ')')+1:]), " %c %d", &state, &parent); err != nil {
		return 'Z', 0
	}
	return state, parent
}
