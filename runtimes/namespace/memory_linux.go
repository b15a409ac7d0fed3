package namespace

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
)

// Without a cgroup, the memory limit is kept by watching, as the disk limit is. A
// sandbox cannot have grown by more than the machine's use has, and that is cheap to ask.
const (
	// fastestAllocator is the bytes a second that the pace of the watch allows for.
	fastestAllocator = 8 << 30
	// Others may free what a sandbox takes, so each is also measured in its turn.
	turnEvery, shortestTurn = 20 * time.Millisecond, 200 * time.Millisecond
	// restFactor keeps the measuring of one sandbox to a fifth of a core.
	restFactor = 4
)

// memoryWatch watches the sandboxes of a host that have processes.
type memoryWatch struct {
	mu        sync.Mutex
	active    map[*memoryLimit]struct{}
	watching  bool
	poke      chan struct{}
	measuring chan struct{}
	inUse     int64 // on the machine
	grown     int64 // the sum of all rises in inUse
}

// memoryLimit is the account of one sandbox.
type memoryLimit struct {
	sandbox *Sandbox
	limit   int64
	// kills counts the processes that were killed for the limit.
	kills atomic.Int64

	// Under the watch's lock.
	used, grown           int64 // at the last measurement
	measuredAt, restUntil time.Time
	busy                  bool // it is being measured
	started               bool // a process has started since the measurement began
}

// activate notes that a process has started.
func (m *memoryLimit) activate() {
	w := &m.sandbox.host.memory
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.active == nil {
		w.active, w.poke, w.measuring = map[*memoryLimit]struct{}{}, make(chan struct{}, 1), make(chan struct{}, maxMeasuring)
	}
	m.started = true
	if _, active := w.active[m]; active {
		return
	}
	w.active[m], m.measuredAt, m.grown = struct{}{}, time.Now(), w.grown
	if !w.watching {
		w.watching = true
		go w.run()
	}
	select {
	case w.poke <- struct{}{}:
	default:
	}
}

func (w *memoryWatch) run() {
	for {
		machine := readTable("/proc/meminfo")
		pause, ok := w.look(machine.bytes("AnonPages", "Shmem", "PageTables", "SwapTotal") - machine.bytes("SwapFree"))
		if !ok {
			return
		}
		select {
		case <-time.After(pause):
		case <-w.poke:
		}
	}
}

// look starts the measurements that are due, and returns when to look again, if at all.
func (w *memoryWatch) look(inUse int64) (pause time.Duration, again bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.grown, w.inUse = w.grown+max(inUse-w.inUse, 0), inUse
	now, turn := time.Now(), max(time.Duration(len(w.active))*turnEvery, shortestTurn)
	pause = longestPause
	for m := range w.active {
		room := m.limit - m.used - (w.grown - m.grown)
		pause = min(pause, time.Duration(float64(room)/fastestAllocator*float64(time.Second)))
		if !m.busy && now.After(m.restUntil) && (room < 0 || now.Sub(m.measuredAt) > turn) {
			m.busy, m.started = true, false
			go m.measure(w.grown)
		}
	}
	w.watching = len(w.active) > 0
	return max(pause, shortestPause), w.watching
}

func (m *memoryLimit) measure(grown int64) {
	w := &m.sandbox.host.memory
	w.measuring <- struct{}{}
	began := time.Now()
	var use memoryUse
	m.sandbox.withProc(func(proc procFS) { use = m.enforce(proc) })
	<-w.measuring

	w.mu.Lock()
	defer w.mu.Unlock()
	m.used, m.grown, m.measuredAt, m.busy = use.total(), grown, time.Now(), false
	m.restUntil = m.measuredAt.Add(min(restFactor*m.measuredAt.Sub(began), shortestTurn))
	if len(use.processes) == 0 && !m.started {
		delete(w.active, m)
	}
}

// enforce kills the largest processes until the rest fit, and returns what was in use.
func (m *memoryLimit) enforce(proc procFS) memoryUse {
	s := m.sandbox
	use := s.memoryUse(proc, false)
	if use.total() <= m.limit {
		return use
	}
	if use = s.memoryUse(proc, true); use.total() <= m.limit {
		return use
	}
	// A reading is not one moment: pages that are forked during it count twice.
	first := use
	use = s.memoryUse(proc, true)
	for pid, bytes := range use.processes {
		use.processes[pid] = min(bytes, first.processes[pid])
	}
	excess := use.total() - m.limit
	for _, pid := range slices.SortedFunc(maps.Keys(use.processes), func(a, b int) int { return cmp.Compare(use.processes[b], use.processes[a]) }) {
		if excess <= 0 {
			break
		}
		if excess -= use.processes[pid]; !isDying(proc, pid) {
			m.kills.Add(1)
			proc.signal(pid, unix.SIGKILL)
		}
	}
	// System V segments outlive their processes, and would have every later one killed.
	if excess > 0 && len(use.segments) > 0 {
		_, _, _ = s.init.call(pid1.Request{RemoveSegments: use.segments}) // an init that cannot be told has gone
	}
	return use
}

func isDying(proc procFS, pid int) bool {
	status := readTable(proc.dir(pid) + "/status")
	return status.word("State") == "" || status.pending(unix.SIGKILL)
}
