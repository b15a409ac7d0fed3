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

// watch is what the subscription of a running command remembers.
type watch struct {
	Session abi.Handle `json:"session"`
	Shell   abi.Handle `json:"shell"`
	Since   string     `json:"since"`

	// The rest is for [watch.subscribe].
	Lock abi.Handle `json:"lock,omitempty"`
	// KillsFrom is an offset in the session's stderr log.
	KillsFrom int64 `json:"kills_from,omitempty"`
	// Timeout is what is left of the hard timeout, in milliseconds; 0 means never.
	Timeout int64 `json:"timeout,omitempty"`
}

// The conditions of that subscription, in order.
const (
	onEnd = iota
	onExit
	onKill
)

// killRequest is what kill appends to the session's stderr log, which a
// terminal never writes to, for the subscription of that very command to see.
func killRequest(seq int) string { return "kill " + strconv.Itoa(seq) + "\n" }

// subscribe hands the lock to the subscription that ends the session's running command.
func (w watch) subscribe(t *pdk.Task, s *session) error {
	c := s.State.Last
	_, err := t.Subscribe(abi.SubscribeArgs{
		Handler: "finish", Owner: s.Handle, Carry: []abi.Handle{w.Lock}, Timeout: w.Timeout,
		For: []abi.Condition{
			onEnd:  printed(s.Stdout, c.From, endMark(c.Nonce)),
			onExit: t.Process(w.Shell).Exited(),
			onKill: printed(s.Stderr, w.KillsFrom, killRequest(c.Seq)),
		},
	}, w)
	return err
}

// subscribeLater hands the lock to a timer, which calls [watch.subscribe] after
// the head start, even if the request and its instance are gone by then.
func (w watch) subscribeLater(t *pdk.Task) (timer abi.Handle, err error) {
	if w.Timeout > 0 {
		w.Timeout -= pdk.Millis(headStart)
	}
	return t.Subscribe(abi.SubscribeArgs{Handler: "take_over", Owner: w.Session, Carry: []abi.Handle{w.Lock}, Timeout: pdk.Millis(headStart)}, w)
}

// takeOver ends the head start. The session's version decides between it and the request.
func takeOver(t *pdk.Task, w watch, _ abi.Fired) error {
	s, err := pdk.GetSession[state](t, w.Session)
	if err == nil {
		err = s.Update(func(st *state) { st.Last.Watched = st.Last.running() })
	}
	if err != nil {
		return err
	}
	if !s.State.Last.running() {
		return archive(t, s, s.State.Last) // the request may not get to that before the lock is free
	}
	return w.subscribe(t, s)
}

// concludeEarly concludes the request's own command, if that ends within the
// head start, and cancels the timer. It returns the command as it is then.
func concludeEarly(t *pdk.Task, s *session, timer abi.Handle) (command, error) {
	begun := s.State.Last
	end, err := t.Wait(headStart, printed(s.Stdout, begun.From, endMark(begun.Nonce)))
	if err != nil || end.Index == abi.TimedOut || end.Closed {
		return begun, err
	}
	c, dir, err := ended(t, s, completed, end)
	if err != nil {
		return begun, err
	}
	var inTime bool
	err = s.Update(func(st *state) {
		if inTime = st.Last.Seq == c.Seq && st.Last.running() && !st.Last.Watched; inTime {
			st.conclude(c, dir)
		}
	})
	switch {
	case err != nil:
		return begun, err
	case !inTime:
		return recall(t, s, c.Seq)
	}
	return c, cmp.Or(archive(t, s, c), t.Close(timer))
}

// finish records how a command ended, and first stops it if that is due. The
// session's lock is free when it returns.
func finish(t *pdk.Task, w watch, fired abi.Fired) error {
	s, err := pdk.GetSession[state](t, w.Session)
	if err != nil || fired.Closed {
		return err
	}
	status := completed
	if fired.Index == abi.TimedOut || fired.Index == onKill {
		if status = terminated; fired.Index == abi.TimedOut {
			status = hardTimeout
		}
		if fired, err = stopCommand(t, s, t.Process(w.Shell), w.Since); err != nil {
			return err
		}
	}
	return conclude(t, s, status, fired)
}

// ended returns the running command as it is at its end mark or at its shell's
// exit, and the shell's directory if that is known.
func ended(t *pdk.Task, s *session, status string, end abi.Fired) (c command, dir string, err error) {
	var said report
	if c = s.State.Last; end.Proc == nil {
		c.To = end.Offset
		said, err = readReport(t, s.Stdout, end.Offset)
	} else {
		c.To, c.Exited, said.code = end.Proc.Stdout.End, true, &end.Proc.ExitCode
		said.dir, err = dirAfter(t, s.Stdout, c.From, "")
	}
	if err != nil {
		return c, "", err
	}
	if c.From, err = outputStart(t, s.Stdout, c, c.To); c.From < 0 {
		c.From = c.To
	}
	if c.Status, c.Nonce, c.Left, c.Watched = status, "", false, false; status == completed {
		c.Code = said.code
	}
	return c, said.dir, err
}

func (st *state) conclude(c command, dir string) {
	st.Last, st.Dir, st.Typed = c, cmp.Or(dir, st.Dir), false
}

// conclude records the end of the running command. It needs the session's lock.
func conclude(t *pdk.Task, s *session, status string, end abi.Fired) error {
	c, dir, err := ended(t, s, status, end)
	if err == nil {
		err = archive(t, s, c)
	}
	if err != nil {
		return err
	}
	return s.Update(func(st *state) { st.conclude(c, dir) })
}

// abandon ends a command that is recorded as running though the lock is free,
// as happens when the instance that was concluding it crashes.
func abandon(t *pdk.Task, s *session) error {
	end, err := stopCommand(t, s, t.Process(s.State.Shell), s.State.Since)
	if err != nil {
		return err
	}
	return conclude(t, s, terminated, end)
}
