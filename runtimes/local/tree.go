package local

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
)

// tree finds the processes that descend from one leader.
type tree interface {
	// members returns those that are alive.
	members() []int
	// leaderGone notes that the leader has ended, and reports whether the tree
	// is thereby known to be empty.
	leaderGone() bool
	// killAtomically kills the tree faster than it can fork, where it can.
	killAtomically()
	release()
}

// entry is one row of the system's process table.
type entry struct {
	pid, parent, session int
	started              int64 // in the units of [moment]
	zombie               bool
}

// moment orders process starts. The clock is coarse, so the last id given out
// breaks ties.
type moment struct {
	clock   int64
	lastPID int
}

func (m moment) mark() runtimes.Mark { return runtimes.Mark(fmt.Sprintf("%d.%d", m.clock, m.lastPID)) }

func parseMark(mark runtimes.Mark) (m moment, ok bool) {
	_, err := fmt.Sscanf(string(mark), "%d.%d", &m.clock, &m.lastPID)
	return m, err == nil
}

func (m moment) precedes(e entry) bool {
	return e.started > m.clock || e.started == m.clock && e.pid > m.lastPID
}

// jobsSince keeps the pids that started after the mark, except those that an
// older job started: a server's new worker belongs to the server.
func jobsSince(pids []int, leader int, mark runtimes.Mark) []int {
	since, ok := parseMark(mark)
	if !ok {
		return nil
	}
	entries := entriesBeside(pids, leader)
	return slices.DeleteFunc(pids, func(pid int) bool {
		e, ok := entries[pid]
		if !ok {
			return true
		}
		for depth := 0; ok && depth <= len(entries); depth++ {
			if !since.precedes(e) {
				return true
			}
			e, ok = entries[e.parent]
		}
		return false
	})
}

// ProcessTable is a recent reading of all processes, shared by the trees
// without a cgroup, because taking one costs milliseconds. The zero value is ready.
type ProcessTable struct {
	mu      sync.Mutex
	takenAt time.Time
	entries []entry
	marks   map[entry]marks
}

// since returns a reading that was begun after t.
func (pt *ProcessTable) since(t time.Time) ([]entry, map[entry]marks) {
	pt.mu.Lock()
	defer pt.mu.Unlock()
	if !pt.takenAt.After(t) {
		pt.takenAt, pt.entries = time.Now(), readEntries()
		session, _ := unix.Getsid(0) // cannot fail for the caller itself
		all := make(map[entry]marks, len(pt.entries))
		for _, e := range pt.entries {
			// Each tree has a session of its own. This program, and whatever else
			// it forks at that moment, has a tree's mark only by accident.
			if e.session == session {
				continue
			}
			m, known := pt.marks[e]
			if !known {
				m.limit = readLimitMark(e.pid)
			}
			// In mid-exec a process shows no environment, so only a find is kept.
			if m.variable == 0 {
				m.variable = readVariableMark(e.pid)
			}
			all[e] = m
		}
		pt.marks = all
	}
	return pt.entries, pt.marks
}

// markedTree is the leader's session, what carries its mark, and all that
// descends from either.
type markedTree struct {
	table *ProcessTable
	mark  uint64
	// began is from before the fork. An older process has the mark only while it forks the leader.
	began  moment
	leader int
	goneAt time.Time
	known  map[int]int64 // start times of members, which stay so when orphaned
	// inSession says that the latest reading had members in the leader's session.
	inSession bool
	killed    bool
}

func (t *markedTree) members() []int {
	// A tree that was empty after its leader ended stays empty, so an old
	// reading can answer for the usual command that leaves nothing behind.
	if !t.goneAt.IsZero() && len(t.match(t.table.since(t.goneAt))) == 0 {
		return nil
	}
	return t.match(t.table.since(time.Now()))
}

func (t *markedTree) match(entries []entry, marks map[entry]marks) []int {
	// The kernel reuses the leader's id only after its session has emptied.
	reused := !t.goneAt.IsZero() && slices.ContainsFunc(entries, func(e entry) bool { return e.pid == t.leader })
	found := map[int]int64{}
	t.inSession = false
	for grew := true; grew; {
		grew = false
		for _, e := range entries {
			if _, seen := found[e.pid]; seen || e.zombie {
				continue
			}
			_, child := found[e.parent]
			started, known := t.known[e.pid]
			marked := marks[e].variable == t.mark || marks[e].limit == t.mark && t.began.precedes(e)
			inSession := e.session == t.leader && !reused
			if child || known && started == e.started || marked || inSession {
				found[e.pid], grew = e.started, true
				t.inSession = t.inSession || inSession
			}
		}
	}
	t.known = found
	pids := make([]int, 0, len(found))
	for pid := range found {
		pids = append(pids, pid)
	}
	slices.Sort(pids)
	return pids
}

func (t *markedTree) leaderGone() bool {
	t.goneAt = time.Now()
	return false
}

// killAtomically kills the leader's process group, whose id is not reused while its session has members.
// A tree that survives one kill is first stopped, so that no member can fork while the others die.
func (t *markedTree) killAtomically() {
	if t.inSession {
		_ = syscall.Kill(-t.leader, syscall.SIGKILL) // the group may be empty
	}
	if !t.killed {
		t.killed = true
		return
	}
	const maxRounds = 16
	stopped := map[int]bool{}
	for round, count := 0, -1; round < maxRounds && len(stopped) > count; round++ {
		count = len(stopped)
		for _, pid := range t.members() {
			stopped[pid] = true
			_ = syscall.Kill(pid, syscall.SIGSTOP) // it may have just ended
		}
	}
	for pid := range stopped {
		_ = syscall.Kill(pid, syscall.SIGKILL) // likewise
	}
}

func (*markedTree) release() {}

// findVariable returns "name=value" from NUL-separated entries, or "".
func findVariable(environment []byte, name string) string {
	for variable := range bytes.SplitSeq(environment, []byte{0}) {
		if bytes.HasPrefix(variable, []byte(name+"=")) {
			return string(variable)
		}
	}
	return ""
}
