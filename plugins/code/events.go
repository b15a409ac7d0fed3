package main

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// passEvents has the host copy an executor's events to the client, until either ends.
func passEvents(t *pdk.Task, events abi.Handle) error {
	stream, err := t.StreamEvents()
	if err != nil {
		return err
	}
	defer stream.Close()
	if _, err := pdk.Do(t, abi.StreamPipe, abi.PipeArgs{Stream: stream.Handle, Log: events, As: abi.AsRaw, Lossless: true}); err != nil {
		return err
	}
	if _, err := t.Wait(0, abi.Condition{When: abi.WhenEnded, Handle: events}, abi.Condition{When: abi.WhenClosed, Handle: stream.Handle}); err != nil {
		return err
	}
	_, err = pdk.Do(t, abi.StreamSend, abi.SendArgs{Stream: stream.Handle, Drain: true})
	return err
}

// replyAsEvent gives the whole reply of an executor that does not stream as the one "result" event.
func replyAsEvent(t *pdk.Task, body abi.Log) error {
	// An event's data is one line. In JSON, a line end can only be white space between values.
	var text pdk.Text
	for from := int64(0); from < body.End; {
		found, err := pdk.Do(t, abi.LogFind, abi.FindArgs{Log: body.Handle, From: from, Any: []string{"\n", "\r"}})
		if err != nil {
			return err
		} else if found.Index < 0 {
			found.Offset = body.End
		}
		text.Parts = append(text.Parts, abi.Part{Log: body.Handle, From: from, To: found.Offset})
		from = found.Offset + 1
	}
	if err := t.BeginEvents(); err != nil {
		return err
	}
	text.As = abi.AsRaw
	return t.ReplyJSON(200, text)
}
