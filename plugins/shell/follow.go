package main

import (
	"cmp"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// follower is the state of the subscription that follows lines typed at the
// terminal, which no request waits for. It saves what they change, and keeps the
// sandbox awake while the shell itself runs one, as it does "read" or "wait".
type follower struct {
	Session abi.Handle `json:"session"`
	// Entered is the session's when it began. A later line has its own follower.
	Entered int64 `json:"entered"`
	// From is where the marks that are still to be seen can start.
	From int64 `json:"from"`
	// Running says that the last mark seen began a line.
	Running bool `json:"running,omitempty"`
}

// follow deals with the marks that are new, and subscribes for the next.
func follow(t *pdk.Task, f follower, _ abi.Fired) error {
	for {
		s, err := pdk.GetSession[state](t, f.Session)
		if err != nil {
			return err
		}
		if s.State.Entered == f.Entered {
			err = f.advance(t, s)
		}
		if abi.CodeOf(err) != abi.CodeConflict {
			// This comes last, so that any mark which it does not see starts the follower again.
			_ = showTyped(t, s) // no line may fail for the console's sake
			return err
		}
	}
}

func (f follower) advance(t *pdk.Task, s *session) error {
	conditions := []abi.Condition{s.Changed()}
	if s.State.Last.running() {
		// The exec has the keys, and any that it leaves are read after it.
		return f.subscribe(t, s, conditions)
	}
	shell, err := shellOf(t, s)
	if err == nil {
		f.From = max(f.From, s.State.Last.To)
		err = f.catchUp(t, s)
	}
	if err != nil || !shell.Running {
		return err
	}
	conditions = []abi.Condition{s.Changed(), shell.Exited(), printed(s.Stdout, f.From, promptMark), printed(s.Stdout, f.From, lineMark)}
	return f.subscribe(t, s, conditions)
}

func (f follower) subscribe(t *pdk.Task, s *session, conditions []abi.Condition) error {
	_, err := t.Subscribe(abi.SubscribeArgs{Handler: "follow", Owner: s.Handle, For: conditions, Work: f.Running}, f)
	return err
}

// catchUp saves what the marks since f.From say. It fails with a conflict if the
// session has changed, as an exec may have saved something newer.
func (f *follower) catchUp(t *pdk.Task, s *session) error {
	reportAt, err := search(t, abi.FindArgs{Log: s.Stdout, From: f.From, Any: []string{promptMark, exitMark}, Last: true})
	if err != nil {
		return err
	}
	lineAt, err := search(t, abi.FindArgs{Log: s.Stdout, From: max(f.From, reportAt), Any: []string{lineMark}, Last: true})
	if err != nil || reportAt < 0 && lineAt < 0 {
		return err
	}
	f.From, f.Running = max(reportAt, lineAt)+1, lineAt >= 0
	var said report
	if reportAt >= 0 {
		if said, err = readReport(t, s.Stdout, reportAt); err != nil {
			return err
		}
	}
	changed := said.revision != "" && said.revision != s.State.Revision
	if !changed && !f.Running {
		return nil
	}
	var v saved
	if changed {
		v, err = capture(t, s, said)
	} else {
		v, err = savedOf(t, s)
	}
	next := s.State
	if next.Revision = said.revision; f.Running {
		v.doubt(s.State.Line)
		next.Revision = ""
	}
	data, dataErr := pdk.Marshal(&next)
	value, valueErr := pdk.Marshal(&v)
	if err = cmp.Or(err, dataErr, valueErr); err != nil {
		return err
	}
	info, err := pdk.Do(t, abi.SessionUpdate, abi.UpdateArgs{Session: s.Handle, IfVersion: s.Version, Data: data, Saved: value})
	if err == nil {
		s.Session, s.State = info, next
		_, err = v.store(t, s)
	}
	return err
}
