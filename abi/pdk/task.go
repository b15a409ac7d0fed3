package pdk

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/internal/quickjson"
)

// Task is one run of a handler: a request, a subscription that fired, or a
// WebSocket message. What it owns is closed when the handler returns.
type Task struct {
	// Message and Hint fill those fields of the reply.
	Message, Hint string

	instance *Instance
	event    abi.Event
	input    []byte
	replied  bool
	events   abi.Handle // the stream of [Task.BeginEvents]

	// callMiddle is what each [abi.Call] has between the operation and its arguments.
	callMiddle string
	worker     *worker
	result     []byte
}

// Exchange performs any operation of the ABI, and returns its result and that
// result's payload. The other calls in this package are built on it.
func Exchange[Args, Out any](t *Task, op abi.Op[Args, Out], args Args, payload []byte) (Out, []byte, error) {
	call := &struct { // one allocation for both
		args Args
		out  Out
	}{args: args}
	payload, err := t.exchange(string(op), &call.args, &call.out, payload)
	return call.out, payload, err
}

// exchange leaves *out zero if it fails.
func (t *Task) exchange(op string, args, out any, payload []byte) ([]byte, error) {
	frame := append(append(append(t.instance.buffer[:0], `{"op":"`...), op...), t.callMiddle...)
	frame, err := quickjson.Append(frame, args)
	if err != nil {
		return nil, err
	}
	for frame = t.instance.call(append(append(frame, '}', '\n'), payload...)); ; frame, t.result = t.result, nil {
		// Nearly every [abi.Result] begins in one of these two ways.
		if body, ok := bytes.CutPrefix(frame, []byte(`{"ok":`)); ok {
			if payload, ok = quickjson.TakeFirst(body, out, "}\n"); ok {
				return payload, nil
			}
			reflect.ValueOf(out).Elem().SetZero()
		}
		if !bytes.HasPrefix(frame, []byte(`{"pending":`)) {
			if payload, pending, err := decodeResult(frame, out); !pending {
				return payload, err
			}
		}
		t.worker.suspend(struct{}{})
	}
}

func decodeResult(frame []byte, out any) (payload []byte, pending bool, err error) {
	var result abi.Result[json.RawMessage]
	switch payload, err = quickjson.TakeLine(frame, &result); {
	case err != nil:
		return nil, false, err
	case result.Error != nil:
		return nil, false, result.Error
	case result.OK != nil:
		if err := json.Unmarshal(*result.OK, out); err != nil {
			reflect.ValueOf(out).Elem().SetZero()
			return nil, false, err
		}
	}
	return payload, result.Pending != 0, nil
}

// Do is [Exchange] for an operation without payloads.
func Do[Args, Out any](t *Task, op abi.Op[Args, Out], args Args) (Out, error) {
	out, _, err := Exchange(t, op, args, nil)
	return out, err
}

func do[Args any](t *Task, op abi.Op[Args, abi.None], args Args) error {
	_, err := Do(t, op, args)
	return err
}

// Request describes the caller. It is empty for a task that has none.
func (t *Task) Request() abi.Request {
	if t.event.Request == nil {
		return abi.Request{}
	}
	return *t.event.Request
}

// Logf writes to the server's log at "debug", "info", "warn" or "error".
func (t *Task) Logf(level, format string, args ...any) {
	_ = do(t, abi.TaskLog, abi.LogLine{Level: level, Message: fmt.Sprintf(format, args...)}) // nowhere else to say it
}

// AddHint adds a sentence to the reply's hint, unless it is empty or there already.
func (t *Task) AddHint(sentence string) {
	if t.Hint == "" {
		t.Hint = sentence
	} else if !strings.Contains(t.Hint, sentence) {
		t.Hint += " " + sentence
	}
}

// Detach keeps the task's waits going if its client disconnects. Without it
// they fail with [abi.CodeCancelled].
func (t *Task) Detach() error { return do(t, abi.TaskDetach, abi.None{}) }

// Close closes a handle and all that it owns. One that is gone is no error.
func (t *Task) Close(h abi.Handle) error {
	if err := do(t, abi.HandleClose, abi.HandleArgs{Handle: h}); !Gone(err) {
		return err
	}
	return nil
}

// Move gives a handle another owner.
func (t *Task) Move(h, owner abi.Handle) error {
	return do(t, abi.HandleMove, abi.MoveArgs{Handle: h, Owner: owner})
}

// Lock waits its turn for the owner's lock of that name, for at most timeout
// unless that is 0. The lock is free again when the returned handle closes.
func (t *Task) Lock(owner abi.Handle, name string, timeout time.Duration) (abi.Handle, error) {
	lock, err := Do(t, abi.LockAcquire, abi.LockArgs{Owner: owner, Name: name, Timeout: Millis(timeout)})
	return lock.Handle, err
}

// Wait waits for the first condition to hold, for at most timeout unless that is 0.
func (t *Task) Wait(timeout time.Duration, conditions ...abi.Condition) (abi.Fired, error) {
	return Do(t, abi.Wait, abi.WaitArgs{For: conditions, Timeout: Millis(timeout)})
}

// Date is the time of day, for timestamps and ages. Unlike [time.Now], it
// follows the fake host's clock in a test.
func (t *Task) Date() time.Time { return t.instance.Clock() }

// Now is the time on the sandbox's clock, which stands still while the sandbox
// is frozen. Use it for deadlines, and [Task.Date] for dates.
func (t *Task) Now() time.Time {
	return t.Date().Add(-time.Duration(t.event.Frozen) * time.Millisecond)
}

// Until is [time.Until] on the clock of [Task.Now].
func (t *Task) Until(deadline time.Time) time.Duration { return deadline.Sub(t.Now()) }

// Since is [time.Since] on the clock of [Task.Now].
func (t *Task) Since(start time.Time) time.Duration { return t.Now().Sub(start) }

// Sleep suspends the task.
func (t *Task) Sleep(d time.Duration) error {
	_, err := t.Wait(max(d, time.Millisecond))
	return err
}

// Subscribe has the host run a [Subscription] handler with state, once, when
// the wait that args describes ends. No instance is held meanwhile.
func (t *Task) Subscribe(args abi.SubscribeArgs, state any) (abi.Handle, error) {
	var err error
	if args.State, err = quickjson.Append(nil, &state); err != nil {
		return "", err
	}
	subscription, err := Do(t, abi.Subscribe, args)
	return subscription.Handle, err
}

// Millis converts a duration for the ABI. It rounds up, as 0 means "never".
func Millis(d time.Duration) int64 { return int64((d + time.Millisecond - 1) / time.Millisecond) }

// Seconds converts a client's seconds to a duration of at most ten years.
func Seconds(s float64) time.Duration {
	const tenYears = 10 * 365 * 24 * 3600
	return time.Duration(math.Ceil(min(s, tenYears) * float64(time.Second)))
}

// CheckTimeout refuses a request's timeout in seconds if it is over a plugin's max_timeout setting, in milliseconds.
func CheckTimeout(plugin string, seconds int, maxMillis int64) error {
	if most := maxMillis / 1000; int64(seconds) > most {
		return Invalid("timeout", "must be at most %d, which is plugins.%s.config.max_timeout", most, plugin)
	}
	return nil
}

// Nonce returns 32 random hex digits.
func Nonce() string {
	const digits = "0123456789abcdef"
	var out [32]byte
	for half := range 2 {
		for i, bits := 0, rand.Uint64(); i < 16; i, bits = i+1, bits>>4 {
			out[half*16+i] = digits[bits&15]
		}
	}
	return string(out[:])
}
