package main

import (
	"bytes"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// follower sends a cell's part of one of its session's logs as events: what lies between the marks; see [divide].
type follower struct {
	name string
	log  abi.Handle
	cell *cell
	// sent is where the next event or search starts, and seen how far the log has been looked at.
	sent, seen   int64
	begun, ended bool
}

// followers is empty, or has stdout's and stderr's.
type followers []*follower

func (e *execution) beginEvents() error {
	if err := e.task.BeginEvents(); err != nil || !e.task.Streaming() {
		return err
	}
	s := e.session
	e.followers = followers{
		{name: "stdout", log: s.Stdout, cell: &e.cell, sent: s.State.StdoutRead, seen: s.State.StdoutRead},
		{name: "stderr", log: s.Stderr, cell: &e.cell, sent: s.State.StderrRead, seen: s.State.StderrRead},
	}
	return nil
}

// grown returns conditions of which one holds when there is more to send.
func (all followers) grown() (conditions []abi.Condition) {
	for _, f := range all {
		if !f.ended {
			conditions = append(conditions, abi.Condition{When: abi.WhenOutput, Handle: f.log, Offset: f.seen, As: abi.AsText})
		}
	}
	return conditions
}

func (all followers) send(t *pdk.Task) error {
	for _, f := range all {
		if err := f.send(t); err != nil {
			return err
		}
	}
	return nil
}

// finish sends what is left of the cell's own stdout and stderr.
func (all followers) finish(t *pdk.Task, own ...pdk.Text) {
	for i, f := range all {
		for _, part := range own[i].Parts {
			f.sent = max(f.sent, part.From)
			f.sendUpTo(t, part.To)
		}
	}
}

func (f *follower) send(t *pdk.Task) error {
	span, err := t.StatLog(f.log)
	end := span.EndAs(abi.AsText)
	if err != nil || f.ended || end <= f.seen {
		return err
	}
	f.seen = end
	find := func(mark string) (abi.Found, error) {
		return pdk.Do(t, abi.LogFind, abi.FindArgs{Log: f.log, From: f.sent, To: end, Any: []string{mark}})
	}
	if !f.begun {
		begin, err := find(f.cell.Begin)
		if err != nil || begin.Index < 0 {
			return err
		}
		f.begun, f.sent = true, begin.Offset+int64(len(f.cell.Begin))
	}
	mark, err := find(f.cell.End)
	if err != nil {
		return err
	} else if f.ended = mark.Index >= 0; f.ended {
		f.sendUpTo(t, mark.Offset)
		return nil
	}
	// The log may end with the first bytes of the mark.
	tail, err := t.ReadLog(f.log, max(f.sent, end-int64(len(f.cell.End))), end)
	for len(tail) > 0 && !bytes.HasPrefix([]byte(f.cell.End), tail) {
		tail = tail[1:]
	}
	f.sendUpTo(t, end-int64(len(tail)))
	return err
}

func (f *follower) sendUpTo(t *pdk.Task, end int64) {
	if end > f.sent {
		t.Output(output{Type: "stream", Name: f.name, Text: new(pdk.LogText(f.log, f.sent, end, abi.AsText))})
		f.sent = end
	}
}
