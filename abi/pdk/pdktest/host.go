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
// The fake has every operation of the ABI. It reads the plugin.toml in the
// test's folder, and applies its settings, input schemas and grants. It has no
// symlinks and few of the server's size limits.
//
// "sandhost plugin test" runs a built module against this same fake, through [Connect].
//
// A Host is for one goroutine. A plugin's settings are a global, so its tests
// cannot run in parallel.
package pdktest

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// The folders of the fake sandbox.
const (
	Workspace = "/workspace"
	Home      = "/home/sandbox"
)

// firstNumber makes task and pending numbers too large for 32 bits, as a
// server's become in time.
const firstNumber = 1 << 40

// T is the part of a *testing.T to which the fake reports.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Host is one plugin in one sandbox. [New] returns that of the default sandbox,
// and [Host.In] those of the named ones.
type Host struct {
	// Request describes the caller of the requests that follow.
	Request abi.Request
	// Principal is for whom the tasks that follow work. It starts as the operator.
	Principal abi.Principal

	*server
	info      abi.NamedSandbox
	lastStart int64
	origin    fileTree // the files that the sandbox was made from
	root      *node
	handles   map[abi.Handle]*node
	sessions  []*session // least recently used first
	lost      map[abi.ForgetArgs]abi.Lost
	files     fileTree
	users     []abi.Account // beside its own
}

// server is what all sandboxes share: the plugin, the clock and the test's scripts.
type server struct {
	t        T
	manifest manifest
	ops      map[string]operation
	refuse   func(op string, task uint64) error
	instance instance
	settings []byte
	tasks    map[uint64]*task
	counter  uint64
	// activities has the ended ones too.
	activities []*Activity
	logged     []abi.LogLine

	now      int64
	jobs     []*job
	settling bool

	sandboxes []*Host // the default one, and then the named ones, oldest first
	snapshots []*snapshot
	images    imageStore

	onSpawn   func(Command) Outcome
	processes []*Process
	runtimes  []abi.Runtime
	languages []abi.Language
	callees   map[abi.CallArgs]func(input []byte) (int, any)
	form      []Part // for the next task, during [Host.UploadForm]
}

// instance hands an event frame to one instance of the plugin.
type instance func(frame []byte) error

// New returns a host for the handlers that the test's package has registered,
// and the plugin.toml in its folder. Without that file, input is not checked
// and everything is granted.
func New(t T) *Host {
	t.Helper()
	h := newHost(t)
	h.loadManifest()
	h.Swap()
	return h
}

func newHost(t T) *Host {
	s := &server{
		t: t, manifest: manifest{Grants: allGrants()}, ops: operations(), settings: []byte("{}"), tasks: map[uint64]*task{},
		now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli(), callees: map[abi.CallArgs]func([]byte) (int, any){},
	}
	return s.addSandbox(abi.NamedSandbox{ID: "default", Isolation: "none", Workspace: Workspace, Network: abi.Network{Mode: "host"}}, nil)
}

// Swap gives later tasks to a new instance, as a reload does. Tasks under way
// finish on the old one. Unlike a reload, it cannot reset the plugin's globals.
func (h *Host) Swap() {
	h.t.Helper()
	native := pdk.NewInstance(h.Answer)
	native.Clock, h.instance = h.Now, native.Handle
	h.deliver(h.instance, abi.Event{Type: abi.EventInit}, h.settings)
}

// Settings changes settings from their defaults until the test ends. It takes a
// struct, a map or JSON text. Durations are milliseconds, and sizes are bytes.
func (h *Host) Settings(values any) {
	h.t.Helper()
	var zeroed map[string]any
	var given map[string]json.RawMessage
	if err := json.Unmarshal(h.encode(values), &given); err != nil {
		h.t.Fatalf("pdktest: settings must be a JSON object: %v", err)
	}
	merged := h.defaultSettings()
	for key := range given {
		if _, known := merged[key]; !known && h.manifest.found {
			h.t.Fatalf("pdktest: plugin.toml has no setting %q", key)
		}
	}
	maps.Copy(merged, given)
	h.settings = h.encode(merged)
	_ = json.Unmarshal(h.settings, &zeroed) // it has just been encoded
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

func (h *Host) deliver(to instance, event abi.Event, payload []byte) {
	h.t.Helper()
	frame, err := abi.EncodeFrame(event, payload)
	if err == nil {
		err = to(frame)
	}
	if err != nil {
		h.t.Fatalf("pdktest: the plugin refused the %s event: %v", event.Type, err)
	}
}
