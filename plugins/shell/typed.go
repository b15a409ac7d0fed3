package main

import (
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// settleTime is how long a prompt must stand before it counts, since more
// lines may be waiting in the terminal.
const settleTime = 50 * time.Millisecond

// typeInput types what a client has sent, and notes a line that it enters.
func typeInput(t *pdk.Task, s *session, shell *pdk.Process, input string) (err error) {
	atPrompt := false
	switch {
	case pressesEnter(input):
		atPrompt, err = noteLine(t, s, shell, input)
	case !s.State.Typed && !s.State.Last.running():
		// A key can start a program too, as Ctrl-X Ctrl-E does an editor.
		var since abi.Mark
		if since, err = pdk.Do(t, abi.ProcMark, abi.HandleArgs{Handle: shell.Handle}); err == nil {
			err = s.Update(func(st *state) {
				if !st.touched() && !st.Last.running() {
					st.Since = since.Mark
				}
				st.Typed = true
			})
		}
	}
	if err != nil {
		return err
	}
	err = shell.Write([]byte(input))
	if code := abi.CodeOf(err); atPrompt && (code == abi.CodeDenied || code == abi.CodeUnavailable || code == abi.CodeLimit || code == abi.CodeCancelled) {
		cancelLine(t, s, shell) // a filter has refused it
	}
	return err
}

// cancelLine presses Ctrl-C, which drops what was typed at the prompt and brings the new prompt that the session waits for.
// Bash can miss that key while it is busy with others, and then loses the start of the next line. So this waits
// for the prompt, and presses the key again if none comes.
func cancelLine(t *pdk.Task, s *session, shell *pdk.Process) {
	// The refusal is the error to tell. The waits fail if the client has gone, and the key is pressed all the same.
	_ = awaitQuiet(t, s, settleTime, interruptGrace)
	for range 3 {
		log, _ := t.StatLog(s.Stdout)
		_ = shell.Write([]byte{'\x03'})
		if fired, err := t.Wait(time.Second, printed(s.Stdout, log.End, promptMark), shell.Exited()); err != nil || fired.Index != abi.TimedOut {
			return
		}
	}
}

// pressesEnter reports whether input has a line end outside a bracketed paste.
func pressesEnter(input string) bool {
	for input != "" {
		keys, pasted, _ := strings.Cut(input, "\x1b[200~")
		if strings.ContainsAny(keys, "\r\n") {
			return true
		}
		_, input, _ = strings.Cut(pasted, "\x1b[201~")
	}
	return false
}

// noteLine notes a line that is about to be entered, and reports whether the shell is waiting for one.
func noteLine(t *pdk.Task, s *session, shell *pdk.Process, input string) (atPrompt bool, _ error) {
	if err := awaitLastPrompt(t, s, shell); err != nil {
		return false, err
	}
	atWork, err := busy(t, s, shell)
	if err != nil {
		return false, err
	}
	var since abi.Mark
	if !atWork {
		if since, err = pdk.Do(t, abi.ProcMark, abi.HandleArgs{Handle: shell.Handle}); err != nil {
			return false, err
		}
	}
	followed := false
	err = s.Update(func(st *state) {
		followed = st.Entered == shell.Stdout.End
		st.Typed, st.Entered = true, shell.Stdout.End
		if !atWork && !st.Last.running() {
			st.Since, st.Line, st.LineAt = since.Mark, shorten(strings.TrimSpace(input), maxKeptText), shell.Stdout.End
		}
	})
	if err != nil || followed {
		return !atWork, err
	}
	return !atWork, follow(t, follower{Session: s.Handle, Entered: s.State.Entered, From: s.State.LineAt}, abi.Fired{})
}

// awaitLastPrompt waits for the prompt that follows the latest exec, which would
// otherwise pass for the end of a line that is entered now.
func awaitLastPrompt(t *pdk.Task, s *session, shell *pdk.Process) error {
	c := s.State.Last
	if c.Seq == 0 || c.running() || s.State.Entered > c.To {
		return nil
	}
	if _, err := t.Wait(shellPatience, printed(s.Stdout, c.To, promptMark), shell.Exited()); err != nil {
		return err
	}
	return shell.Refresh()
}

// busy reports whether the shell is at work on an exec or on a typed line.
func busy(t *pdk.Task, s *session, shell *pdk.Process) (bool, error) {
	switch {
	case s.State.Last.running():
		return true, nil
	case !shell.Running || !s.State.touched():
		// With no input, another job is only a helper of the prompt's.
		return false, nil
	case shell.Busy || s.State.Entered == 0:
		return shell.Busy, nil
	}
	from, err := lineUnderWay(t, s)
	return from >= 0, err
}

// lineUnderWay returns the offset past which a prompt ends the entered lines that
// the shell has got to, or -1 if one has. A line that was typed ahead gets its
// turn only after the prompt of the one before.
func lineUnderWay(t *pdk.Task, s *session) (int64, error) {
	last, err := pdk.Do(t, abi.LogFind, abi.FindArgs{Log: s.Stdout, From: s.State.Entered, Any: []string{promptMark, lineMark}, Last: true})
	switch {
	case err != nil || last.Index == 0:
		return -1, err
	case last.Index < 0:
		return s.State.Entered, nil
	}
	return last.Offset, nil
}

// awaitTyped waits until typed lines have run or an exec has begun, and
// reports false if the deadline came first. It keeps s and shell up to date.
func awaitTyped(t *pdk.Task, s *session, shell *pdk.Process, deadline time.Time) (bool, error) {
	for settled := false; shell.Running && s.State.touched() && !s.State.Last.running(); {
		atWork, err := busy(t, s, shell)
		switch {
		case err != nil:
			return false, err
		case !atWork && settled:
			return true, nil
		case !atWork:
			err = t.Sleep(settleTime)
		case !t.Now().Before(deadline):
			return false, nil
		case shell.Busy:
			_, err = t.Wait(until(t, deadline), abi.Condition{When: abi.WhenIdle, Handle: shell.Handle}, s.Changed())
		default:
			err = awaitLineEnd(t, s, shell, deadline)
		}
		if settled = !atWork; err == nil {
			err = s.Reload()
		}
		if err == nil {
			shell.Handle = s.State.Shell
			err = shell.Refresh()
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// awaitLineEnd waits for the next prompt, or for anything else that may end a line.
func awaitLineEnd(t *pdk.Task, s *session, shell *pdk.Process, deadline time.Time) error {
	from, err := lineUnderWay(t, s)
	if from >= 0 {
		_, err = t.Wait(until(t, deadline), printed(s.Stdout, from, promptMark), shell.Exited(), s.Changed())
	}
	return err
}

// until returns the timeout of a wait with a deadline. The zero time is none.
func until(t *pdk.Task, deadline time.Time) time.Duration {
	if deadline.IsZero() {
		return 0
	}
	return max(t.Until(deadline), time.Millisecond)
}
