package local

import (
	"io"
	"os"
	"strconv"
	"time"

	"github.com/sandhost/sandhost/runtimes"
)

// readCommand returns the start of a process's command line, or "".
func readCommand(pid int) string {
	file, err := os.Open("/proc/" + strconv.Itoa(pid) + "/cmdline")
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, runtimes.MaxJobCommand)) // it may have just ended
	return joinArguments(data)
}

// ageOf returns 0 where the kernel gives no start times.
func ageOf(e entry) time.Duration {
	if e.started == 0 {
		return 0
	}
	return max(time.Duration(readMoment().clock-e.started)*nanosPerTick, time.Millisecond)
}
