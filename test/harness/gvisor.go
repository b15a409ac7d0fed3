package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The host sees nothing of the processes on gVisor. So the harness runs ps there, through runsc,
// and gives each process a made-up id. To the host that id is [ended], which its lower half is.

// guestProcess is a process on gVisor.
type guestProcess struct {
	// runner is the thread of the sandbox's first process on the host that runs runsc.
	runner, pid int
}

var guestIDs struct {
	sync.Mutex
	known []guestProcess
}

func (p guestProcess) id() int {
	guestIDs.Lock()
	defer guestIDs.Unlock()
	i := slices.Index(guestIDs.known, p)
	if i < 0 {
		i, guestIDs.known = len(guestIDs.known), append(guestIDs.known, p)
	}
	return (i+1)<<32 | ended
}

// asGuest returns the process that a made-up id stands for.
func asGuest(id int) (guestProcess, bool) {
	if id <= ended {
		return guestProcess{}, false
	}
	guestIDs.Lock()
	defer guestIDs.Unlock()
	return guestIDs.known[id>>32-1], true
}

func (p guestProcess) alive() bool {
	for _, children := range guestTable(p.runner) {
		if slices.ContainsFunc(children, func(c Child) bool { return c.PID == p.id() && !c.Zombie }) {
			return true
		}
	}
	return false
}

// runnerOf returns the thread of a sandbox's init that has runsc in its root, or 0.
func runnerOf(init int) int {
	threads, _ := filepath.Glob("/proc/" + strconv.Itoa(init) + "/task/*") // the pattern is valid
	for _, thread := range threads {
		if _, err := os.Stat(thread + "/root/guest/files/proc"); err == nil {
			runner, _ := strconv.Atoi(filepath.Base(thread)) // the kernel wrote it
			return runner
		}
	}
	return 0
}

// guestTable returns the processes of a sandbox without an image, by their parents' own ids. It is empty if the sandbox has ended.
func guestTable(runner int) map[int][]Child {
	enter := []string{"--target", strconv.Itoa(runner), "--user", "--mount", "--pid", "--setuid", "1000", "--setgid", "1000"}
	if os.Geteuid() != 0 {
		enter = append(enter[:5], "--preserve-credentials")
	}
	listing, _ := exec.Command("nsenter", slices.Concat(enter, strings.Fields("/bin/runsc --root=/state exec sandbox /bin/ps"), psArguments)...).Output()
	table := parseProcesses(string(listing))
	for _, children := range table {
		for i, child := range children {
			children[i].PID = guestProcess{runner, child.PID}.id()
		}
	}
	return table
}
