package namespace

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// Without a cgroup, the CPU limit is kept by watching: a sandbox that has used more
// than its share is paused until the time that has passed makes up for it.
const (
	clockTick = 10 * time.Millisecond // USER_HZ is 100 on every architecture that Go runs on
	// A busy sandbox is measured every busyInterval. For an idle one the interval doubles, up to quietInterval.
	busyInterval, quietInterval = 50 * time.Millisecond, 500 * time.Millisecond
	// longestThrottle bounds one pause, since a new command has to wait for its end.
	longestThrottle = time.Second
	// maxEscapes is how many pauses in a row a sandbox may keep running in, as with a timer's SIGCONT, before it is killed.
	maxEscapes = 3
	// leastGuestDebt makes it worth pausing a guest kernel, which takes processor time itself.
	leastGuestDebt = 200 * time.Millisecond
)

// cpuLimit tracks one sandbox's processor time. Only [cpuLimit.watch] uses the fields below wake.
type cpuLimit struct {
	sandbox *Sandbox
	cores   float64
	// kills counts the times that its processes were killed for running during pauses.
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

// watch enforces the limit until the sandbox stops.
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
		if c.debt < clockTick || c.sandbox.cell != nil && c.debt < leastGuestDebt {
			continue
		}
		escaped, err := c.throttle()
		if err != nil { // not the sandbox's doing: a process is blocked in the kernel, or /proc cannot be read
			interval = busyInterval
			continue
		}
		if escapes++; !escaped {
			escapes = 0
		} else if escapes >= maxEscapes {
			c.kills.Add(1)
			c.sandbox.killAll()
			escapes, c.debt = 0, 0
		}
		if c.debt >= clockTick {
			interval = time.Millisecond // just long enough for waiting commands to start
		}
	}
}

// charge brings the debt up to date, and returns the processor time used since the last call.
func (c *cpuLimit) charge() (used time.Duration) {
	var ticks int64
	err := c.sandbox.withProc(func(proc *procFS) { ticks = proc.ticks() })
	if err != nil {
		return 0 // the next reading includes this time
	}
	// The total can drop: for one reading if a child is reaped meanwhile, or for good
	// if it is never waited for. Accept a drop only when it is seen twice.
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

// throttle pauses the sandbox for its debt, and reports whether it kept running all the same.
func (c *cpuLimit) throttle() (escaped bool, _ error) {
	s := c.sandbox
	s.held.Lock()
	defer s.held.Unlock()
	resume, err := s.pauseLocked(stillPatience)
	if errors.Is(err, errContinued) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	defer resume()
	began := time.Now()
	c.charge()
	measured := !c.chargedAt.Before(began) // otherwise the next reading includes time from before the pause
	pause := min(time.Duration(float64(c.debt)/c.cores), longestThrottle)
	select {
	case <-s.Done():
	case <-time.After(pause):
	}
	return c.charge() > pause/8+2*clockTick && measured && s.cell == nil, nil // a guest's processes cannot escape
}

func (c *cpuLimit) notice() string {
	return fmt.Sprintf("the sandbox's processes were killed: they could not be slowed to its CPU limit of %g (limits.cpu)", c.cores)
}
