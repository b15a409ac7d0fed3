package wasicmd

import (
	"context"
	"encoding/binary"
	"math"
	"time"

	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"
	"github.com/tetratelabs/wazero/sys"
)

// instantiateWASI provides wazero's WASI with a poll_oneoff of our own. Its own
// cannot be cancelled, and refuses the absolute deadlines that CPython sleeps by.
func (p *program) instantiateWASI(ctx context.Context) error {
	builder := p.runtime.NewHostModuleBuilder(wasi_snapshot_preview1.ModuleName)
	wasi_snapshot_preview1.NewFunctionExporter().ExportFunctions(builder)
	_, err := builder.NewFunctionBuilder().WithFunc(p.poll).Export("poll_oneoff").Instantiate(ctx)
	return err
}

// monotonic is the clock of that name.
func (p *program) monotonic() int64 { return int64(time.Since(p.started)) + 1 }

// poll waits for the first of some clocks. A file is always ready, and its read or write then waits.
func (p *program) poll(ctx context.Context, m api.Module, in, out, count, countOut uint32) uint32 {
	const (
		subscriptionSize, eventSize, mostSubscriptions = 48, 32, 4096
		clockEvent, realTime, absolute                 = 0, 0, 1
		fault, invalid                                 = 21, 28
	)
	if count == 0 || count > mostSubscriptions {
		return invalid
	}
	subscriptions, ok := m.Memory().Read(in, count*subscriptionSize)
	if !ok {
		return fault
	}
	var events []byte
	first := int64(math.MaxInt64)
	for ; len(subscriptions) > 0; subscriptions = subscriptions[subscriptionSize:] {
		s, wait := subscriptions, int64(0)
		if s[8] == clockEvent {
			wait = int64(min(binary.LittleEndian.Uint64(s[24:]), math.MaxInt64))
			if s[40]&absolute != 0 && s[16] == realTime {
				wait -= time.Now().UnixNano()
			} else if s[40]&absolute != 0 {
				wait -= p.monotonic()
			}
		}
		if wait = max(wait, 0); wait < first {
			first, events = wait, events[:0]
		}
		if wait == first {
			event := [eventSize]byte{10: s[8]}
			copy(event[:], s[:8]) // the module's own tag
			events = append(events, event[:]...)
		}
	}
	running, _ := ctx.Value(instanceKey{}).(*instance)
	running.sleep(ctx, time.Duration(first))
	if !m.Memory().Write(out, events) || !m.Memory().WriteUint32Le(countOut, uint32(len(events)/eventSize)) {
		return fault
	}
	return 0
}

// leave unwinds a module from within a host function, as proc_exit does.
func leave() { panic(sys.NewExitError(sys.ExitCodeContextCanceled)) }
