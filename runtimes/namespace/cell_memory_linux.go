package namespace

import (
	"cmp"
	"fmt"
	"runtime"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/filecall"
)

// To the host, a guest kernel and its processes are one program, which a cgroup's limit would end as
// a whole. So a cell's memory limit is always kept by watching, and its cgroup has a higher limit, for when that fails.
const (
	// kernelMemory is what a guest kernel may use for itself before that counts.
	kernelMemory = 128 << 20
	// initMemory is about what its init takes.
	initMemory = 16 << 20
	// overshoot is what processes may take before the watch has seen it.
	overshoot = 384 << 20
	// guestIntervals spaces the periodic measurements of a cell, which is watched even while it is idle.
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
	return memoryUse{processes: map[int]int64{0: max(shared-initMemory, 0) + max(own-kernelMemory, 0)}}
}

// CheckRoomToSave refuses a checkpoint for which a frozen guest would read more of deleted files into its memory than fits.
func (c *Cell) CheckRoomToSave() error {
	const withoutLimit = 4 << 30
	var size, used int64
	counted := map[uint64]bool{}
	if err := c.sandbox.withProc(func(proc *procFS) {
		used = c.memoryUse(proc).total()
		for _, pid := range c.kernel {
			for _, held := range c.sandbox.heldBy(proc, proc.dir(pid), filecall.ListHeld) {
				if held.Kind == filecall.Deleted && !counted[held.Inode] {
					size, counted[held.Inode] = size+min(held.Size, 1<<40), true
				}
			}
		}
	}); err != nil {
		return err
	}
	if room := max(cmp.Or(c.sandbox.opts.Limits.Memory, used+withoutLimit)-used, 0) + overshoot/2; size > room {
		return fmt.Errorf("its processes hold %s of deleted files open, and its memory limit leaves room to save %s of those; close some, or raise limits.memory",
			humanize.IBytes(uint64(size)), humanize.IBytes(uint64(room)))
	}
	return nil
}

// enforceInGuest is [memoryLimit.enforce] for a cell. It kills one process, and the next measurement the next.
func (m *memoryLimit) enforceInGuest(proc *procFS) memoryUse {
	c := m.sandbox.cell
	use := c.memoryUse(proc)
	if use.total() <= m.limit || proc.err != nil || c.IsFrozen() {
		return use
	}
	// Other sandboxes are measured while this one waits for its guest.
	slots := m.sandbox.host.memory.measuring
	<-slots
	defer func() { slots <- struct{}{} }()
	m.kills.Add(1) // before the process can be seen to end
	killed, settleTime := c.guest.KillLargest(), 200*time.Millisecond
	if !killed {
		m.kills.Add(-1)
		settleTime = releaseTime // the process may have just ended by itself
	}
	// Wait while the memory is being given back, lest another process be killed for it.
	least, fell := use.total(), time.Now()
	for began := fell; use.total() > m.limit && time.Since(fell) < settleTime && time.Since(began) < releaseTime; {
		time.Sleep(shortestPause)
		if use = c.memoryUse(proc); use.total() < least {
			least, fell = use.total(), time.Now()
		}
	}
	if !killed && use.total() > m.limit && c.guest.Processes() == 0 { // as with a System V segment
		c.guest.End("it is over its memory limit (limits.memory), and has no process left to kill")
	}
	return use
}
