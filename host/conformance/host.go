package conformance

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/guest"
)

const (
	// goodCalls is how many of a task's operations can succeed. No real process
	// is behind them, so a handler that waits for one's answer needs a way out.
	goodCalls = 40
	// maxCalls is how many calls a task gets before it counts as endless.
	maxCalls = 1000
	// firstNumber makes task and pending numbers too large for 32 bits, as a
	// server's become in time.
	firstNumber = 1 << 40
)

// script says how a host answers. Replies and task.done work in every script.
type script struct {
	failing bool // operations fail
	pending bool // each is pending first
	future  bool // frames have fields from a later release
	memory  uint64
}

func (s script) String() string {
	switch {
	case s.failing && s.pending:
		return "each operation is pending and then fails"
	case s.failing:
		return "each operation fails at once"
	case s.pending:
		return "each operation is pending and then succeeds"
	}
	return "each operation succeeds at once"
}

// host is one instance, and the scripted server around it.
type host struct {
	script
	kit      *kit
	guest    *guest.Instance
	ready    bool // init is over
	counter  uint64
	budget   int // calls left
	calls    int
	tasks    map[uint64]*task
	queue    []completion
	sessions map[abi.Handle]abi.Session
	fault    error
}

// task is what the host has seen of one run of a handler.
type task struct {
	job
	id uint64
	// tag is in the task's input, handles and errors, and in no other task's.
	tag    string
	calls  []call
	status int // of its reply; 0 until then
	done   bool
	// sequels are the tasks that its subscriptions and WebSockets would start.
	sequels []job
}

type call struct {
	op            string
	args, payload []byte
}

// completion is the result of a pending operation, yet to be delivered.
type completion struct {
	task    *task
	pending uint64
	result  []byte
}

var tagPattern = regexp.MustCompile(`zq\d+qz`)

