package main

import (
	"cmp"
	"path"
	"strconv"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	// turnPatience is how long an exec with no timeout waits behind a program
	// that was left running.
	turnPatience = 30 * time.Second
	// minTurnPatience lets a command that is just ending give up the lock.
	minTurnPatience = time.Second
)

type execInput struct {
	ID               string   `json:"id"`
	Command          string   `json:"command"`
	ExecDir          string   `json:"exec_dir"`
	User             string   `json:"user"`
	AsyncMode        bool     `json:"async_mode"`
	Timeout          *float64 `json:"timeout"`
	NoChangeTimeout  *int     `json:"no_change_timeout"`
	HardTimeout      float64  `json:"hard_timeout"`
	Strict           bool     `json:"strict"`
	PreserveSymlinks bool     `json:"preserve_symlinks"`
	Truncate         bool     `json:"truncate"`
}

// waits reports whether the request, and its command, may well outlast a head start.
func (in execInput) waits() bool {
	const ample = 1.0 // seconds
	return !in.AsyncMode && (in.Timeout == nil || *in.Timeout >= ample) && (in.HardTimeout == 0 || in.HardTimeout >= ample)
}

func exec(t *pdk.Task, in execInput) (*result, error) {
	if err := actAs(t, in.User); err != nil {
		return nil, err
	}
	if in.ExecDir != "" {
		if err := checkExecDir(t, in); err != nil && in.Strict {
			return nil, err
		} else if err != nil {
			in.ExecDir, t.Hint = "", err.Error()+"; the session's directory was used."
		}
	}
	s, err := openSession(t, in.ID, state{User: in.User, NoChange: defaultNoChange}, in.ID == "")
	if err != nil {
		return nil, err
	}
	if in.ExecDir, err = absolute(t, in.ExecDir); err != nil {
		return nil, err
	}
	lock, shell, queued, err := takeTurn(t, s, in)
	if err == nil {
		lock, err = start(t, s, shell, lock, in)
	}
	if err != nil {
		return nil, closedMeanwhile(s, err)
	}

	var deadline time.Time
	if in.AsyncMode {
		deadline = t.Now()
	} else if in.Timeout != nil {
		deadline = t.Now().Add(pdk.Seconds(*in.Timeout) - queued)
	}
	noChange := pdk.Seconds(float64(*cmp.Or(in.NoChangeTimeout, &s.State.NoChange)))
	if wantsEvents(t) {
		return nil, streamCommand(t, s, feed{Exec: true, Deadline: deadline, NoChange: noChange, Truncate: in.Truncate})
	}
	if in.AsyncMode {
		return &result{SessionID: s.Name, Command: &in.Command, Status: running, Console: []record{}}, nil
	}
	c, status, err := awaitOwn(t, s, lock, deadline, noChange)
	if pdk.Gone(err) {
		return cutShort(t, s, in), nil
	}
	if c.running() {
		err = cmp.Or(leave(s, c.Seq), err)
	}
	if err != nil {
		return nil, err
	}
	c.Text = in.Command
	return execResult(t, s, c, status, in.Truncate)
}

// absolute resolves a directory as the host does, but keeps its symlinks.
func absolute(t *pdk.Task, dir string) (string, error) {
	if dir == "" || path.IsAbs(dir) {
		return dir, nil
	}
	sandbox, err := pdk.Do(t, abi.SandboxInfo, abi.None{})
	if dir == "~" || len(dir) > 1 && dir[:2] == "~/" {
		return sandbox.Home + dir[1:], err
	}
	return sandbox.Workspace + "/" + dir, err
}

// takeTurn waits until the session's shell is at its prompt, and returns the
// lock that keeps it so, and the time spent in the queue.
func takeTurn(t *pdk.Task, s *session, in execInput) (lock abi.Handle, shell *pdk.Process, queued time.Duration, err error) {
	patience, asked, timeout := turnPatience, t.Now(), in.Timeout
	if timeout != nil {
		patience = max(pdk.Seconds(*timeout), minTurnPatience)
	}
	for {
		ahead := s.State.Last.Seq
		lock, err = s.LockWithRescue(commandLock, patience, "rescue")
		timedOut := abi.CodeOf(err) == abi.CodeTimeout
		if timedOut {
			err = s.Reload()
		}
		if err != nil {
			return "", nil, 0, err
		}
		if !timedOut {
			break
		}
		// The queue is stuck only behind a command that nobody is waiting for.
		last := s.State.Last
		if timeout != nil || last.Seq == ahead && last.running() && last.Left {
			return "", nil, 0, occupied(s)
		}
	}
	queued = t.Since(asked)
	if s.State.Last.running() {
		if err := abandon(t, s); err != nil {
			return "", nil, 0, err
		}
	}
	if s.State.touched() {
		if err := awaitPrompt(t, s, t.Now().Add(max(patience-queued, minTurnPatience))); err != nil {
			return "", nil, 0, err
		}
		queued = t.Since(asked)
	}
	if shell, err = liveShell(t, s); err == nil {
		err = tellDoubt(t, s, in.ExecDir == "")
	}
	return lock, shell, queued, err
}

