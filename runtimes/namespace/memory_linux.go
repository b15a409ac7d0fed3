package namespace

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
)

// Without a cgroup, the memory limit is enforced by polling, as the disk limit is.
// Measuring a sandbox is expensive, so the watch polls the machine's memory use, and
// measures a sandbox once that has risen by enough to put the sandbox over its limit.
const (
	// fastestAllocator is the allocation rate, in bytes a second, that the polling interval assumes.
	fastestAllocator = 8 << 30
	// Memory freed elsewhere can hide a sandbox's growth, so each sandbox is also measured periodically.
	intervalPerSandbox, shortestInterval = 20 * time.Millisecond, 200 * time.Millisecond
	// After a measurement, the next waits restFactor times as long as it took: at most a fifth of a core.
	restFactor = 4
)

// memoryWatch watches the sandboxes of a host that have processes.
type memoryWatch struct {
	poller
	active map[*memoryLimit]struct{}
	inUse  int64 // on the machine
	grown  int64 // the sum of all rises in inUse
}

// memoryLimit tracks one sandbox's memory.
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
		w.active = map[*memoryLimit]struct{}{}
	}
	m.started = true
	if _, active := w.active[m]; active {
		return
	}
	w.active[m], m.measuredAt, m.grown = struct{}{}, time.Now(), w.grown
	w.startLocked(w.pollLocked)
	w.wake()
}

// pollLocked starts the measurements that are due. w.mu must be held.
func (w *memoryWatch) pollLocked() (pause time.Duration, again bool) {
	var host procFS
	if machine := host.table("/proc/meminfo"); host.err == nil {
		inUse := machine.bytes("AnonPages", "Shmem", "PageTables", "SwapTotal") - machine.bytes("SwapFree")
		w.grown, w.inUse = w.grown+max(inUse-w.inUse, 0), inUse
	}
	now, interval := time.Now(), max(time.Duration(len(w.active))*intervalPerSandbox, shortestInterval)
	pause = longestPause
	for m := range w.active {
		room := m.limit - m.used - (w.grown - m.grown)
		pause = min(pause, time.Duration(float64(room)/fastestAllocator*float64(time.Second)))
		due := interval
		if m.sandbox.cell != nil {
			due *= guestIntervals
		}
		if !m.busy && now.After(m.restUntil) && (room < 0 || now.Sub(m.measuredAt) > due) {
			m.busy, m.started = true, false
			go m.measure(w.grown)
		}
	}
	return pause, len(w.active) > 0
}

// measure enforces the limit once, and takes a sandbox without processes off the watch.
func (m *memoryLimit) measure(grown int64) {
	w := &m.sandbox.host.memory
	w.measuring <- struct{}{}
	began := time.Now()
	var use memoryUse
	err := m.sandbox.withProc(func(proc *procFS) { use = m.enforce(proc) })
	<-w.measuring

	w.mu.Lock()
	defer w.mu.Unlock()
	m.measuredAt, m.busy = time.Now(), false
	m.restUntil = m.measuredAt.Add(min(restFactor*m.measuredAt.Sub(began), shortestInterval))
	if err == nil {
		m.used, m.grown = use.total(), grown
	}
	if m.sandbox.hasEnded() || err == nil && len(use.processes) == 0 && !m.started {
		delete(w.active, m)
	}
}

// enforce measures the sandbox, frees memory if it is over its limit, and returns what was in use.
func (m *memoryLimit) enforce(proc *procFS) memoryUse {
	s := m.sandbox
	if s.cell != nil {
		return m.enforceInGuest(proc)
	}
	use := s.memoryUse(proc, false)
	if use.total() <= m.limit {
		return use
	}
	if use = s.memoryUse(proc, true); use.total() <= m.limit {
		return use
	}
	// Pages count twice if their process forks during a reading, so take the lower of two readings.
	first := use
	use = s.memoryUse(proc, true)
	for pid, bytes := range use.processes {
		use.processes[pid] = min(bytes, first.processes[pid])
	}
	if proc.err == nil { // an incomplete reading could pick the wrong process
		m.free(proc, use)
	}
	return use
}

// free kills the largest processes until the rest fit. A System V segment counts
// towards its owner, and is removed with it. The segments whose owners have ended
// are ranked together, as if they were one more process.
func (m *memoryLimit) free(proc *procFS, use memoryUse) {
	const noOwner = 0
	sizes, segments := maps.Clone(use.processes), map[int][]int{}
	for _, segment := range use.segments {
		owner := noOwner
		if _, alive := use.processes[segment.creator]; alive {
			owner = segment.creator
		} else if _, alive := use.processes[segment.lastUser]; alive {
			owner = segment.lastUser
		}
		freed := segment.bytes
		if owner == noOwner && segment.attached {
			freed = 0 // a removed segment stays until its last process detaches
		}
		sizes[owner], segments[owner] = sizes[owner]+freed, append(segments[owner], segment.id)
	}
	excess := use.total() - m.limit
	for _, pid := range slices.SortedFunc(maps.Keys(sizes), func(a, b int) int { return cmp.Compare(sizes[b], sizes[a]) }) {
		if excess <= 0 {
			break
		}
		if excess -= sizes[pid]; pid != noOwner && !isDying(proc, pid) {
			m.kills.Add(1)
			proc.signal(pid, unix.SIGKILL)
		}
		if len(segments[pid]) > 0 {
			_, _, _ = m.sandbox.init.call(pid1.Request{RemoveSegments: segments[pid]}) // if the init has ended, the segments are gone too
		}
	}
}

func isDying(proc *procFS, pid int) bool {
	status := proc.table(proc.dir(pid) + "/status")
	return status.word("State") == "" || status.pending(unix.SIGKILL)
}
