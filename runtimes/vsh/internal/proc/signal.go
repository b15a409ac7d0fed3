package proc

import (
	"slices"
	"strconv"
	"strings"
)

// Signal is a signal by its number on Linux, whatever the host. As an error it
// is the cause with which the context of a process ends.
type Signal int

// The signals that the shell itself acts on.
const (
	Hangup    Signal = 1
	Interrupt Signal = 2
	Quit      Signal = 3
	Kill      Signal = 9
	Pipe      Signal = 13
	Terminate Signal = 15
	Resized   Signal = 28
	// Last is the highest signal.
	Last Signal = 64
)

const (
	names = "EXIT HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU " +
		"URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
	firstRealTime Signal = 34
	// harmless are the signals from CHLD to URG, and WINCH. Nothing can be suspended.
	harmless Set = 0x7f<<16 | 1<<27
)

func (s Signal) Error() string { return "ended by SIG" + s.Name() }

// Name returns the name without "SIG", or "" for a number that has none.
func (s Signal) Name() string {
	switch list := strings.Fields(names); {
	case s >= 0 && int(s) < len(list):
		return list[s]
	case s < firstRealTime || s > Last:
		return ""
	case s == firstRealTime:
		return "RTMIN"
	case s == Last:
		return "RTMAX"
	case s < 50:
		return "RTMIN+" + strconv.Itoa(int(s-firstRealTime))
	}
	return "RTMAX-" + strconv.Itoa(int(Last-s))
}

// Parse reads a number, or a name in any case, with or without "SIG".
func Parse(text string) (Signal, bool) {
	if n, err := strconv.Atoi(strings.TrimSpace(text)); err == nil {
		return Signal(n), n >= 0 && n <= int(Last)
	}
	name := strings.TrimPrefix(strings.ToUpper(text), "SIG")
	if i := slices.Index(strings.Fields(names), name); i >= 0 {
		return Signal(i), true
	}
	for s := firstRealTime; s <= Last; s++ {
		if s.Name() == name {
			return s, true
		}
	}
	return 0, false
}

// Set is a set of signals.
type Set uint64

// Set returns the set of this signal alone. It is empty for what is not a signal.
func (s Signal) Set() Set {
	if s < 1 || s > Last {
		return 0
	}
	return 1 << (s - 1)
}
