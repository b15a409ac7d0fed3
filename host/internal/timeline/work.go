package timeline

import (
	"cmp"
	"sync"
	"time"
)

// Work is an event that has begun, and has yet to end. A nil one does nothing.
type Work struct {
	timeline *Timeline
	begun    Event // never changed
	// stored, which is under the timeline's mu, says that the file has had a record of it.
	stored bool

	mu      sync.Mutex
	sources [2]Source // of stdout and stderr; empty once it has ended
	ended   bool
	last    [2]Tail // its output, once it has ended
}

// Begin records running work, and keeps its logs until it ends. An event that is
// restored after a pause keeps its Seq and start. A new event gets both here.
func (t *Timeline) Begin(e Event, stdout, stderr Source) *Work {
	if t == nil {
		return nil
	}
	e.Kind, e.Label, e.Session, e.Status = cmp.Or(e.Kind, KindCommand), t.shorten(e.Label), t.shorten(e.Session), Running
	w := &Work{timeline: t, begun: e, sources: [2]Source{stdout, stderr}}
	for _, s := range w.sources {
		if s.Log != nil {
			s.Log.Retain()
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.Seq == 0 {
		t.stampLocked(&w.begun)
	}
	if !t.closed {
		t.running[w.begun.Seq] = w
		t.scheduleLocked()
	}
	return w
}

// Event describes the work as it began.
func (w *Work) Event() Event {
	if w == nil {
		return Event{}
	}
	return w.begun
}

// Output returns the last [MaxTail] bytes of each stream so far.
func (w *Work) Output() (stdout, stderr Tail) {
	if w == nil {
		return Tail{}, Tail{}
	}
	masks := w.timeline.masks()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended { // just now
		return w.last[0], w.last[1]
	}
	return w.sources[0].tail(MaxTail, true, masks), w.sources[1].tail(MaxTail, true, masks)
}

// End records the result with the end of the output. Only the first call counts.
func (w *Work) End(status Status, exitCode *int) {
	if w == nil {
		return
	}
	t, e := w.timeline, w.begun
	masks := t.masks()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended {
		return
	}
	e.Status, e.ExitCode, e.EndedAt = status, exitCode, time.Now().UnixMilli()
	e.Stdout, e.Stderr = w.sources[0].tail(keptTail, false, masks), w.sources[1].tail(keptTail, false, masks)
	for _, s := range w.sources {
		if s.Log != nil {
			s.Log.Release()
		}
	}
	w.ended, w.sources, w.last = true, [2]Source{}, [2]Tail{e.Stdout, e.Stderr}
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.running, e.Seq)
	t.addLocked(&e)
}