// awaitPrompt waits for a typed program to end, and for a kill of it to be over.
func awaitPrompt(t *pdk.Task, s *session, deadline time.Time) error {
	shell, err := shellOf(t, s)
	if err != nil {
		return err
	}
	if ready, err := awaitTyped(t, s, shell, deadline); err != nil {
		return err
	} else if !ready {
		return occupied(s)
	}
	lock, err := t.Lock(s.Handle, killLock, 0)
	if err != nil {
		return err
	}
	return t.Close(lock)
}

func occupied(s *session) error {
	what := s.State.Line
	if s.State.Last.running() {
		what = s.State.Last.Text
	}
	const advice = "use write to give it input, wait to let it end, or kill to stop it"
	if what == "" {
		return pdk.Fail(409, "session %q is busy with a command that was typed at its terminal; %s", s.Name, advice)
	}
	return pdk.Fail(409, "session %q is still running %q; %s", s.Name, shorten(what, 200), advice)
}

// awaitOwn is [awaitCommand] for the request that has just started the command,
// and may still hold the lock.
func awaitOwn(t *pdk.Task, s *session, lock abi.Handle, deadline time.Time, noChange time.Duration) (c command, status string, err error) {
	if lock != "" {
		err = concludeEarly(t, s, lock)
	}
	if c = s.State.Last; err == nil && c.running() {
		lock, err = leaveIfLost(t, waiter{s.Handle, c.Seq})
		defer t.Close(lock)
	}
	if err == nil {
		status, err = awaitCommand(t, s, &c, deadline, noChange)
	}
	return c, status, err
}

// waiter names the command that a request waits for.
type waiter struct {
	Session abi.Handle `json:"session"`
	Seq     int        `json:"seq"`
}

// leaveIfLost has [left] run if the request is lost, as in a crash, before it closes the lock that it gets.
// Otherwise later requests would queue for ever behind a command that nobody waits for.
func leaveIfLost(t *pdk.Task, w waiter) (abi.Handle, error) {
	state, err := pdk.Marshal(&w)
	if err != nil {
		return "", err
	}
	lock, err := pdk.Do(t, abi.LockAcquire, abi.LockArgs{Owner: w.Session, Name: "waiter " + strconv.Itoa(w.Seq), Rescue: "left", State: state})
	return lock.Handle, err
}

func left(t *pdk.Task, w waiter, _ abi.Fired) error {
	s, err := pdk.GetSession[state](t, w.Session)
	if err != nil {
		return err
	}
	return leave(s, w.Seq)
}

// awaitCommand waits for a command to end, and updates it. It returns the
// status to tell. A deadline or a noChange of zero is none.
func awaitCommand(t *pdk.Task, s *session, c *command, deadline time.Time, noChange time.Duration) (string, error) {
	for c.running() {
		conditions := []abi.Condition{s.Changed()}
		if noChange > 0 {
			conditions = append(conditions, abi.Condition{When: abi.WhenQuiet, Handle: s.Stdout, Millis: pdk.Millis(noChange)})
		}
		fired, err := t.Wait(until(t, deadline), conditions...)
		switch {
		case err != nil:
			return "", err
		case fired.Index == abi.TimedOut:
			return running, nil
		case fired.Index == 1:
			return noChangeTimeout, nil
		}
		if err := s.Reload(); err != nil {
			return "", err
		}
		if *c, err = recall(t, s, c.Seq); err != nil {
			return "", err
		}
	}
	return c.Status, nil
}

// leave notes that the request of a command has stopped waiting for it.
func leave(s *session, seq int) error {
	return s.Update(func(st *state) {
		if st.Last.Seq == seq && st.Last.running() {
			st.Last.Left = true
		}
	})
}
