package harness

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// What each confined sandbox's first process is called, and the process that starts those.
const (
	initName   = "sandhost-init"
	forkerName = "sandhost-forker"
)

// ended stands for a sandbox's process that the host no longer has. No system
// gives out this id, so it is not alive, and a signal to it reaches nothing.
const ended = math.MaxInt32

// Alive reports whether a process runs. A zombie does not.
func Alive(pid int) bool {
	if p, ok := asGuest(pid); ok {
		return p.alive()
	}
	state, err := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output()
	return err == nil && !strings.HasPrefix(strings.TrimSpace(string(state)), "Z")
}

// PIDs returns the numbers in text, such as those that "echo $!" printed.
// They are as the sandbox knows them; see [Server.PIDs].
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

// PIDs returns the host's ids of the processes whose ids the sandbox printed.
func (s *Server) PIDs(t testing.TB, text string) []int {
	t.Helper()
	return s.onHost(t, PIDs(t, text))
}

// AwaitPIDs is [AwaitPIDs] with the host's ids.
func (s *Server) AwaitPIDs(t testing.TB, path string, count int) []int {
	t.Helper()
	return s.onHost(t, AwaitPIDs(t, path, count))
}

func (s *Server) onHost(t testing.TB, pids []int) []int {
	t.Helper()
	if s.Isolation == None {
		return pids
	}
	return HostPIDs(t, s.PID, pids)
}

// HostPIDs translates ids from the one confined sandbox that a server is running.
func HostPIDs(t testing.TB, server int, pids []int) []int {
	t.Helper()
	children := processTable(t)
	inits := named(initName, passing(forkerName, children[server], children))
	if len(inits) != 1 {
		t.Fatalf("the server runs %d sandboxes, so a process id does not name one process", len(inits))
	}
	translated := make([]int, len(pids))
	if runner := runnerOf(inits[0].PID); runner != 0 {
		for i, pid := range pids {
			translated[i] = guestProcess{runner, pid}.id()
		}
		return translated
	}
	level := len(nestedIDs(inits[0].PID)) - 1
	onHost := map[string]int{}
	for queue := inits; len(queue) > 0; queue = append(queue[1:], children[queue[0].PID]...) {
		if ids := nestedIDs(queue[0].PID); level >= 0 && level < len(ids) {
			onHost[ids[level]] = queue[0].PID
		}
	}
	for i, pid := range pids {
		if translated[i] = onHost[strconv.Itoa(pid)]; translated[i] == 0 {
			translated[i] = ended
		}
	}
	return translated
}

// nestedIDs returns a process's id in each pid namespace that it is in, from the outermost.
func nestedIDs(pid int) []string {
	status, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "status")) // it may have ended
	_, rest, _ := strings.Cut(string(status), "\nNSpid:")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(line)
}

// Child is a process, with the host's id.
type Child struct {
	PID     int
	Zombie  bool
	Command string
}

// Children lists the processes that the server has started and the orphans that
// it has adopted. The forker and each sandbox's init act for it, and give way to their own children.
func (s *Server) Children(t testing.TB) []Child {
	t.Helper()
	table := processTable(t)
	if s.Isolation == GVisor {
		for _, init := range s.Inits(t) {
			if table[init.PID] = nil; runnerOf(init.PID) != 0 {
				table[init.PID] = guestTable(runnerOf(init.PID))[1]
			}
		}
	}
	return passing(initName, passing(forkerName, table[s.PID], table), table)
}

// KillInside kills a process by the id that the default sandbox has printed, and returns when it has been reaped.
func (s *Server) KillInside(t testing.TB, printedID string) {
	t.Helper()
	const command = "kill -9 $ID && while kill -0 $ID; do sleep 0.01; done"
	s.Post(t, "/v1/bash/exec", J{"command": command, "env": J{"ID": strings.TrimSpace(printedID)}, "hard_timeout": 120}).OK(J{"exit_code": 0})
}

// Inits lists the first process of each confined sandbox, and the spare one.
func (s *Server) Inits(t testing.TB) []Child {
	t.Helper()
	return named(initName, s.Descendants(t))
}

// Forkers lists the process that starts the inits, if it runs.
func (s *Server) Forkers(t testing.TB) []Child {
	t.Helper()
	return named(forkerName, processTable(t)[s.PID])
}

func named(command string, processes []Child) []Child {
	return slices.DeleteFunc(processes, func(p Child) bool { return p.Command != command })
}

// passing puts in place of each process with that command its children.
func passing(command string, processes []Child, table map[int][]Child) (passed []Child) {
	for _, p := range processes {
		if p.Command == command {
			passed = append(passed, table[p.PID]...)
		} else {
			passed = append(passed, p)
		}
	}
	return passed
}

// Descendants lists every process below the server.
func (s *Server) Descendants(t testing.TB) []Child {
	t.Helper()
	table := processTable(t)
	all := table[s.PID]
	for i := 0; i < len(all); i++ { //nolint:intrange // it grows meanwhile
		all = append(all, table[all[i].PID]...)
	}
	return all
}

// processTable returns all processes, by their parents' ids.
func processTable(t testing.TB) map[int][]Child {
	t.Helper()
	table, err := exec.Command("ps", psArguments...).Output()
	if err != nil {
		t.Fatalf("ps: %v", err)
	}
	return parseProcesses(string(table))
}

var psArguments = []string{"-A", "-ww", "-o", "ppid=,pid=,stat=,args="}

func parseProcesses(table string) map[int][]Child {
	children := map[int][]Child{}
	for line := range strings.Lines(table) {
		if f := strings.Fields(line); len(f) >= 4 {
			parent, _ := strconv.Atoi(f[0])
			pid, _ := strconv.Atoi(f[1])
			children[parent] = append(children[parent], Child{PID: pid, Zombie: f[2][0] == 'Z', Command: strings.Join(f[3:], " ")})
		}
	}
	return children
}

// AwaitExits waits until the server knows that a session's processes have ended.
// It hears of that from a sandbox's init, a moment after they are gone.
func (s *Server) AwaitExits(t testing.TB, session string) {
	t.Helper()
	list := s.Get(t, "/v1/console/activity").OK()
	for i := range list.Len("data.entries") {
		if entry := fmt.Sprintf("data.entries.%d", i); list.Text(entry+".session.name") == session {
			Eventually(t, "the server has seen the processes end", func() bool {
				return !bytes.Contains(s.Get(t, "/v1/console/activity/"+list.Text(entry+".id")).OK().Body, []byte(`"running":true`))
			})
			return
		}
	}
	t.Fatalf("the server has no session %q", session)
}
