package local

import (
	"bytes"
	"encoding/binary"
	"time"

	"golang.org/x/sys/unix"
)

// readCommand returns a process's command line, or "". The kernel gives the count of the
// arguments, the program's path, padding, the arguments, and then the environment.
func readCommand(pid int) string {
	const countSize = 4
	data, _ := unix.SysctlRaw("kern.procargs2", pid) // another user's is not ours
	if len(data) < countSize {
		return ""
	}
	count := int(binary.NativeEndian.Uint32(data))
	_, rest, _ := bytes.Cut(data[countSize:], []byte{0})
	arguments := bytes.SplitN(bytes.TrimLeft(rest, "\x00"), []byte{0}, count+1)
	return joinArguments(bytes.Join(arguments[:min(count, len(arguments))], []byte{0}))
}

func ageOf(e entry) time.Duration { return time.Since(time.UnixMicro(e.started)) }
