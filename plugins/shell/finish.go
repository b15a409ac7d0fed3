package main

import (
	"cmp"
	"strconv"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// headStart is how long a request may conclude its own command. That spares a
// short one the second task, which would take longer than the command does.
const headStart = 25 * time.Millisecond

// The conditions of a running command's subscription, in order.
const (
	onEnd = iota
	onExit
	onKill
)

// killRequest is what kill appends to the session's stderr log, which a
// terminal never writes to, for the subscription of that very command to see.
func killRequest(seq int) string { return "kill " + strconv.Itoa(seq) + "\n" }

// watch hands the lock to the subscription that ends the session's running command.
func watch(t *pdk.Task, s *session, lock abi.Handle) error {
	c := s.State.Last
	update, err := saveDoubt(t, s, c.Text)
	if err == nil {
		err = s.UpdateWith(update, func(st *state) { st.Revision = "" })
	}
	if err != nil {
		return err
	}
	args := abi.SubscribeArgs{
		Handler: "finish", Owner: s.Handle, Carry: []abi.Handle{lock}, Work: true,
		For: []abi.Condition{
			onEnd:  printed(s.Stdout, c.From, endMark(c.Nonce)),
			onExit: t.Process(s.State.Shell).Exited(),
			onKill: printed(s.Stderr, 0, killRequest(c.Seq)),
		},
	}
	if c.Deadline != 0 {
		args.Timeout = max(1, c.Deadline-t.Now().UnixMilli())
	}
	_, err = t.Subscribe(args, s.Handle)
	return err
}

// rescue gets the lock of a request that has failed or crashed, and so may have
// left a command in its head start.
func rescue(t *pdk.Task, handle abi.Handle, fired abi.Fired) error {
	s, err := pdk.GetSession[state](t, handle)
	if err != nil || !s.State.Last.running() {
		return err
	} else if err := leave(s, s.State.Last.Seq); err != nil {
		return err
	}
	return watch(t, s, fired.Lock)
}

// concludeEarly concludes the request's own command if that ends within the
// head start, and has it watched otherwise. Either way it gives up the lock.
func concludeEarly(t *pdk.Task, s *session, lock abi.Handle) error {
	c := s.State.Last
	end, err := t.Wait(headStart, printed(s.Stdout, c.From, endMark(c.Nonce)))
	switch {
	case err != nil:
		return err
	case end.Index == abi.TimedOut || end.Closed:
		return watch(t, s, lock)
	}
	if err := conclude(t, s, completed, end, true); err != nil {
		return err
	}
	return t.Close(lock)
}

// finish records how a command ended, and first stops it if that is due. The
// session's lock is free when it returns.
func finish(t *pdk.Task, handle abi.Handle, fired abi.Fired) error {
	s, err := pdk.GetSession[state](t, handle)
	if err != nil || fired.Closed {
		return err
	}
	status := completed
	if fired.Index == abi.TimedOut || fired.Index == onKill {
		if status = terminated; fired.Index == abi.TimedOut {
			status = hardTimeout
		}
		if fired, err = stopCommand(t, s); err != nil {
			return err
		}
	}
	return conclude(t, s, status, fired, false)
}

// ended returns the running command as it is at its end mark or at its shell's
// exit, and what the shell said last.
func ended(t *pdk.Task, s *session, status string, end abi.Fired, early bool) (c command, said report, err error) {
	if c = s.State.Last; end.Proc == nil {
		c.To = end.Offset
		said, err = readReport(t, s.Stdout, end.Offset)
	} else {
		c.To, c.Exited = end.Proc.Stdout.End, true
		said, err = exitReport(t, s.Stdout, c.From)
		said.code = &end.Proc.ExitCode
	}
	if err != nil {
		return c, said, err
	}
	// The stop of a sandbox interrupts the shell, which then reports as usual. A
	// request that has just seen its command succeed is spared the question.
	if !early || said.code == nil || *said.code != 0 {
		if c.StopCause = stopCause(t, s); c.StopCause != "" {
			status = terminated
		}
	}
	if c.From, err = outputStart(t, s.Stdout, c, c.To); c.From < 0 {
		c.From = c.To
	}
	if c.Status, c.Nonce, c.Activity, c.Left, c.Deadline = status, "", "", false, 0; status == completed {
		c.Code = said.code
	}
	return c, said, err
}

// conclude records the end of the running command, which with early is within
// its head start. It needs the session's lock.
func conclude(t *pdk.Task, s *session, status string, end abi.Fired, early bool) error {
	c, said, err := ended(t, s, status, end, early)
	if err == nil {
		t.Activity(s.State.Last.Activity).End(outcomeOf(c.Status, c.Code), c.Code, nil)
		err = archive(t, s, c)
	}
	if err != nil {
		return err
	}
	update, err := saveReport(t, s, said)
	if err != nil {
		return err
	}
	// The prompt's mark follows the end mark, and is like it but for the nonce.
	prompt := c.To + 2*said.size - int64(len(s.State.Last.Nonce))
	return s.UpdateWith(update, func(st *state) {
		st.Last, st.Dir, st.Prompt, st.Typed = c, cmp.Or(said.dir, st.Dir), prompt, false
		st.Revision = cmp.Or(said.revision, st.Revision)
	})
}

// stopCause says why the session's sandbox is stopping, or is empty.
func stopCause(t *pdk.Task, s *session) string {
	shell, _ := shellOf(t, s) // one that cannot be read has no cause to tell
	return shell.StopCause
}

// abandon ends a command that is recorded as running though the lock is free,
// as happens when the instance that was concluding it crashes.
func abandon(t *pdk.Task, s *session) error {
	end, err := stopCommand(t, s)
	if err != nil {
		return err
	}
	return conclude(t, s, terminated, end, false)
}
