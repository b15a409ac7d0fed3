package pdktest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

// Reply is the client's end of a request. It fills in as the plugin answers.
type Reply struct {
	// Status is 0 until the plugin answers, and 101 for a WebSocket.
	Status  int
	Headers map[string]string
	// Body has its splices resolved. For a stream it is all that came so far.
	Body []byte
	// Messages holds what the plugin has sent on a WebSocket.
	Messages []string

	host    *Host
	handler string
	gone    bool

	stream   *node
	framing  abi.Framing
	sentAt   int64
	pipes    []func()   // each sends the rest of its log, and ends its pipe
	session  *session   // which the stream keeps in use
	message  *abi.Event // describes the task for each WebSocket message
	attached *attached
	feed     func(message string) (taken bool)
	reading  *task // that of the latest message
}

// Answered reports whether the plugin has replied, or begun a stream.
func (r *Reply) Answered() bool { return r.Status != 0 }

// Wait lets time pass until the plugin has answered.
func (r *Reply) Wait() *Reply {
	r.host.t.Helper()
	r.host.runUntil("the reply of handler "+r.handler, r.Answered)
	return r
}

// Disconnect makes the client go away.
func (r *Reply) Disconnect() {
	r.host.t.Helper()
	if r.gone = true; r.stream != nil {
		r.host.close(r.stream)
	}
	r.host.settle()
}

// Envelope is the usual shape of a JSON reply.
type Envelope struct {
	Success bool            `json:"success"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data"`
	Hint    string          `json:"hint"`
}

// Envelope waits for the reply and decodes it.
func (r *Reply) Envelope() (e Envelope) {
	r.host.t.Helper()
	if err := json.Unmarshal(r.Wait().Body, &e); err != nil {
		r.host.t.Fatalf("handler %q replied %d %q, which is no envelope: %v", r.handler, r.Status, r.Body, err)
	}
	return e
}

// OK ends the test unless the reply is a success, and decodes its "data" into
// the value that data points to, unless that is nil.
func (r *Reply) OK(data any) *Reply {
	r.host.t.Helper()
	e := r.Envelope()
	if r.Status >= 300 || !e.Success {
		r.host.t.Fatalf("handler %q replied %d %s, want success", r.handler, r.Status, r.Body)
	}
	if data != nil {
		if err := json.Unmarshal(e.Data, data); err != nil {
			r.host.t.Fatalf("handler %q replied %s: %v", r.handler, e.Data, err)
		}
	}
	return r
}

// Fails fails the test unless the reply has that status, and text in its message.
func (r *Reply) Fails(status int, text string) *Reply {
	r.host.t.Helper()
	if e := r.Envelope(); r.Status != status || e.Success || !strings.Contains(e.Message, text) {
		r.host.t.Errorf("handler %q replied %d %s, want a failure with %d and %q", r.handler, r.Status, r.Body, status, text)
	}
	return r
}

// begin gives the task's request its one answer.
func (t *task) begin(status int, headers map[string]string) error {
	switch status = cmp.Or(status, 200); {
	case status < 200 || status > 599:
		return malformed{fmt.Errorf("a status is from 200 to 599, not %d", status)}
	case t.reply == nil:
		return abi.Errorf(abi.CodeInvalid, "this task has no request to reply to")
	case t.reply.Answered():
		return abi.Errorf(abi.CodeConflict, "this task has replied already")
	case t.reply.gone:
		return errCancelled
	}
	t.reply.Status, t.reply.Headers, t.reply.host = status, headers, t.host // the task may have entered another sandbox
	return nil
}

func replySend(c *call, args abi.ReplyArgs) (abi.None, error) {
	body, err := c.host.splice(c.payload, args.Splices)
	if err == nil {
		err = c.begin(args.Status, args.Headers)
	}
	if err == nil {
		c.reply.Body = body
	}
	return abi.None{}, err
}
