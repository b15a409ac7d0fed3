package conformance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/sandhost/sandhost/abi"
)

const (
	// goodCalls is how many of a task's operations can succeed. No real process
	// is behind them, so a handler that waits for one's answer needs a way out.
	goodCalls = 40
	// maxCalls is how many calls a task gets before it counts as endless.
	maxCalls = 1000
	// firstPending starts the kit's own pending numbers, far from the fake host's.
	firstPending = 1 << 44
)

// answer passes a call frame to the fake host, and returns its result as the script wants it.
func (r *run) answer(frame []byte) []byte {
	r.calls++
	var head abi.Call[json.RawMessage]
	payload, _ := abi.DecodeFrame(frame, &head) // the fake host reports a bad frame
	if r.budget--; r.budget < 0 {
		keepFirst(&r.fault, "it was still calling (%.64q) after %d calls; a task must give up when its operations keep failing", head.Op, maxCalls)
		panic(r.fault) // unwinds the guest, which may be in a loop
	}
	if r.fake == nil {
		keepFirst(&r.kit.initCall, "it called %.64q; every operation needs a task, and there is none yet", head.Op)
		return failure(abi.CodeBadHandle, "no task is running")
	}
	t, c := r.tasks[head.Task], call{op: head.Op, args: head.Args, payload: payload}
	if t == nil {
		return r.fake.Answer(frame)
	}
	t.calls = append(t.calls, c)
	r.checkApart(t, c)
	r.checkReply(t, c)
	result := r.fake.Answer(frame)
	var outcome abi.Result[json.RawMessage]
	_, _ = abi.DecodeFrame(result, &outcome) // the fake host's frames are well formed
	switch {
	case c.op == string(abi.TaskDone) && outcome.OK != nil:
		delete(r.tasks, head.Task)
	case outcome.OK != nil:
		r.notePromise(c, *outcome.OK)
	}
	if r.tasks[head.Task] != nil {
		result = r.pace(abi.Event{Type: abi.EventResult, Task: head.Task, Pending: outcome.Pending}, result)
	}
	return r.toGuest(t, result)
}

// pace makes a result pending or immediate, as the script says. The head is
// that of the result's event, with no number unless the fake host gave one.
func (r *run) pace(head abi.Event, result []byte) []byte {
	switch {
	case r.pending && head.Pending == 0:
		r.counter++
		head.Pending = firstPending + r.counter
		r.queue = append(r.queue, event{head, result})
		result, _ = abi.EncodeFrame(abi.Result[abi.None]{Pending: head.Pending}, nil) // cannot fail
	case head.Pending == 0:
		return result
	case !r.pending:
		// If another task must run first, the operation stays pending.
		for waiting := true; waiting; {
			waiting = len(r.queue) == 0 && r.fake.Step()
		}
		if i := slices.IndexFunc(r.queue, func(e event) bool { return e.Pending == head.Pending }); i >= 0 {
			return r.take(i).payload
		}
	}
	r.awaited = append(r.awaited, head)
	return result
}

// refuse fails the operations that the script says must fail.
func (r *run) refuse(op string, id uint64) error {
	t := r.tasks[id]
	spared := slices.Contains([]string{string(abi.TaskDone), string(abi.ReplySend), string(abi.ReplyStream), string(abi.ReplyWebSocket)}, op)
	if t == nil || spared || !r.failing && len(t.calls) <= goodCalls {
		return nil
	}
	return abi.Errorf(abi.CodeIO, "the conformance kit fails %s for %s", op, t.tag)
}

// notePromise remembers the handler of a subscription or WebSocket, so that it
// gets a task even if nothing in the fake host starts one.
func (r *run) notePromise(c call, result []byte) {
	switch c.op {
	case string(abi.Subscribe):
		var args abi.SubscribeArgs
		_ = json.Unmarshal(c.args, &args) // the fake host has taken them
		fired := abi.Event{State: args.State, Fired: &abi.Fired{Closed: true}}
		if len(args.For) == 0 {
			fired.Fired = &abi.Fired{Index: abi.TimedOut}
		}
		r.promised = append(r.promised, job{handler: args.Handler, origin: "a subscription", event: fired, input: constant(nil)})
	case string(abi.ReplyWebSocket):
		var args abi.WebSocketArgs
		var stream abi.HandleArgs
		_, _ = json.Unmarshal(c.args, &args), json.Unmarshal(result, &stream) // likewise
		message := abi.Event{State: args.State, Stream: stream.Handle}
		r.promised = append(r.promised, job{handler: args.Handler, origin: "a WebSocket", event: message, input: constant([]byte("{}"))})
	}
}

// ownedText matches a task's tag, or a handle of the fake host.
var ownedText = regexp.MustCompile(`zq\d+qz|(session|proc|log|lock|dir|sock|watch|sub|stream)-\d+`)

// toGuest readies a frame for the guest. The task may be nil.
func (r *run) toGuest(t *task, frame []byte) []byte {
	if r.apart && t != nil {
		for _, text := range ownedText.FindAll(frame, -1) {
			t.given[string(text)] = true
		}
	}
	if !r.future {
		return frame
	}
	head, payload, _ := bytes.Cut(frame, []byte("\n"))
	if bytes.HasPrefix(head, []byte(`{"type":"`+abi.EventResult)) {
		payload = r.toGuest(nil, payload) // which is itself a frame
	}
	return slices.Concat(addFutureFields(head), []byte("\n"), payload)
}

// checkApart finds a tag or handle in a call that the task was never given.
func (r *run) checkApart(t *task, c call) {
	if !r.apart {
		return
	}
	for _, text := range ownedText.FindAll(slices.Concat(c.args, []byte(" "), c.payload), -1) {
		// A guest may cut or extend a text, so only what another task has in full counts.
		hasIt := func(other *task) bool { return other.given[string(text)] }
		if !hasIt(t) && slices.ContainsFunc(r.started, hasIt) {
			keepFirst(&r.fault, "a task of handler %q called %s with another task's input, handle or error; keep state by task, and match results by their pending number", t.handler, c.op)
		}
	}
}

func failure(code abi.Code, message string) []byte {
	frame, _ := abi.EncodeFrame(abi.Result[abi.None]{Error: &abi.Error{Code: code, Message: message}}, nil) // cannot fail
	return frame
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
