package pdk

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/sandhost/sandhost/abi"
)

// Envelope is the shape of every JSON reply.
type Envelope struct {
	Success bool    `json:"success"`
	Message string  `json:"message"`
	Data    any     `json:"data"`
	Hint    *string `json:"hint"`
	// Detail lists the fields at fault in a 422.
	Detail []FieldError `json:"detail,omitempty"`
}

// FieldError says what is wrong with one field of a request.
type FieldError struct {
	Loc  []string `json:"loc"`
	Msg  string   `json:"msg"`
	Type string   `json:"type"`
}

// Failure is an error with the HTTP status that a handler wants for it. Any
// other error gets the status of its [abi.Code], or 500.
type Failure struct {
	Status  int
	Message string
	Field   string
}

func (f *Failure) Error() string {
	if f.Field != "" {
		return f.Field + ": " + f.Message
	}
	return f.Message
}

// Fail returns an error that is answered with an HTTP status.
func Fail(status int, format string, args ...any) error {
	return &Failure{Status: status, Message: fmt.Sprintf(format, args...)}
}

// Invalid returns an error that is answered with 422, and names a field.
func Invalid(field, format string, args ...any) error {
	return &Failure{Status: 422, Field: field, Message: fmt.Sprintf(format, args...)}
}

// Gone reports whether err says that a handle is no longer open, as happens to
// all that a session owns when another request ends it.
func Gone(err error) bool { return abi.CodeOf(err) == abi.CodeBadHandle }

// Envelope wraps data as a successful reply, with the task's message and hint. The notes of filters join the hint.
func (t *Task) Envelope(data any) Envelope {
	for _, note := range t.Request().Notes {
		t.AddHint(note)
	}
	e := Envelope{Success: true, Message: t.Message, Data: data}
	if e.Message == "" {
		e.Message = "Operation successful"
	}
	if t.Hint != "" {
		e.Hint = &t.Hint
	}
	return e
}

// Reply answers now with data in the usual envelope. The handler may go on.
func (t *Task) Reply(data any) error { return t.ReplyJSON(200, t.Envelope(data)) }

// ReplyJSON answers with body as it is, with no envelope around it.
func (t *Task) ReplyJSON(status int, body any) error {
	if t.Streaming() {
		return t.endEvents(status, body)
	}
	payload, splices, err := marshal(body)
	if err != nil {
		return err
	}
	_, _, err = Exchange(t, abi.ReplySend, abi.ReplyArgs{Status: status, Splices: splices}, payload)
	t.replied = t.replied || err == nil
	return err
}

// ReplyFile answers with a file, which the host streams.
func (t *Task) ReplyFile(args abi.FileReplyArgs) error {
	err := do(t, abi.ReplyFile, args)
	t.replied = t.replied || err == nil
	return err
}

// report tells the caller of a handler's error, or else the server's log.
func (t *Task) report(err error) {
	if t.event.Request == nil || t.replied {
		if code := abi.CodeOf(err); code != abi.CodeBadHandle && code != abi.CodeClosed && code != abi.CodeCancelled {
			t.Logf("warn", "handler %q: %v", t.event.Handler, err)
		}
		return
	}
	status, reply := abi.CodeOf(err).HTTPStatus(), t.Envelope(nil)
	reply.Success, reply.Message = false, err.Error()
	if failure, ok := errors.AsType[*Failure](err); ok {
		status = failure.Status
		if failure.Field != "" {
			reply.Detail = []FieldError{{Loc: []string{"body", failure.Field}, Msg: failure.Message, Type: "value_error"}}
		}
	}
	_ = t.ReplyJSON(status, reply) // the host answers for a task that could not
}

// Stream is a streamed reply or a WebSocket. It outlives the task that opened
// it, and ends when its handle is closed or its client goes.
type Stream struct {
	Handle abi.Handle
	task   *Task
}

// Stream returns the stream with that handle.
func (t *Task) Stream(h abi.Handle) Stream { return Stream{Handle: h, task: t} }

// StreamEvents answers with a stream of server-sent events.
func (t *Task) StreamEvents() (Stream, error) { return t.StreamEventsFor("") }

// StreamEventsFor is [Task.StreamEvents] for a stream that ends with an owner.
func (t *Task) StreamEventsFor(owner abi.Handle) (Stream, error) {
	return t.ReplyStream(owner, "text/event-stream")
}

// ReplyStream answers with a stream of any content type, which ends with an owner.
func (t *Task) ReplyStream(owner abi.Handle, contentType string) (Stream, error) {
	return t.OpenStream(abi.StreamArgs{Owner: owner, Headers: streamHeaders(contentType)})
}

func streamHeaders(contentType string) map[string]string {
	return map[string]string{"Content-Type": contentType, "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
}

// AcceptWebSocket answers by upgrading the connection. The [Messages] handler
// of that name gets each message, with state. The stream ends with its owner.
func (t *Task) AcceptWebSocket(owner abi.Handle, handler string, state any) (Stream, error) {
	return t.upgrade(abi.WebSocketArgs{Handler: handler, Owner: owner}, state)
}

// AttachWebSocket is [Task.AcceptWebSocket] for a socket whose binary messages
// carry a process's stdin and output, without the plugin.
func (t *Task) AttachWebSocket(owner abi.Handle, to abi.Attach, handler string, state any) (Stream, error) {
	return t.upgrade(abi.WebSocketArgs{Handler: handler, Owner: owner, Attach: &to}, state)
}

// AcceptWebSocketWith is [Task.AcceptWebSocket] with all of the operation's arguments.
func (t *Task) AcceptWebSocketWith(args abi.WebSocketArgs, state any) (Stream, error) {
	return t.upgrade(args, state)
}

func (t *Task) upgrade(args abi.WebSocketArgs, state any) (_ Stream, err error) {
	if args.State, err = json.Marshal(state); err != nil {
		return Stream{}, err
	}
	return t.opened(Do(t, abi.ReplyWebSocket, args))
}

func (t *Task) opened(stream abi.HandleArgs, err error) (Stream, error) {
	t.replied = t.replied || err == nil
	return t.Stream(stream.Handle), err
}

// Send writes v as JSON: on a WebSocket, as one message.
func (s Stream) Send(v any) error { return s.send("", v, "") }

// Line writes v as one line of JSON.
func (s Stream) Line(v any) error { return s.send("", v, "\n") }

// Event writes a server-sent event whose data is v as JSON.
func (s Stream) Event(name string, v any) error { return s.send("event: "+name+"\ndata: ", v, "\n\n") }

func (s Stream) send(prefix string, v any, suffix string) error {
	body, splices, err := marshal(v)
	if err != nil {
		return err
	}
	payload := append(append([]byte(prefix), body...), suffix...)
	_, _, err = Exchange(s.task, abi.StreamSend, abi.SendArgs{Stream: s.Handle, Splices: splices}, payload)
	return err
}

// Close ends the stream.
func (s Stream) Close() error { return s.task.Close(s.Handle) }
