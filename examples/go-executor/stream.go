package main

import (
	"errors"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// progress is all that any instance needs to carry a stream on.
type progress struct {
	Stream abi.Handle `json:"stream"`
	Proc   abi.Handle `json:"proc"`
	Sent   int64      `json:"sent"`
}

type exitEvent struct {
	Status   string   `json:"status"`
	ExitCode int      `json:"exit_code"`
	Stderr   pdk.Text `json:"stderr"`
}

// stream returns as soon as the query has started. Subscriptions do the rest,
// so the stream holds no instance and goes on through a swap.
func stream(t *pdk.Task, in abi.CodeRequest) (any, error) {
	db, err := open(t, in)
	if err != nil {
		return nil, err
	}
	p, err := db.query(in.Code)
	if err != nil {
		return nil, err
	}
	events, err := t.StreamEventsFor(db.Handle)
	if err != nil {
		return nil, err
	}
	// Owned by the stream, the query is killed and the turn passes on when the client goes.
	if err := errors.Join(t.Move(p.Handle, events.Handle), t.Move(db.lock, events.Handle)); err != nil {
		return nil, errors.Join(err, events.Close())
	}
	return nil, forward(t, progress{Stream: events.Handle, Proc: p.Handle}, abi.Fired{})
}

// forward sends what is new, and ends the stream unless there is more to come.
func forward(t *pdk.Task, at progress, _ abi.Fired) error {
	more, err := sendNews(t, at)
	if more && err == nil {
		return nil
	}
	return errors.Join(err, t.Close(at.Stream))
}

func sendNews(t *pdk.Task, at progress) (more bool, err error) {
	p, events := t.Process(at.Proc), t.Stream(at.Stream)
	if err := p.Refresh(); err != nil {
		return false, err
	}
	if end := p.Stdout.EndAs(abi.AsText); end > at.Sent {
		if err := events.Event("rows", pdk.LogText(p.Stdout.Handle, at.Sent, end, abi.AsText)); err != nil {
			return false, err
		}
		at.Sent = end
	}
	if !p.Running {
		return false, events.Event("exit", exitEvent{status(p.Proc), p.ExitCode, p.StderrText()})
	}
	_, err = t.Subscribe(abi.SubscribeArgs{Handler: "forward", Owner: at.Stream, For: []abi.Condition{
		p.Exited(), {When: abi.WhenOutput, Handle: p.Stdout.Handle, Offset: at.Sent},
	}}, at)
	return true, err
}
