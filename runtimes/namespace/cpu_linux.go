package namespace

import (
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
)

// Without a cgroup, the CPU limit is kept by watching: a sandbox that has used more
// than its share is paused until the time that has passed makes up for it.
const (
	clockTick = 10 * time.Millisecond // USER_HZ is 100 on every architecture that Go runs on
	// A busy sandbox is looked at every busyInterval, and a quiet one ever less often.
	busyInterval, quietInterval = 50 * time.Millisecond, 500 * time.Millisecond
	// longestThrottle bounds one pause, for which a new process waits.
	longestThrottle = time.Second
	// maxEscapes is how many pauses in a row a sandbox may run through, as a timer's SIGCONT lets it.
	maxEscapes = 3
)

// cpuLimit is the account of one sandbox. Only its watch uses the fields below wake.
type cpuLimit struct {
	sandbox *Sandbox
	cores   float64
	// kills counts the times that its processes were killed for not keeping still.
	kills atomic.Int64
	wake  chan struct{}

	ticks     int64 // the processor time that has been charged
	fell      bool  // the last reading was below ticks
	chargedAt time.Time
	// debt is the processor time that it has used beyond its share.
	debt time.Duration
}

// activate notes that a process starts.
func (c *cpuLimit) activate() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// watch returns when the sandbox has stopped.
func (c *cpuLimit) watch() {
	c.chargedAt = time.Now()
	for interval, escapes := quietInterval, 0; ; {
		select {
		case <-c.sandbox.Done():
			return
		case <-c.wake:
			c.charge()
			interval = busyInterval / 2
		case <-time.After(interval):
			if interval = min(2*interval, quietInterval); c.charge() > 0 {
				interval = busyInterval
			}
		}
		if c.debt < clockTick {
			continue
		}
		if escapes++; c.throttle() {
			escapes = 0
		} else if escapes >= maxEscapes {
			c.kills.Add(1)
			_, _, _ = c.sandbox.init.call(pid1.Request{SignalAll: unix.SIGKILL}) // an init that cannot be told has gone
			escapes, c.debt = 0, 0
		}
		if c.debt >= clockTick {
			interval = time.Millisecond // only to let in those who wait to start a process
		}
	}
}

// charge brings the debt up to date, and returns the processor time used since the last call.
func (c *cpuLimit) charge() (used time.Duration) {
	var ticks int64
	c.sandbox.withProc(func(proc procFS) {
		first, _ := readStat(proc.dir(1))
		ticks = first.reapedTicks
		for _, pid := range proc.pids() {
			stat, _ := readStat(proc.dir(pid))
			ticks += stat.ownTicks + stat.reapedTicks
		}
	})
	// A child that is reaped during a reading is missing from that one only. One
	// that its parent does not wait for takes its time away for good.
	if fell := ticks < c.ticks; fell && !c.fell {
		c.fell = true
	} else {
		used = time.Duration(max(ticks-c.ticks, 0)) * clockTick
		c.ticks, c.fell = ticks, false
	}
	now := time.Now()
	c.debt = max(c.debt+used-time.Duration(float64(now.Sub(c.chargedAt))*c.cores), 0)
	c.chargedAt = now
	return used
}

// throttle pauses the sandbox for its debt, and reports whether it kept still.
func (c *cpuLimit) throttle() (keptStill bool) {
	s := c.sandbox
	s.held.Lock()
	defer s.held.Unlock()
	resume, err := s.pauseLocked(stillPatience)
	if err != nil {
		return false
	}
	defer resume()
	c.charge()
	pause := min(time.Duration(float64(c.debt)/c.cores), longestThrottle)
	select {
	case <-s.Done():
	case <-time.After(pause):
	}
	return c.charge() <= pause/8+2*clockTick
}

func (c *cpuLimit) notice() string {
	return fmt.Sprintf("the sandbox's processes were killed: they could not be slowed to its CPU limit of %g (limits.cpu)", c.cores)
}
