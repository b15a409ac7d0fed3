package guest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"path"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	extism "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/meter"
)

// Options describes an instance.
type Options struct {
	// Memory bounds the guest's memory, and apart from that Extism's.
	Memory uint64
	// Timeout bounds the handling of one event.
	Timeout time.Duration
	// Call answers a call frame with a result frame. It may keep the frame.
	Call func(frame []byte) []byte
	// Log takes what the guest prints, and what it logs through Extism.
	Log *slog.Logger
}

// Instance is one running copy of a module. It is not safe for concurrent use.
type Instance struct {
	opts     Options
	ctx      context.Context
	plugin   *extism.Plugin
	memory   allocator
	wire     wire
	output   output
	deadline time.Time

	// The export is called in a coroutine, so that it can pause at [abi.NextEvent].
	input  []byte
	resume func() (outcome, bool)
	pause  func(outcome) bool
	stop   func()
}

// outcome is how the handling of one event ended.
type outcome struct {
	code uint32
	err  error
}

// bytesPerTimeout of an event earn the guest its time once more. Or on a busy
// machine one client's large request would end every task in the instance.
const bytesPerTimeout = 2 << 20

type instanceKey struct{}

var (
	errOvertime = errors.New("out of time")
	errClosed   = errors.New("the instance is closed")
)

// Instantiate starts an instance. Its first event must be [abi.EventInit].
func (m *Module) Instantiate(opts Options) (*Instance, error) {
	if m.initialMemory > opts.Memory {
		return nil, fmt.Errorf("the module needs %s to start, more than its memory limit of %s",
			humanize.IBytes(m.initialMemory), humanize.IBytes(opts.Memory))
	}
	defer tidySoon()
	in := &Instance{opts: opts, memory: allocator{limit: opts.Memory}, output: output{log: opts.Log}}
	in.ctx = context.WithValue(context.Background(), instanceKey{}, in)
	config := wazero.NewModuleConfig().
		WithSysWalltime().WithSysNanotime().WithNanosleep(in.sleep).WithRandSource(rand.Reader).
		WithStdout(&in.output).WithStderr(&in.output).
		WithFSConfig(wazero.NewFSConfig().WithFSMount(&in.wire, path.Dir(abi.WirePath)))
	if err := in.memory.reserve(); err != nil {
		return nil, err
	}
	var err error
	in.plugin, err = m.compiled.Instance(experimental.WithMemoryAllocator(in.ctx, &in.memory), extism.PluginInstanceConfig{ModuleConfig: config})
	if err != nil {
		in.memory.release()
		return nil, err
	}
	extism.SetLogLevel(extism.LogLevelInfo) // below that Extism logs each call
	in.plugin.SetLogger(in.output.extismLog)
	in.resume, in.stop = iter.Pull(in.callExport)
	return in, nil
}

func (in *Instance) callExport(pause func(outcome) bool) {
	for in.pause = pause; ; {
		code, _, err := in.plugin.CallWithContext(in.ctx, abi.EventExport, in.input)
		if errors.Is(err, errClosed) || !pause(outcome{code, err}) {
			return
		}
	}
}

// Deliver hands the guest an event, and returns when it has handled it. After
// an error, which says what the guest did, the instance must be closed.
func (in *Instance) Deliver(event []byte) error {
	if in.input = event; in.wire.opened {
		in.wire.unread, in.input = event, nil
	}
	in.deadline = time.Now().Add(in.opts.Timeout * time.Duration(1+len(event)/bytesPerTimeout))
	in.output.cause = ""
	ended, _ := in.resume()
	code, err := ended.code, ended.err
	in.wire.unread, in.input = nil, nil
	in.output.flush()
	switch {
	case err == nil && code == 0 && !in.memory.freed:
		in.memory.refused = false
		return nil
	case time.Now().After(in.deadline):
		return fmt.Errorf("it ran for more than its time limit of %v without waiting", in.opts.Timeout)
	case in.memory.refused:
		return fmt.Errorf("it reached its memory limit of %s", humanize.IBytes(in.opts.Memory))
	case in.output.cause != "":
		return errors.New(in.output.cause)
	case err != nil:
		cause, _, _ := strings.Cut(err.Error(), "\n") // a stack trace follows
		in.opts.Log.Debug("plugin trapped", "error", err)
		return errors.New(cause)
	case in.memory.freed:
		return errors.New("it exited")
	}
	return fmt.Errorf("%s returned %d", abi.EventExport, code)
}

// Close frees the instance.
func (in *Instance) Close() {
	in.stop()
	_ = in.plugin.Close(in.ctx) // there is nothing to do about a failure to free
	in.memory.release()
}

// checkTime unwinds a guest that is past its deadline; wazero turns the panic
// into the call's error.
func (in *Instance) checkTime() {
	if time.Now().After(in.deadline) {
		panic(errOvertime)
	}
}

func (in *Instance) sleep(nanos int64) {
	time.Sleep(min(time.Duration(nanos), time.Until(in.deadline)+time.Millisecond))
	in.checkTime()
}

// hostCall is [abi.CallImport].
func hostCall(ctx context.Context, plugin *extism.CurrentPlugin, stack []uint64) {
	in := ctx.Value(instanceKey{}).(*Instance)
	in.checkTime()
	switch offset := stack[0]; {
	case offset == meter.Tick:
	case offset == abi.NextEvent && in.wire.opened:
		if !in.pause(outcome{}) {
			panic(errClosed)
		}
		stack[0] = uint64(len(in.wire.unread))
	case offset == 0:
		in.wire.unread = in.opts.Call(in.wire.take())
		stack[0] = uint64(len(in.wire.unread))
	default:
		frame, _ := plugin.ReadBytes(offset) // a bad offset is an empty frame, which Call rejects
		var err error
		if stack[0], err = plugin.WriteBytes(in.opts.Call(frame)); err != nil {
			panic(err)
		}
	}
}
