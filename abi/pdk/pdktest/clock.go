package pdktest

import (
	"math"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
)

const (
	never = math.MaxInt64
	// maxSteps turns a plugin that never rests into a failure instead of a hang.
	maxSteps = 100_000
)

// job is something that the host will do once it can. Only jobs send events, so
// the plugin is never entered while it runs.
type job struct {
	// try does the work if it can, and reports whether the job is over.
	try func() bool
	// due is when time alone will let it. It may be nil.
	due func() int64
}

func (h *Host) schedule(try func() bool, due func() int64) {
	h.jobs = append(h.jobs, &job{try, due})
}

// at schedules work for a time, unless it is no longer wanted by then.
func (h *Host) at(when int64, wanted func() bool, work func()) {
	h.schedule(func() bool {
		if wanted() && h.now >= when {
			work()
			return true
		}
		return !wanted()
	}, func() int64 { return when })
}

// deadline turns a timeout of the ABI into a time.
func (h *Host) deadline(timeout int64) int64 {
	if timeout <= 0 || timeout > never-h.now {
		return never
	}
	return h.now + timeout
}

// settle does all that can be done now, oldest job first, and reports whether there was anything.
func (h *Host) settle() (worked bool) {
	h.t.Helper()
	if h.settling {
		return false
	}
	h.settling = true
	defer func() { h.settling = false }()
	for i, steps := 0, 0; i < len(h.jobs); {
		if !h.jobs[i].try() {
			i++
			continue
		}
		h.jobs, i, worked = slices.Delete(h.jobs, i, i+1), 0, true
		if steps++; steps == maxSteps {
			h.t.Fatalf("pdktest: the plugin is still busy after %d events with no time passing; does it wait for a condition that holds already?", steps)
		}
	}
	return worked
}

func (h *Host) nextDue() int64 {
	next := int64(never)
	for _, j := range h.jobs {
		if j.due != nil {
			next = min(next, j.due())
		}
	}
	return next
}

// Now returns the virtual time. Handlers read it with t.Now and t.Date;
// [time.Now] gives them the real time.
func (h *Host) Now() time.Time { return time.UnixMilli(h.now).UTC() }

// Advance lets time pass, and runs all that falls due, in order.
func (h *Host) Advance(d time.Duration) {
	h.t.Helper()
	for end := h.now + d.Milliseconds(); h.now < end; h.settle() {
		h.now = max(h.now+1, min(h.nextDue(), end))
	}
}

// Step does what is ready, or else lets time pass to the next thing that falls
// due. It reports false if nothing more can happen without the test.
func (h *Host) Step() bool {
	h.t.Helper()
	if h.settle() {
		return true
	}
	next := h.nextDue()
	if next == never {
		return false
	}
	h.now = max(h.now+1, next)
	h.settle()
	return true
}

// runUntil lets time pass until done holds.
func (h *Host) runUntil(what string, done func() bool) {
	h.t.Helper()
	for steps := 0; !done(); steps++ {
		if steps == maxSteps || !h.Step() {
			h.t.Fatalf("pdktest: %s would never come; to act while a handler waits, use Start instead of Call", what)
		}
	}
}

// later makes an operation pending until try reports that it is over, or its
// task's client goes.
//
//nolint:unparam // its results are for an operation to return
func later[Out any](c *call, due func() int64, try func() (out Out, over bool, err error)) (Out, error) {
	h := c.host
	h.counter++
	c.pending = firstNumber + h.counter
	c.awaited++
	h.schedule(func() bool {
		out, over, err := try()
		if !over && !c.cancelled() {
			return false
		} else if !over {
			err = errCancelled
		}
		c.awaited--
		h.deliver(c.instance, abi.Event{Type: abi.EventResult, Task: c.id, Pending: c.pending}, c.answer(out, err))
		return true
	}, due)
	var unused Out
	return unused, nil
}
