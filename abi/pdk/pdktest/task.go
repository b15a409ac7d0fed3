package pdktest

import (
	"github.com/sandhost/sandhost/abi"
)

var errCancelled = abi.Errorf(abi.CodeCancelled, "the client has gone")

// task is one run of a handler.
type task struct {
	form     []Part // what is left of its request's form; nil if it has none
	host     *Host
	instance instance
	id       uint64
	handler  string
	node     *node
	reply    *Reply // nil if nobody asked
	body     []byte // streamed or decoded from base64; nil if there is none, or it is used up
	awaited  int    // counts the pending operations
	detached bool
	sessions []*session
	// user is who it has chosen to be in the sandbox userIn.
	user   string
	userIn *Host
}

func (h *Host) newTask() *task {
	h.wake()
	t := &task{host: h, instance: h.instance, node: h.attach(h.root, "task", nil)}
	t.id, t.form, h.form = firstNumber+h.counter, h.form, nil
	h.tasks[t.id] = t
	return t
}

func (t *task) start(event abi.Event, input []byte) {
	event.Type, event.Task, t.handler = abi.EventTask, t.id, event.Handler
	event.Principal = new(t.host.principal())
	t.host.schedule(func() bool {
		t.host.deliver(t.instance, event, input)
		return true
	}, nil)
}

func (t *task) cancelled() bool {
	return t.reply != nil && t.reply.gone && !t.reply.Answered() && !t.detached
}

// takeBody returns the request's body, which one operation may use.
func (t *task) takeBody() ([]byte, error) {
	body := t.body
	if t.body = nil; body == nil {
		return nil, abi.Errorf(abi.CodeInvalid, `this task has no streamed body left; its route needs a "body" key in plugin.toml, and a test gives one with Upload`)
	}
	return body, nil
}

// Call makes a request, and lets time pass until the handler has replied or
// begun a stream. The target is a handler's name, which stands for its first
// route or else its tool, or a route such as "GET /v1/jobs/{id}".
//
// The input is JSON text, or a value to encode, with the path and query
// parameters among its fields. It gets the schema's defaults, or a reply of 422.
// As a struct cannot leave a field out, a zero that the schema refuses counts as
// absent. An [abi.CodeRequest] reaches a language's handler unchecked, as it
// does from /v1/code/execute.
func (h *Host) Call(target string, input any) *Reply {
	h.t.Helper()
	return h.Start(target, input).Wait()
}

// Start is [Host.Call] with no time passing, so that the test can act while the
// handler waits.
func (h *Host) Start(target string, input any) *Reply {
	h.t.Helper()
	return h.request(target, input, nil)
}

// Upload is [Host.Call] for a route whose body is streamed.
func (h *Host) Upload(target string, input any, body []byte) *Reply {
	h.t.Helper()
	return h.request(target, input, append([]byte{}, body...)).Wait()
}

// Load runs a subscription handler as the manifest's on_load does.
func (h *Host) Load(handler string) {
	h.t.Helper()
	h.StartEvent(abi.Event{Handler: handler, Fired: &abi.Fired{Index: abi.TimedOut}}, nil, nil)
}

// StartEvent starts a task from its event, with input that is not checked, and
// a streamed body unless that is nil. It returns the task's number, and its
// reply if the event has a request.
func (h *Host) StartEvent(event abi.Event, input, body []byte) (uint64, *Reply) {
	h.t.Helper()
	t := h.newTask()
	if t.body = body; event.Request != nil {
		t.reply = &Reply{host: h, handler: event.Handler}
	}
	t.start(event, input)
	h.settle()
	return t.id, t.reply
}

// leaveSandbox closes what the task owns, and ends its use of sessions.
func (t *task) leaveSandbox() {
	t.host.startRescues(t)
	t.host.close(t.node)
	for _, s := range t.sessions {
		t.host.leave(s)
	}
	t.sessions = nil
}

func taskDone(c *call, _ abi.None) (abi.None, error) {
	h := c.host
	delete(h.tasks, c.id)
	c.leaveSandbox()
	if r := c.reply; r != nil && !r.Answered() && !r.gone {
		h.t.Errorf("pdktest: handler %q ended without a reply", r.handler)
		r.Status = 500
	}
	return abi.None{}, nil
}

func taskDetach(c *call, _ abi.None) (abi.None, error) {
	if c.cancelled() {
		return abi.None{}, errCancelled
	}
	c.detached = true
	return abi.None{}, nil
}

func taskLog(c *call, line abi.LogLine) (abi.None, error) {
	c.host.logged = append(c.host.logged, line)
	c.host.t.Logf("plugin: %s: %s", line.Level, line.Message)
	return abi.None{}, nil
}
