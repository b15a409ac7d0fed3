package main

import (
	"errors"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// How an execute can end.
const (
	statusOK      = "ok"
	statusError   = "error"
	statusTimeout = "timeout"
)

// lull is how long one half of a cell's end, the reply or the idle status, waits
// for the other. An interrupt can cost the first, and a flood the second.
const lull = 2 * time.Second

// executeRequest leaves allow_stdin off, so input() raises, and stop_on_error,
// or a failure would abort the request that follows it.
type executeRequest struct {
	Code            string   `json:"code"`
	Silent          bool     `json:"silent"`
	StoreHistory    bool     `json:"store_history"`
	UserExpressions abi.None `json:"user_expressions"`
	AllowStdin      bool     `json:"allow_stdin"`
	StopOnError     bool     `json:"stop_on_error"`
}

// cell is one execute on a kernel.
type cell struct {
	task   *pdk.Task
	kernel *kernel
	id     string
	// own has the cell's outputs, and late those of the cells before it.
	own, late collector
	captures  captures
	journal   journal
	// taken is the size of the messages so far, by [queuedSize].
	taken int
	// interruptOnDisconnect says that the cell is to be interrupted when its caller goes.
	interruptOnDisconnect bool

	idle     bool
	reply    *reply
	raised   bool
	timedOut bool
}

// take sorts one batch of broadcasts. It reports whether there were any, and
// whether more are likely to be waiting.
func (c *cell) take() (some, backlog bool, err error) {
	const manyMessages, manyBytes = 32, 1 << 20
	messages, err := receive(c.task, c.kernel.IOPub)
	size := 0
	for _, m := range messages {
		size, c.taken = size+m.content.Size, c.taken+m.queued
		m.widget = c.captures.follow(m)
		switch {
		case c.id == "" || m.parent != c.id:
			c.late.add(m)
		case m.kind == "status":
			c.idle = c.idle || stringMember(m.content.Data, "execution_state") == "idle"
			m.content.release(c.task)
		default:
			c.raised = c.raised || m.kind == "error"
			c.journal.follow(c.task, m)
			c.own.add(m)
		}
	}
	return len(messages) > 0, len(messages) >= manyMessages || size >= manyBytes, err
}

// catchUp takes what the kernel has sent since its last cell. Behind a full
// queue, ZeroMQ would drop the new cell's output.
func (c *cell) catchUp() error {
	const patience = 10 * time.Second
	defer func() { c.late.overflowed = c.taken > queueLimit }()
	for deadline := c.task.Now().Add(patience); ; {
		if _, backlog, err := c.take(); err != nil || !backlog || c.task.Now().After(deadline) {
			return err
		}
		if err := c.kernel.await(c.task, c.kernel.IOPub, "", time.Millisecond); err != nil {
			return err
		}
	}
}

// follow collects output until the cell ends, or fails with [errSilent] at the deadline.
func (c *cell) follow(deadline time.Time) error {
	// Unless outputs are shown as they come, an event for each message would be wasted.
	wakeAt := `"idle"`
	if c.task.Streaming() {
		wakeAt = ""
	}
	for !c.idle {
		c.own.activity.flush()
		waited := c.await(wakeAt, min(until(c.task, deadline), lull))
		if errors.Is(waited, errCallerGone) {
			return errSilent // as at the timeout
		}
		ready, _, err := c.take()
		if err == nil && !ready {
			err = waited
		}
		if err != nil {
			return err
		}
		overdue := !c.task.Now().Before(deadline)
		if c.idle || ready && !overdue {
			continue
		}
		if c.reply != nil {
			return nil
		}
		if c.reply, err = c.kernel.takeReply(c.task, c.id); err != nil {
			return err
		}
		if c.reply != nil {
			// The code has ended, and the rest of its output is on the way.
			deadline = c.task.Now().Add(2 * lull)
		} else if overdue {
			return errSilent
		}
	}
	if c.reply == nil {
		// The cell is over whether or not its reply comes, and a kernel that died is found by the next.
		c.reply, _ = c.kernel.awaitReply(c.task, c.id, c.task.Now().Add(lull))
	}
	return nil
}

// run follows the cell to its end, with an interrupt at the timeout. It fails
// with [errSilent] if the kernel ignores that.
func (c *cell) run(timeout time.Duration) error {
	err := c.follow(c.task.Now().Add(timeout))
	if c.timedOut = errors.Is(err, errSilent); c.timedOut {
		c.interruptOnDisconnect = false
		return c.kernel.stopCell(c.task, c.follow)
	}
	return err
}

// stopCell interrupts the kernel, and gives ended the grace in which to see it
// obey. It tries twice: os.system, for one, swallows an interrupt.
func (k *kernel) stopCell(t *pdk.Task, ended func(deadline time.Time) error) (err error) {
	const tries = 2
	for range tries {
		if err = k.interrupt(t); err == nil {
			err = ended(t.Now().Add(grace() / tries))
		}
		if !errors.Is(err, errSilent) {
			break
		}
	}
	return err
}

func grace() time.Duration { return time.Duration(settings.InterruptGrace) * time.Millisecond }

func (c *cell) status() string {
	answered := c.reply != nil && c.reply.Status != ""
	switch {
	case c.timedOut:
		return statusTimeout
	case answered && c.reply.Status != statusOK, !answered && (c.raised || c.reply == nil):
		return statusError
	}
	return statusOK
}
