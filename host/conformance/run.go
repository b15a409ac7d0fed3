package conformance

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
	"github.com/sandhost/sandhost/host/internal/guest"
)

// script says how a run treats operations. Replies and task.done work in every script.
type script struct {
	failing bool // operations fail
	pending bool // each is pending first
	future  bool // frames have fields from a later release
	apart   bool // a task may use only the texts and handles that it was given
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

// run is one instance of the module, connected to one fake host.
type run struct {
	script
	kit   *kit
	guest *guest.Instance
	fake  *pdktest.Host // nil until init is over

	// queue holds the events that the guest has yet to get.
	queue []event
	// awaited holds the results that the guest was told are pending, oldest first.
	awaited []abi.Event
	tasks   map[uint64]*task // those that have not ended
	started []*task
	// promised holds the handlers that subscriptions and WebSockets have named.
	promised []job
	// followed says which of those have had their one task.
	followed map[string]bool

	counter uint64
	budget  int // calls left
	calls   int
	fault   error
}

// task is what the kit has seen of one run of a handler.
type task struct {
	job
	reply *pdktest.Reply // nil if it has no request
	calls []call
	// tag is in the task's input and scripted errors, and in no other task's.
	tag string
	// given holds the tags and handles in the frames that it has received.
	given map[string]bool
}

// status is that of the task's reply, or 0.
func (t *task) status() int {
	if t.reply == nil {
		return 0
	}
	return t.reply.Status
}

type call struct {
	op            string
	args, payload []byte
}

type event struct {
	abi.Event
	payload []byte
}

// withRun calls use with a new instance that has had its init event.
func (k *kit) withRun(s script, use func(*run) error) error {
	r := &run{script: s, kit: k, budget: maxCalls, tasks: map[uint64]*task{}, followed: map[string]bool{}}
	var err error
	r.guest, err = k.module.Instantiate(guest.Options{
		Memory: cmp.Or(s.memory, uint64(k.opts.Limits.Memory)), Timeout: time.Duration(k.opts.Limits.Time),
		Call: r.answer, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	defer r.guest.Close()
	fake := r.newFake()
	first := r.take(0)
	if err := r.deliver("the init event", first.Event, first.payload); err != nil {
		return err
	}
	r.fake = fake
	return use(r)
}

// enqueue takes an event from the fake host.
func (r *run) enqueue(frame []byte) (err error) {
	var e event
	e.payload, err = abi.DecodeFrame(frame, &e.Event)
	r.queue = append(r.queue, e)
	return err
}

func (r *run) take(i int) event {
	e := r.queue[i]
	r.queue = slices.Delete(r.queue, i, i+1)
	return e
}

// deliver sends an event, and returns what the guest has done wrong so far.
func (r *run) deliver(what string, head abi.Event, payload []byte) error {
	frame, _ := abi.EncodeFrame(head, payload) // the head is the ABI's own type
	began := time.Now()
	err := r.guest.Deliver(r.toGuest(r.tasks[head.Task], frame))
	if took := time.Since(began); took > r.kit.slowest {
		r.kit.slowest, r.kit.slowestEvent = took, what
	}
	if err != nil {
		keepFirst(&r.fault, "it crashed on %s (%w); %s must return 0 from every event", what, err, abi.EventExport)
	}
	return r.fault
}

func (r *run) newTask(j job) *task {
	r.counter++
	t := &task{job: j, tag: fmt.Sprintf("zq%dqz", r.counter), given: map[string]bool{}}
	r.started = append(r.started, t)
	return t
}

// start begins a task whose text inputs have padding more bytes than they need.
func (r *run) start(j job, padding int) (*task, error) {
	t := r.newTask(j)
	input, err := j.input(t.tag + strings.Repeat("x", padding))
	if err != nil {
		return nil, err
	}
	if r.future && j.language {
		input = addFutureFields(input)
	}
	r.furnish(t.tag)
	j.event.Handler = j.handler
	var id uint64
	id, t.reply = r.fake.StartEvent(j.event, input, j.body)
	return t, r.deliverStart(t, r.take(slices.IndexFunc(r.queue, func(e event) bool { return e.Task == id })))
}

func (r *run) deliverStart(t *task, e event) error {
	r.tasks[e.Task] = t
	r.budget = maxCalls * len(r.tasks)
	return r.deliver(fmt.Sprintf("the start of handler %q", t.handler), e.Event, e.payload)
}

// pass gives the guest an event from the queue, if it is still wanted.
func (r *run) pass(e event) error {
	if e.Type == abi.EventResult {
		before := len(r.awaited)
		r.awaited = slices.DeleteFunc(r.awaited, func(other abi.Event) bool { return other.Pending == e.Pending })
		if t := r.tasks[e.Task]; t != nil && len(r.awaited) < before {
			return r.deliver(fmt.Sprintf("a result for handler %q", t.handler), e.Event, e.payload)
		}
		return nil
	}
	// A subscription may renew itself for ever, so only its first task runs.
	if r.followed[e.Handler] {
		done, _ := abi.EncodeFrame(abi.Call[abi.None]{Op: string(abi.TaskDone), Task: e.Task}, nil) // cannot fail
		r.fake.Answer(done)
		return nil
	}
	r.followed[e.Handler] = true
	return r.deliverStart(r.newTask(job{handler: e.Handler, origin: "a subscription"}), e)
}

// finish goes on until nothing is left to happen, and checks that every task has ended.
func (r *run) finish() (err error) {
	for newest := true; err == nil; newest = !newest {
		switch {
		case len(r.queue) > 0 && newest:
			// The newest and the oldest go by turns, so that neither a queue nor a
			// stack will do for matching results to their calls.
			err = r.pass(r.take(len(r.queue) - 1))
		case len(r.queue) > 0:
			err = r.pass(r.take(0))
		case r.fake.Step():
		case len(r.awaited) > 0:
			// What the guest waits for would take a real client or process.
			err = r.pass(event{r.awaited[0], failure(abi.CodeCancelled, "the conformance kit has nothing more to give")})
		case len(r.promised) > 0:
			j := r.promised[0]
			if r.promised = r.promised[1:]; !r.followed[j.handler] {
				r.followed[j.handler] = true
				_, err = r.start(j, 0)
			}
		default:
			for _, t := range r.tasks {
				return fmt.Errorf("handler %q stopped with nothing pending; every task must end with task.done", t.handler)
			}
			return nil
		}
	}
	return err
}

// complete takes one task, and those that it leads to, from start to end.
func (r *run) complete(j job, padding int) (*task, error) {
	r.started = nil
	t, err := r.start(j, padding)
	if err != nil {
		return nil, err
	}
	return t, r.finish()
}
