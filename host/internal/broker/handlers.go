package broker

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/guest"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

// A module cannot list its handlers. So each one that the manifest names is
// started on a spare instance whose operations all fail, and counts as missing
// if the module then does just what it does for a name that it cannot have.

const (
	// absentHandler is that name.
	absentHandler = "sandhost-no-such-handler"
	// trialTime and trialCalls end a trial. Turning a name down takes far less.
	trialTime  = 2 * time.Second
	trialCalls = 16
)

// trial is what a module did with one task.
type trial struct {
	calls [][]byte
	// status and body are those of its reply. Worked says that it did more than reply and log.
	status       int
	body         []byte
	worked, done bool
}

// handlerTester runs trials on one module.
type handlerTester struct {
	generation *generation
	timeout    time.Duration
	instance   *guest.Instance // nil until it is needed, and after a trial that did not end
	current    *trial
}

// checkHandlers reports each handler that the manifest names and the module lacks. The module must be loaded.
func (g *generation) checkHandlers() (err error) {
	tester := &handlerTester{generation: g, timeout: trialTime}
	defer tester.close()
	controls := map[bool]*trial{}
	for _, use := range g.Manifest.Handlers() {
		if controls[use.Request] == nil {
			controls[use.Request] = tester.run(manifest.HandlerUse{Name: absentHandler, Request: use.Request})
		}
		if control := controls[use.Request]; control.refuses() && tester.run(use).sameAs(control, use.Name) {
			err = errors.Join(err, fmt.Errorf("plugin %q: the module has no handler %q, which %s names in plugin.toml", g.Name, use.Name, use.Origin))
		}
	}
	return err
}

// refuses reports whether the trial of absentHandler can be told from a real handler's failure.
func (t *trial) refuses() bool {
	saysName := slices.ContainsFunc(t.calls, func(call []byte) bool { return bytes.Contains(call, []byte(absentHandler)) })
	return t.done && (t.status == http.StatusNotImplemented || !t.worked && saysName && (t.status == 0 || t.status == http.StatusNotFound))
}

func (t *trial) sameAs(control *trial, name string) bool {
	return slices.EqualFunc(t.calls, control.calls, func(call, controlCall []byte) bool {
		return bytes.Equal(call, bytes.ReplaceAll(controlCall, []byte(absentHandler), []byte(name)))
	})
}

func (h *handlerTester) run(use manifest.HandlerUse) *trial {
	g := h.generation
	h.current = &trial{}
	if h.instance == nil {
		var err error
		h.instance, err = g.module.Instantiate(guest.Options{
			Memory: uint64(g.Limits.Memory), Timeout: h.timeout, Call: h.answer, Log: slog.New(slog.DiscardHandler),
		})
		if err != nil || !h.deliver(abi.Event{Type: abi.EventInit}, g.Settings) {
			h.close()
			return &trial{}
		}
	}
	event, input := abi.Event{Type: abi.EventTask, Task: 1, Handler: use.Name, Fired: &abi.Fired{Index: abi.TimedOut}}, []byte(nil)
	if use.Request {
		event.Fired, event.Request, input = nil, &abi.Request{}, []byte("{}")
	}
	if !h.deliver(event, input) || !h.current.done {
		h.close()
	}
	return h.current
}

func (h *handlerTester) deliver(event abi.Event, payload []byte) (ok bool) {
	frame, err := abi.EncodeFrame(event, payload)
	return err == nil && h.instance.Deliver(frame) == nil
}

func (h *handlerTester) answer(frame []byte) []byte {
	t := h.current
	if t.calls = append(t.calls, frame); len(t.calls) > trialCalls {
		panic(errors.New("the trial is over")) // unwinds the guest, which may be in a loop
	}
	var call abi.Call[json.RawMessage]
	payload, _ := abi.DecodeFrame(frame, &call) // a bad frame fails like any operation
	result := abi.Result[abi.None]{OK: &abi.None{}}
	switch call.Op {
	case string(abi.ReplySend):
		reply := abi.ReplyArgs{Status: http.StatusOK}
		_ = json.Unmarshal(call.Args, &reply) // likewise
		t.status, t.body = reply.Status, bytes.Clone(payload)
	case string(abi.TaskDone):
		t.done = true
	case string(abi.TaskLog):
	default:
		t.worked = true
		result = abi.Result[abi.None]{Error: &abi.Error{Code: abi.CodeUnavailable, Message: "the plugin is only being checked"}}
	}
	encoded, _ := abi.EncodeFrame(result, nil) // it is the ABI's own type
	return encoded
}

func (h *handlerTester) close() {
	if h.instance != nil {
		h.instance.Close()
		h.instance = nil
	}
}
