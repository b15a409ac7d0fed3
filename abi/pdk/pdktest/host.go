// Package pdktest is a fake Sandhost for a plugin's unit tests. It runs the
// plugin's handlers natively, in a fixed order, with processes that the test
// scripts, files in memory and a virtual clock:
//
//	h := pdktest.New(t)
//	h.OnSpawn(func(c pdktest.Command) pdktest.Outcome { return pdktest.Outcome{Stdout: "hi\n"} })
//	var got struct{ Stdout string }
//	h.Call("execute", input).OK(&got)
//
// Each method returns once the plugin can do nothing more without time passing.
// Time passes only in [Host.Advance], and while the test waits for a reply.
//
// The fake does not read plugin.toml: input is neither checked nor given
// defaults, settings are zero until [Host.Settings], all is granted, and a
// route's base64 field is empty. It has
// no symlinks and none of the server's size limits. Sockets, screens and
// process marks fail the test unless it supplies them with [Override]. So do
// the operations that stream, edit, search and watch files, and those on named
// sandboxes and snapshots.
//
// A Host is for one goroutine. A plugin's settings are a global, so tests that
// set them cannot run in parallel.
package pdktest

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// The folders of the fake sandbox.
const (
	Workspace = "/workspace"
	Home      = "/home/sandbox"
)

// Host is one plugin in one sandbox.
type Host struct {
	// Request describes the caller of the requests that follow.
	Request abi.Request

	t        testing.TB
	ops      map[string]operation
	instance *pdk.Instance
	settings []byte
	tasks    map[uint64]*task
	counter  uint64
	logged   []abi.LogLine

	now      int64
	jobs     []*job
	settling bool

	root     *node
	handles  map[abi.Handle]*node
	sessions []*session // least recently used first
	lost     map[abi.ForgetArgs]abi.Lost
	files    map[string]*file

	onSpawn   func(Command) Outcome
	processes []*Process
	runtimes  []abi.Runtime
	languages []abi.Language
	callees   map[abi.CallArgs]func(input []byte) (int, any)
}

// New returns a host for the handlers that the test's package has registered.
func New(t testing.TB) *Host {
	t.Helper()
	h := &Host{
		t: t, ops: operations(), settings: []byte("{}"), tasks: map[uint64]*task{},
		now:  time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli(),
		root: &node{handle: abi.Sandbox}, files: map[string]*file{}, callees: map[abi.CallArgs]func([]byte) (int, any){},
	}
	h.handles = map[abi.Handle]*node{abi.Sandbox: h.root}
	h.lost = map[abi.ForgetArgs]abi.Lost{}
	h.Mkdir(Workspace)
	h.Mkdir(Home)
	h.Swap()
	return h
}

// Swap gives later tasks to a new instance, as a reload does. Tasks under way
// finish on the old one. Unlike a reload, it cannot reset the plugin's globals.
func (h *Host) Swap() {
	h.t.Helper()
	h.instance = pdk.NewInstance(h.dispatch)
	h.deliver(h.instance, abi.Event{Type: abi.EventInit}, h.settings)
}

// Settings sets the plugin's settings until the test ends, from a struct, a map
// or JSON text. Durations are milliseconds, and sizes are bytes.
func (h *Host) Settings(values any) {
	h.t.Helper()
	h.settings = h.encode(values)
	var zeroed map[string]any
	if err := json.Unmarshal(h.settings, &zeroed); err != nil {
		h.t.Fatalf("pdktest: settings must be a JSON object: %v", err)
	}
	for key, value := range zeroed {
		switch value.(type) {
		case string:
			zeroed[key] = ""
		case bool:
			zeroed[key] = false
		case float64:
			zeroed[key] = 0
		default:
			zeroed[key] = nil
		}
	}
	h.t.Cleanup(func() { h.deliver(h.instance, abi.Event{Type: abi.EventInit}, h.encode(zeroed)) })
	h.Swap()
}

// Logged returns what the plugin has written to the server's log.
func (h *Host) Logged() []abi.LogLine { return slices.Clone(h.logged) }

// encode takes a string or bytes as they are, and anything else as JSON.
func (h *Host) encode(v any) []byte {
	h.t.Helper()
	switch v := v.(type) {
	case nil:
		return []byte("{}")
	case string:
		return []byte(v)
	case []byte:
		return v
	}
	data, err := json.Marshal(v)
	if err != nil {
		h.t.Fatalf("pdktest: %v", err)
	}
	return data
}

func (h *Host) deliver(to *pdk.Instance, event abi.Event, payload []byte) {
	h.t.Helper()
	frame, err := abi.EncodeFrame(event, payload)
	if err == nil {
		err = to.Handle(frame)
	}
	if err != nil {
		h.t.Fatalf("pdktest: the plugin refused the %s event: %v", event.Type, err)
	}
}
