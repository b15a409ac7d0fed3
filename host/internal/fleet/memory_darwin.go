package fleet

import "golang.org/x/sys/unix"

func machineMemory() int64 {
	bytes, _ := unix.SysctlUint64("hw.memsize") // every macOS has it
	return int64(bytes)
}
