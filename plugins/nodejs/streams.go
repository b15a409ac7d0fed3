package main

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// division is the untold part of one of a session's logs.
type division struct {
	// late came before the cell, and own while it ran.
	late, own pdk.Text
	// next is where the next reply takes over.
	next int64
}

// divide cuts a log, from an offset on, at the marks that the driver wrote
// around a cell. The marks travel in the stream itself, since only that orders
// them with the output of child processes.
func divide(t *pdk.Task, log abi.Handle, from int64, c cell, answered bool) (division, error) {
	if answered {
		// The outcome came by socket, and may have overtaken the pipe.
		if _, err := t.Wait(grace, abi.Condition{When: abi.WhenMatch, Handle: log, Offset: from, Text: c.End}); err != nil {
			return division{}, err
		}
	}
	span, err := t.StatLog(log)
	if err != nil {
		return division{}, err
	}
	find := func(mark string) (abi.Found, error) {
		return pdk.Do(t, abi.LogFind, abi.FindArgs{Log: log, From: from, To: span.End, Any: []string{mark}})
	}
	begin, err := find(c.Begin)
	if err != nil {
		return division{}, err
	}
	end, err := find(c.End)
	if err != nil {
		return division{}, err
	}

	to := max(from, span.EndAs(abi.AsText))
	d := division{next: to}
	if end.Index >= 0 {
		to, d.next = end.Offset, end.Offset+int64(len(c.End))
	}
	switch {
	case begin.Index >= 0:
		d.late = pdk.LogText(log, from, begin.Offset, abi.AsText)
		d.own = pdk.LogText(log, begin.Offset+int64(len(c.Begin)), to, abi.AsText)
	case span.Start > from: // a flood has pushed the mark out of the log
		d.own = pdk.LogText(log, from, to, abi.AsText)
	default: // the cell never started
		d.late = pdk.LogText(log, from, to, abi.AsText)
	}
	return d, nil
}
