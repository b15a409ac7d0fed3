package harness

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"
)

// patience bounds every wait. It only keeps a broken test from hanging; no
// test measures speed.
const patience = 2 * time.Minute

// Eventually waits until a condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}

// Alive reports whether a process runs. A zombie does not.
func Alive(pid int) bool {
	state, err := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output()
	return err == nil && !strings.HasPrefix(strings.TrimSpace(string(state)), "Z")
}

// PIDs returns the numbers in text, such as those that "echo $!" printed.
func PIDs(t testing.TB, text string) []int {
	t.Helper()
	var pids []int
	for field := range strings.FieldsSeq(text) {
		if pid, err := strconv.Atoi(field); err == nil {
			pids = append(pids, pid)
		}
	}
	if len(pids) == 0 {
		t.Fatalf("no process id in %q", text)
	}
	return pids
}

// AwaitPIDs waits until a file holds so many process ids, and returns them.
func AwaitPIDs(t testing.TB, path string, count int) []int {
	t.Helper()
	var data []byte
	Eventually(t, path+" lists its processes", func() bool {
		data, _ = os.ReadFile(path)
		return strings.Count(string(data), "\n") >= count
	})
	return PIDs(t, string(data))
}

// Child is a direct child of the server.
type Child struct {
	PID     int
	Zombie  bool
	Command string
}

// Children lists the server's children, the orphans that it has adopted among them.
func (s *Server) Children(t testing.TB) []Child {
	t.Helper()
	table, err := exec.Command("ps", "-A", "-ww", "-o", "ppid=,pid=,stat=,args=").Output()
	if err != nil {
		t.Fatalf("ps: %v", err)
	}
	var children []Child
	for line := range strings.Lines(string(table)) {
		if f := strings.Fields(line); len(f) >= 4 && f[0] == strconv.Itoa(s.PID) {
			pid, _ := strconv.Atoi(f[1])
			children = append(children, Child{PID: pid, Zombie: f[2][0] == 'Z', Command: strings.Join(f[3:], " ")})
		}
	}
	return children
}