// withHost runs use on a new instance that has had its init event.
func (k *kit) withHost(s script, use func(*host) error) error {
	h := &host{script: s, kit: k, counter: firstNumber, budget: maxCalls, tasks: map[uint64]*task{}, sessions: map[abi.Handle]abi.Session{}}
	var err error
	h.guest, err = k.module.Instantiate(guest.Options{
		Memory: cmp.Or(s.memory, uint64(k.opts.Limits.Memory)), Timeout: time.Duration(k.opts.Limits.Time),
		Call: h.answer, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	defer h.guest.Close()
	if err := h.deliver("the init event", abi.Event{Type: abi.EventInit}, k.settings); err != nil {
		return err
	}
	h.ready = true
	return use(h)
}

// deliver sends an event, and returns what the guest has done wrong so far.
func (h *host) deliver(what string, event abi.Event, payload []byte) error {
	frame := h.frame(event, payload)
	began := time.Now()
	err := h.guest.Deliver(frame)
	if took := time.Since(began); took > h.kit.slowest {
		h.kit.slowest, h.kit.slowestEvent = took, what
	}
	if err != nil {
		keepFirst(&h.fault, "it crashed on %s (%w); %s must return 0 from every event", what, err, abi.EventExport)
	}
	return h.fault
}

func (h *host) frame(head any, payload []byte) []byte {
	frame, _ := abi.EncodeFrame(head, nil) // heads are the ABI's own types
	if h.future {
		frame = addFutureFields(frame)
	}
	return append(frame, payload...)
}

func (h *host) next() uint64 {
	h.counter++
	return h.counter
}

// start begins a task whose text inputs have padding more bytes than they need.
func (h *host) start(j job, padding int) (*task, error) {
	t := &task{job: j, id: h.next()}
	t.tag = cmp.Or(j.parentTag, fmt.Sprintf("zq%dqz", t.id-firstNumber))
	input, err := j.input(t.tag + strings.Repeat("x", padding))
	if err != nil {
		return nil, err
	}
	if h.future && j.language {
		input = addFutureFields(input)
	}
	h.tasks[t.id] = t
	h.budget = maxCalls * len(h.tasks)
	event := j.event
	event.Type, event.Task, event.Handler = abi.EventTask, t.id, j.handler
	return t, h.deliver(fmt.Sprintf("the start of handler %q", j.handler), event, input)
}

// finish completes pending operations until none is left, and checks that the
// tasks have ended. It takes the newest and the oldest by turns, so that neither
// a queue nor a stack will do for matching results to their calls.
func (h *host) finish(tasks ...*task) error {
	for newest := true; len(h.queue) > 0; newest = !newest {
		c := h.queue[0]
		if last := len(h.queue) - 1; newest {
			c, h.queue = h.queue[last], h.queue[:last]
		} else {
			h.queue = h.queue[1:]
		}
		if c.task.done {
			continue
		}
		event := abi.Event{Type: abi.EventResult, Task: c.task.id, Pending: c.pending}
		if err := h.deliver(fmt.Sprintf("a result for handler %q", c.task.handler), event, c.result); err != nil {
			return err
		}
	}
	for _, t := range tasks {
		switch {
		case !t.done:
			return fmt.Errorf("handler %q stopped with nothing pending; every task must end with task.done", t.handler)
		case t.event.Request != nil && t.status == 0:
			return fmt.Errorf("handler %q ended without a reply; a task that has a request must reply before task.done", t.handler)
		}
	}
	return nil
}

// run takes one task from its start to its end.
func (h *host) run(j job, padding int) (*task, error) {
	t, err := h.start(j, padding)
	if err != nil {
		return nil, err
	}
	return t, h.finish(t)
}

// answer turns a call frame into a result frame.
func (h *host) answer(frame []byte) []byte {
	h.calls++
	var head abi.Call[json.RawMessage]
	payload, err := abi.DecodeFrame(frame, &head)
	if h.budget--; h.budget < 0 {
		keepFirst(&h.fault, "it was still calling (%.64q) after %d calls; a task must give up when its operations keep failing", head.Op, maxCalls)
		panic(h.fault) // unwinds the guest, which may be in a loop
	}
	perform, t := operations[head.Op], h.tasks[head.Task]
	switch {
	case !h.ready:
		keepFirst(&h.kit.initCall, "it called %.64q; every operation needs a task, and there is none yet", head.Op)
		return h.failure(abi.Errorf(abi.CodeBadHandle, "no task is running"))
	case len(frame) > abi.MaxFrame:
		return h.refuse(abi.CodeLimit, "it sent more than the %d bytes that a frame may have", abi.MaxFrame)
	case err != nil:
		return h.refuse(abi.CodeInvalid, "it sent %.80q; %v", frame, err)
	case perform == nil:
		return h.refuse(abi.CodeUnsupported, "it called %.64q, which is no operation of ABI %d", head.Op, abi.Version)
	case t == nil:
		return h.refuse(abi.CodeBadHandle, "it called %s for task %d, which is not running; a call names a task that has started and not yet called task.done", head.Op, head.Task)
	}
	c := call{op: head.Op, args: head.Args, payload: payload}
	t.calls = append(t.calls, c)
	h.checkTags(t, c)
	out, err := perform(h, t, c)
	if bad, ok := errors.AsType[malformed](err); ok {
		return h.refuse(abi.CodeInvalid, "handler %q called %s with %.120s: %v", t.handler, c.op, c.args, bad)
	}
	result := h.frame(abi.Result[any]{OK: &out}, nil)
	if err != nil {
		result = h.failure(err)
	}
	if !h.pending || t.done {
		return result
	}
	h.queue = append(h.queue, completion{task: t, pending: h.next(), result: result})
	return h.frame(abi.Result[abi.None]{Pending: h.counter}, nil)
}

func (h *host) checkTags(t *task, c call) {
	for _, text := range [][]byte{c.args, c.payload} {
		// Tags lead their texts, and a search of all the padding would be slow.
		for _, tag := range tagPattern.FindAll(text[:min(len(text), 4<<10)], -1) {
			if string(tag) != t.tag {
				keepFirst(&h.fault, "a task of handler %q called %s with another task's input, handle or error; keep state by task, and match results by their pending number", t.handler, c.op)
			}
		}
	}
}

// refuse answers a frame that no guest should send.
func (h *host) refuse(code abi.Code, format string, args ...any) []byte {
	keepFirst(&h.kit.badFrame, format, args...)
	return h.failure(abi.Errorf(code, format, args...))
}

func (h *host) failure(err error) []byte {
	return h.frame(abi.Result[abi.None]{Error: &abi.Error{Code: abi.CodeOf(err), Message: err.Error()}}, nil)
}

// addFutureFields puts an unknown member into a JSON object, and into those of
// its members that the ABI defines as objects.
func addFutureFields(object []byte) []byte {
	const member = `"added_later":{"list":[1.5,"}",null]}`
	for _, opening := range []string{`"request":{`, `"fired":{`, `"ok":{`, `"error":{`, `{`} {
		if before, after, found := bytes.Cut(object, []byte(opening)); found {
			comma := ","
			if bytes.HasPrefix(after, []byte("}")) {
				comma = ""
			}
			object = fmt.Appendf(nil, "%s%s%s%s%s", before, opening, member, comma, after)
		}
	}
	return object
}
