package pdktest

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

var errCancelled = abi.Errorf(abi.CodeCancelled, "the client has gone")

// task is one run of a handler.
type task struct {
	host     *Host
	instance *pdk.Instance
	id       uint64
	node     *node
	reply    *Reply // nil if nobody asked
	detached bool
	sessions []*session
}

func (h *Host) newTask() *task {
	t := &task{host: h, instance: h.instance, node: h.attach(h.root, "task", nil)}
	t.id = h.counter
	h.tasks[t.id] = t
	return t
}

func (t *task) start(event abi.Event, input []byte) {
	event.Type, event.Task = abi.EventTask, t.id
	t.host.schedule(func() bool {
		t.host.deliver(t.instance, event, input)
		return true
	}, nil)
}

func (t *task) cancelled() bool {
	return t.reply != nil && t.reply.gone && !t.reply.Answered() && !t.detached
}

// Call runs a route's or language's handler, and lets time pass until it has
// replied or begun a stream. The input is JSON text, or a value to encode.
func (h *Host) Call(handler string, input any) *Reply {
	h.t.Helper()
	return h.Start(handler, input).Wait()
}

// Start is [Host.Call] with no time passing, so that the test can act while the
// handler waits.
func (h *Host) Start(handler string, input any) *Reply {
	h.t.Helper()
	t := h.newTask()
	t.reply = &Reply{host: h, handler: handler}
	t.start(abi.Event{Handler: handler, Request: new(h.Request)}, h.encode(input))
	h.settle()
	return t.reply
}

// Load runs a subscription handler as the manifest's on_load does.
func (h *Host) Load(handler string) {
	h.t.Helper()
	h.newTask().start(abi.Event{Handler: handler, Fired: &abi.Fired{Index: abi.TimedOut}}, nil)
	h.settle()
}

func taskDone(c *call, _ abi.None) (abi.None, error) {
	h := c.host
	delete(h.tasks, c.id)
	h.startRescues(c.task)
	h.close(c.node)
	for _, s := range c.sessions {
		h.leave(s)
	}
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
