package pdk

import (
	"cmp"

	"github.com/sandhost/sandhost/abi"
)

// The names of the server-sent events that [Task.BeginEvents] leads to.
const (
	EventOutput = "output"
	EventResult = "result"
	EventError  = "error"
)

// BeginEvents answers with server-sent events if the caller has asked for a stream, and else
// does nothing. Call it once the request is known to be good. What the handler replies or
// returns later becomes the last event: "result", or "error" for a failure.
//
// The events are buffered, so a slow client does not hold the task up. One that
// disconnects cancels nothing; to notice it, wait for [Task.Disconnected].
func (t *Task) BeginEvents() error {
	if !t.Request().Stream || t.events != "" {
		return nil
	}
	stream, err := Do(t, abi.ReplyStream, abi.StreamArgs{
		Headers: streamHeaders("text/event-stream"), Buffered: true, KeepAlive: &abi.KeepAlive{After: 15_000, Text: ": keep-alive\n\n"},
	})
	t.events = stream.Handle
	return err
}

// Streaming reports whether [Task.BeginEvents] has begun a stream.
func (t *Task) Streaming() bool { return t.events != "" }

// Disconnected holds when the client of [Task.BeginEvents] has gone. Once it has, a wait for it fails; see [Gone].
func (t *Task) Disconnected() abi.Condition {
	return abi.Condition{When: abi.WhenClosed, Handle: t.events}
}

// Output sends an "output" event, if the task is [Task.Streaming].
func (t *Task) Output(v any) {
	if t.Streaming() {
		_ = t.Stream(t.events).Event(EventOutput, v) // the client has gone, and the work goes on
	}
}

// OutputLog has the host send a log as it grows, if the task is [Task.Streaming]. Each
// piece is an "output" event with a Jupyter stream output named "stdout" or "stderr".
func (t *Task) OutputLog(name string, log abi.Handle) {
	if t.Streaming() {
		_ = do(t, abi.StreamPipe, abi.PipeArgs{ // the client has gone
			Stream: t.events, Log: log, Lossless: true, Suffix: "}\n\n",
			Prefix: "event: " + EventOutput + "\ndata: " + `{"output_type":"stream","name":"` + name + `","text":`,
		})
	}
}

// WaitStreamed waits for a process to end, while [Task.OutputLog] sends its stdout under the
// given name, and its stderr. Like any wait for a reply, it is cancelled if the client goes.
func (p *Process) WaitStreamed(stdoutName string) error {
	t := p.task
	if !t.Streaming() {
		return p.Wait(0)
	}
	t.OutputLog(stdoutName, p.Stdout.Handle)
	t.OutputLog("stderr", p.Stderr.Handle)
	fired, err := t.Wait(0, p.Exited(), t.Disconnected())
	if err == nil && fired.Index == 1 {
		err = abi.Errorf(abi.CodeCancelled, "the client has gone")
	}
	if err != nil {
		return err
	}
	_ = do(t, abi.StreamSend, abi.SendArgs{Stream: t.events, Drain: true}) // the client has gone
	return p.Wait(0)
}

// endEvents sends a whole reply as the last event.
func (t *Task) endEvents(status int, body any) error {
	name, stream := EventResult, t.Stream(t.events)
	if status >= 400 {
		name = EventError
	}
	err := stream.Event(name, body)
	if Gone(err) || abi.CodeOf(err) == abi.CodeClosed {
		err = nil
	}
	t.replied = true
	return cmp.Or(err, stream.Close())
}
