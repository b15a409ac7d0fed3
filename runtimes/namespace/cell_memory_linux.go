package namespace

import (
	"runtime"
	"time"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/filecall"
)

// To the host, a guest kernel and its processes are one program, which a cgroup's limit would end as
// a whole. So a cell's memory limit is always kept by watching, and its cgroup only has the last word.
const (
	// kernelMemory is what a guest kernel may use for itself before that counts.
	kernelMemory = 128 << 20
	// overshoot is what processes may take before the watch has seen it.
	overshoot = 384 << 20
	// guestIntervals spaces the periodic measurements of a cell, which never leaves the watch.
	guestIntervals = 5
	// releaseTime bounds the wait for a guest to give back the memory of a killed process.
	releaseTime = 5 * time.Second
)

// withRoomForKernel returns the limits of a cell's cgroups.
func withRoomForKernel(limits runtimes.Limits) runtimes.Limits {
	if limits.Memory > 0 {
		limits.Memory += limits.Memory/8 + kernelMemory + overshoot
	}
	if limits.Processes > 0 { // on the host, each has up to a thread for each processor, and some more
		limits.Processes = limits.Processes*(runtime.NumCPU()+3) + 1024
	}
	return limits
}

// memoryUse measures the guest as if it were one process. Its processes' memory lies in memfd files.
func (c *Cell) memoryUse(proc *procFS) memoryUse {
	if !c.attached.Load() {
		return memoryUse{}
	}
	var shared, own int64
	counted := map[uint64]bool{}
	for _, pid := range c.kernel {
		own += proc.table(proc.dir(pid)+"/status").bytes("RssAnon", "VmPTE")
		for _, held := range c.sandbox.heldBy(proc, proc.dir(pid), filecall.ListHeld) {
			if held.Kind == filecall.Memfd && !counted[held.Inode] {
				shared, counted[held.Inode] = shared+held.Bytes, true
			}
		}
	}
	return memoryUse{processes: map[int]int64{0: shared + max(own-kernelMemory, 0)}}
}

// enforceInGuest is [memoryLimit.enforce] for a cell. It kills one process, and the next measurement the next.
func (m *memoryLimit) enforceInGuest(proc *procFS) memoryUse {
	c := m.sandbox.cell
	use := c.memoryUse(proc)
	if use.total() <= m.limit || proc.err != nil {
		return use
	}
	m.kills.Add(1) // before the process can be seen to end
	if !c.guest.KillLargest() {
		m.kills.Add(-1)
		return use
	}
	// Wait while the memory is being given back, lest another process be killed for it.
	const settleTime = 200 * time.Millisecond
	least, fell := use.total(), time.Now()
	for began := fell; use.total() > m.limit && time.Since(fell) < settleTime && time.Since(began) < releaseTime; {
		time.Sleep(shortestPause)
		if use = c.memoryUse(proc); use.total() < least {
			least, fell = use.total(), time.Now()
		}
	}
	return use
}
