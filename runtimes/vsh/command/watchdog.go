package command

import (
	"runtime"
	"runtime/metrics"
)

// Watchdog keeps a command near the memory limit when it knows what it allocates,
// but not what it still holds. It is approximate: it looks at the heap of the
// whole process, and so only once the command has allocated as much as the limit.
// It is not safe for concurrent use.
//
// Deprecated: what other scripts hold counts against the command. Use [Call.Reserve].
type Watchdog struct {
	budget          *Budget
	allocated, next int64
	base            int64 // the heap when the command had allocated little
}

// watchdogStart spares small commands the cost of a look at the heap.
const watchdogStart = 64 << 10

// Watchdog returns a watchdog for the command.
func (c *Call) Watchdog() *Watchdog { return &Watchdog{budget: c.Budget, next: watchdogStart} }

// Add is for about n bytes that are about to be allocated. It stops the script
// if they do not fit, or if the heap has grown by more than the limit.
func (w *Watchdog) Add(n int64) error {
	if w.allocated += n; n < watchdogStart && w.allocated < w.next {
		return nil
	}
	return w.look(n)
}

func (w *Watchdog) look(n int64) error {
	limit := w.budget.Limits.Memory
	if err := w.budget.Fits(n); err != nil || limit < 0 || w.allocated < w.next {
		return err
	}
	const live, all = "/gc/heap/live:bytes", "/memory/classes/heap/objects:bytes"
	if w.base == 0 {
		w.base, w.next = heapBytes(all), limit
		return nil
	}
	// A collection is forced only when the heap, garbage and all, is well over the limit.
	w.next = w.allocated + max(limit/8, 1<<20)
	if heapBytes(live)+n-w.base <= limit && (heapBytes(all)+n-w.base)/2 <= limit {
		return nil
	}
	runtime.GC()
	grown := heapBytes(live) + n - w.base
	w.base = min(w.base, heapBytes(live))
	return w.budget.Check(grown, limit, "Memory", "bytes of memory")
}

func heapBytes(metric string) int64 {
	sample := []metrics.Sample{{Name: metric}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
