package pdk

import (
	"fmt"
	"iter"
	"runtime/debug"

	"github.com/sandhost/sandhost/abi"
)

// Instance runs the registered handlers against a host. A plugin's module has
// one and never touches it; it is exported for hosts that tests supply.
type Instance struct {
	call  func(frame []byte) []byte
	tasks map[uint64]*Task
}

// NewInstance returns an instance whose operations go to call, which answers
// an [abi.Call] frame with an [abi.Result] frame.
func NewInstance(call func(frame []byte) []byte) *Instance {
	return &Instance{call: call, tasks: map[uint64]*Task{}}
}

// Handle takes one event frame, and returns when the task that it concerns
// has ended or is waiting on the host.
func (in *Instance) Handle(frame []byte) error {
	var event abi.Event
	payload, err := abi.DecodeFrame(frame, &event)
	if err != nil {
		return err
	}
	switch event.Type {
	case abi.EventInit:
		if settings != nil {
			return decode(payload, settings)
		}
	case abi.EventTask:
		t := &Task{instance: in, event: event, input: payload}
		t.resume, _ = iter.Pull(t.run)
		in.tasks[event.Task] = t
		t.resume()
	case abi.EventResult:
		if t := in.tasks[event.Task]; t != nil {
			t.result = payload
			t.resume()
		}
	}
	return nil
}

// run is the body of the task's coroutine.
func (t *Task) run(suspend func(struct{}) bool) {
	t.suspend = suspend
	if err := t.handle(); err != nil {
		t.report(err)
	}
	_ = do(t, abi.TaskDone, abi.None{}) // nobody is left to tell
	delete(t.instance.tasks, t.event.Task)
}

// handle turns a panic into an error, which spares the instance's other tasks.
func (t *Task) handle() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			t.Logf("error", "handler %q panicked: %v\n%s", t.event.Handler, cause, debug.Stack())
			err = fmt.Errorf("handler %q panicked: %v", t.event.Handler, cause)
		}
	}()
	run, ok := handlers[t.event.Handler]
	if !ok {
		return abi.Errorf(abi.CodeUnsupported, "the module has no handler %q", t.event.Handler)
	}
	return run(t)
}
