package pdk

import (
	"encoding/json"
	"fmt"
	"iter"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/internal/quickjson"
)

// Instance runs the registered handlers against a host. A plugin's module has
// one and never touches it; it is exported for hosts that tests supply.
type Instance struct {
	// Clock is what [Task.Date] and [Task.Now] read. It starts as [time.Now].
	Clock func() time.Time

	call  func(frame []byte) []byte
	tasks map[uint64]*Task
	idle  []*worker
	// buffer is where calls are encoded, and event where events are decoded.
	buffer [4 << 10]byte
	event  abi.Event
}

// maxIdleWorkers bounds the coroutines that are kept for later tasks.
const maxIdleWorkers = 32

// worker is a coroutine that runs one task after another, because growing a
// new stack for each would take longer than most tasks do.
type worker struct {
	task    *Task
	resume  func() (struct{}, bool)
	suspend func(struct{}) bool
}

func (in *Instance) takeWorker() *worker {
	if last := len(in.idle) - 1; last >= 0 {
		w := in.idle[last]
		in.idle = in.idle[:last]
		return w
	}
	w := &worker{}
	w.resume, _ = iter.Pull(func(suspend func(struct{}) bool) {
		w.suspend = suspend
		for {
			w.task.run()
			if w.task = nil; len(in.idle) == maxIdleWorkers {
				return
			}
			in.idle = append(in.idle, w)
			suspend(struct{}{})
		}
	})
	return w
}

// NewInstance returns an instance whose operations go to call, which answers
// an [abi.Call] frame with an [abi.Result] frame, and keeps neither.
func NewInstance(call func(frame []byte) []byte) *Instance {
	return &Instance{Clock: time.Now, call: call, tasks: map[uint64]*Task{}}
}

// Handle takes one event frame for good, and returns when the task that it
// concerns has ended or is waiting on the host.
func (in *Instance) Handle(frame []byte) error {
	in.event = abi.Event{}
	event := &in.event
	payload, err := quickjson.TakeLine(frame, event)
	if err != nil {
		return err
	}
	switch event.Type {
	case abi.EventInit:
		if settings != nil {
			return json.Unmarshal(payload, settings)
		}
	case abi.EventTask:
		t := &Task{instance: in, event: *event, input: payload, worker: in.takeWorker()}
		t.callMiddle = `","task":` + strconv.FormatUint(event.Task, 10) + `,"args":`
		in.tasks[event.Task], t.worker.task = t, t
		t.worker.resume()
	case abi.EventResult:
		if t := in.tasks[event.Task]; t != nil {
			t.result, t.event.Frozen = payload, event.Frozen
			t.worker.resume()
		}
	}
	return nil
}

func (t *Task) run() {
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
