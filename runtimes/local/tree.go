package local

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"time"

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

func (m moment) precedes(e entry) bool {
	return e.started > m.clock || e.started == m.clock && e.pid > m.lastPID
}

// jobsSince keeps the pids that started after the mark, except those that an
// older job started: a server's new worker belongs to the server.
func jobsSince(pids []int, leader int, mark runtimes.Mark) []int {
	var since moment
	if _, err := fmt.Sscanf(string(mark), "%d.%d", &since.clock, &since.lastPID); err != nil {
		return nil
	}
	entries := map[int]entry{}
	for _, pid := range pids {
		if e, ok := readEntry(pid); ok && pid != leader {
			entries[pid] = e
		}
	}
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

// treeVariable marks a tree's processes where there is no cgroup.
const treeVariable = "SANDHOST_TREE"

// ProcessTable is a recent reading of all processes, shared by the trees
// without a cgroup, because taking one costs milliseconds. The zero value is ready.
type ProcessTable struct {
	mu      sync.Mutex
	takenAt time.Time
	entries []entry
	markers map[entry]string
}

// since returns a reading that was begun after t.
func (pt *ProcessTable) since(t time.Time) ([]entry, map[entry]string) {
	pt.mu.Lock()
	defer pt.mu.Unlock()
	if !pt.takenAt.After(t) {
		pt.takenAt, pt.entries = time.Now(), readEntries()
		markers := make(map[entry]string, len(pt.entries))
		for _, e := range pt.entries {
			// In mid-exec a process shows no environment, so only a find is kept.
			if markers[e] = pt.markers[e]; markers[e] == "" {
				markers[e] = readVariable(e.pid, treeVariable)
			}
		}
		pt.markers = markers
	}
	return pt.entries, pt.markers
}

// markedTree is the leader's session, what carries its marker, and all that
// descends from either.
type markedTree struct {
	table  *ProcessTable
	marker string
	leader int
	goneAt time.Time
	known  map[int]int64 // start times of members, which stay so when orphaned
}

func (t *markedTree) members() []int {
	// A tree that was empty after its leader ended stays empty, so an old
	// reading can answer for the usual command that leaves nothing behind.
	if !t.goneAt.IsZero() && len(t.match(t.table.since(t.goneAt))) == 0 {
		return nil
	}
	return t.match(t.table.since(time.Now()))
}

func (t *markedTree) match(entries []entry, markers map[entry]string) []int {
	// The kernel reuses the leader's id only after its session has emptied.
	reused := !t.goneAt.IsZero() && slices.ContainsFunc(entries, func(e entry) bool { return e.pid == t.leader })
	found := map[int]int64{}
	for grew := true; grew; {
		grew = false
		for _, e := range entries {
			if _, seen := found[e.pid]; seen || e.zombie {
				continue
			}
			_, child := found[e.parent]
			started, known := t.known[e.pid]
			if child || known && started == e.started || markers[e] == t.marker || e.session == t.leader && !reused {
				found[e.pid], grew = e.started, true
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

func (*markedTree) killAtomically() {}
func (*markedTree) release()        {}

// findVariable returns "name=value" from NUL-separated entries, or "".
func findVariable(environment []byte, name string) string {
	for variable := range bytes.SplitSeq(environment, []byte{0}) {
		if bytes.HasPrefix(variable, []byte(name+"=")) {
			return string(variable)
		}
	}
	return ""
}
