// Package pdk is the Go kit for writing Sandhost plugins.
//
// A plugin is a main package that registers its handlers in init:
//
//	func init() { pdk.Route("execute", execute) }
//	func main() {}
//
// Handlers are straight-line code. When one waits on the host, the kit
// suspends it and the instance serves other tasks, so a thousand waiting
// handlers cost a thousand small stacks. Only one handler runs at a time, and
// it is suspended only inside a [Task] call. Make those calls from the
// handler's own goroutine, and use [Task.Sleep] rather than the time package,
// whose timers stall the whole instance.
//
// Instances are interchangeable and may be replaced at any time. Keep what must
// last in a [Session] or the store, never in a global.
package pdk

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/internal/quickjson"
)

// What init functions have registered; constant afterwards.
var (
	handlers = map[string]func(*Task) error{}
	settings any
)

func register(name string, run func(*Task) error) {
	if _, taken := handlers[name]; taken {
		panic(fmt.Sprintf("pdk: handler %q is registered twice", name))
	}
	handlers[name] = run
}

// Settings has each instance decode the plugin's settings into v before its
// first task. Durations arrive as milliseconds, and sizes as bytes.
func Settings(v any) { settings = v }

// Route registers the handler of a route or language in plugin.toml. What it
// returns becomes the "data" of the reply, unless it has replied by itself.
func Route[In, Out any](name string, handle func(*Task, In) (Out, error)) {
	register(name, func(t *Task) error {
		var in In
		if err := decode(t.input, &in); err != nil {
			return Fail(422, "the request does not fit handler %q: %v", name, err)
		}
		t.input = nil
		out, err := handle(t, in)
		if err != nil || t.replied {
			return err
		}
		return t.Reply(out)
	})
}

// Subscription registers a handler for [Task.Subscribe].
func Subscription[State any](name string, handle func(*Task, State, abi.Fired) error) {
	register(name, func(t *Task) error {
		var state State
		if err := decode(t.event.State, &state); err != nil {
			return err
		}
		if t.event.Fired == nil {
			return fmt.Errorf("handler %q is for subscriptions", name)
		}
		return handle(t, state, *t.event.Fired)
	})
}

// Messages registers a handler for the messages of [Task.AcceptWebSocket].
func Messages[State any](name string, handle func(t *Task, state State, from Stream, message []byte) error) {
	register(name, func(t *Task) error {
		var state State
		if err := decode(t.event.State, &state); err != nil {
			return err
		}
		return handle(t, state, t.Stream(t.event.Stream), t.input)
	})
}

// Marshal is [json.Marshal] without the escaping for HTML. For plain structs it
// takes a fraction of the time.
func Marshal[T any](v *T) ([]byte, error) { return quickjson.Append(make([]byte, 0, 256), v) }

// Unmarshal is [json.Unmarshal] into a zero *v, but a [json.RawMessage] loses its
// white space. It is quicker where the JSON has only the fields of a plain struct.
func Unmarshal[T any](data []byte, v *T) error {
	var compact bytes.Buffer
	if err := json.Compact(&compact, data); err != nil {
		return err
	}
	return quickjson.Take(compact.Bytes(), v)
}

// decode decodes the host's JSON, if there is any, into a zero *v.
func decode(data []byte, v any) error {
	if len(data) == 0 {
		return nil
	}
	return quickjson.Unmarshal(data, v)
}
