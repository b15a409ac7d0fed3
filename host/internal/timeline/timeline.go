package timeline

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/termtext"
)

const (
	// flushDelay is how long records wait in memory, so that no request waits for the disk. A crash loses them.
	flushDelay = time.Second
	// repeatTime is the pause after which a refused connection is a new event, and not one more attempt.
	repeatTime = time.Minute
)

// Timeline records the events of one run of a sandbox. It is safe for concurrent use. A nil one records nothing.
type Timeline struct {
	log   *slog.Logger
	masks func() *mask.Set

	// fileMu is held while the file is written or read. It comes before mu.
	fileMu sync.Mutex
	file   file
	warned bool

	mu      sync.Mutex
	lastSeq int64
	running map[int64]*Work
	// pending has the records that are not in the file yet. They are never modified, so readers may share them.
	pending      []*Event
	pendingBytes int
	dropped      bool
	// refusals has the latest record of each recent refusal, by its label and reason.
	refusals map[[2]string]*Event
	timer    *time.Timer // nil unless a flush is due
	closed   bool
}

// New returns a timeline that adds to the file with that name, or with "" to none. Masks returns the strings to hide.
func New(name string, masks func() *mask.Set, log *slog.Logger) *Timeline {
	return &Timeline{log: log, masks: masks, file: file{name: name}, running: map[int64]*Work{}}
}

// stampLocked gives a new event its time and number. The number comes from
// the clock, so that it exceeds those of earlier runs without a read of the file. t.mu must be held.
func (t *Timeline) stampLocked(e *Event) {
	now := time.Now()
	t.lastSeq = max(t.lastSeq+1, now.UnixMicro())
	e.Seq, e.StartedAt = t.lastSeq, now.UnixMilli()
}

// addLocked queues a record. t.mu must be held.
func (t *Timeline) addLocked(e *Event) {
	if t.closed {
		return
	}
	t.pending, t.pendingBytes = append(t.pending, e), t.pendingBytes+e.size()
	if len(t.pending) > 2*MaxEvents || t.pendingBytes > 2*MaxBytes {
		t.setPendingLocked(t.pending)
	}
	t.scheduleLocked()
}

// setPendingLocked queues as many of the records as the limits allow, in place of all others. t.mu must be held.
func (t *Timeline) setPendingLocked(records []*Event) {
	kept, dropped := latest(records)
	t.pending, t.pendingBytes, t.dropped = kept, 0, t.dropped || dropped
	for _, e := range kept {
		t.pendingBytes += e.size()
	}
}

func (t *Timeline) scheduleLocked() {
	if t.timer == nil && t.file.name != "" && !t.closed {
		t.timer = time.AfterFunc(flushDelay, t.flush)
	}
}

// shorten masks a label and then cuts it, so that the cut leaves no part of a secret.
func (t *Timeline) shorten(label string) string {
	if label = t.masks().String(label); len(label) > MaxLabel {
		return strings.Clone(termtext.Shorten(label, MaxLabel))
	}
	return label
}

// Note records something that has happened to the sandbox itself.
func (t *Timeline) Note(sentence string) {
	if t == nil {
		return
	}
	e := &Event{Kind: KindSandbox, Label: sentence, Status: Noted}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stampLocked(e)
	t.addLocked(e)
}

// Refuse records that a host was not reached, and why.
func (t *Timeline) Refuse(target, why string) {
	if t == nil {
		return
	}
	e := &Event{Kind: KindRefusal, Label: t.shorten(target), Status: Refused, Stderr: Tail{Text: t.shorten(why)}}
	key := [2]string{e.Label, e.Stderr.Text}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stampLocked(e)
	e.EndedAt, e.Count = e.StartedAt, 1
	if last := t.refusals[key]; last != nil && e.EndedAt-last.EndedAt < repeatTime.Milliseconds() {
		e.Seq, e.StartedAt, e.Count = last.Seq, last.StartedAt, last.Count+1
	} else if t.refusals == nil || len(t.refusals) >= maxRefusals {
		t.refusals = map[[2]string]*Event{}
	}
	t.refusals[key] = e
	t.addLocked(e)
}

// flush writes the pending records. Running work is written once too, so that it shows as lost after a crash.
func (t *Timeline) flush() {
	t.fileMu.Lock()
	defer t.fileMu.Unlock()
	t.mu.Lock()
	var records []*Event
	for _, w := range t.running {
		if !w.stored {
			w.stored, records = true, append(records, &w.begun)
		}
	}
	t.setPendingLocked(append(records, t.pending...))
	records, dropped := t.pending, t.dropped
	t.pending, t.pendingBytes, t.dropped, t.timer = nil, 0, false, nil
	t.mu.Unlock()
	if len(records) == 0 {
		return
	}
	if err := t.file.add(records, dropped); err != nil {
		if !t.warned {
			t.log.Warn("a sandbox's timeline could not be written", "file", t.file.name, "error", err)
		}
		t.warned = true
		t.mu.Lock()
		defer t.mu.Unlock()
		if !t.closed { // the next event tries again
			t.dropped = t.dropped || dropped
			t.setPendingLocked(append(records, t.pending...))
		}
	}
}

// Close writes all that is left, and records nothing more. Work that still runs gets a last status, [Paused] or [Lost].
func (t *Timeline) Close(status Status) {
	if t == nil {
		return
	}
	for _, w := range t.Running() {
		w.End(status, nil)
	}
	t.mu.Lock()
	wasClosed := t.closed
	t.closed, t.running = true, nil
	if t.timer != nil {
		t.timer.Stop()
	}
	t.mu.Unlock()
	if !wasClosed && t.file.name != "" {
		t.flush()
	}
}

// Running returns the work that has not ended, in no order.
func (t *Timeline) Running() []*Work {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.running))
}

// History is the events of a timeline at one moment.
type History struct {
	// Events is newest first. Those that run have no output; [History.Output] gives it.
	Events []Event
	// Dropped says that earlier events were removed to stay within the limits.
	Dropped bool
	// Stored says that the timeline has a file, and so outlasts a stop.
	Stored bool

	running map[int64]*Work
}

// Read returns all events, of this run and of earlier ones.
func (t *Timeline) Read() (History, error) {
	if t == nil {
		return History{}, nil
	}
	t.fileMu.Lock()
	defer t.fileMu.Unlock()
	records, dropped, err := readFile(t.file.name)
	t.mu.Lock()
	records, dropped = append(records, t.pending...), dropped || t.dropped
	running := maps.Clone(t.running)
	t.mu.Unlock()
	h := newHistory(records, dropped, running, false)
	h.Stored = t.file.name != ""
	return h, err
}

// ReadFile is [Timeline.Read] for a sandbox that is stopped, or paused on disk.
func ReadFile(name string, paused bool) (History, error) {
	records, dropped, err := readFile(name)
	h := newHistory(records, dropped, nil, paused)
	h.Stored = name != ""
	return h, err
}

func newHistory(records []*Event, dropped bool, running map[int64]*Work, paused bool) History {
	records, droppedNow := latest(records)
	h := History{Dropped: dropped || droppedNow, running: running}
	for _, record := range records {
		e := *record
		if running[e.Seq] != nil {
			continue
		} else if e.Status == Running || e.Status == Paused && !paused {
			e.Status = Lost
		}
		h.Events = append(h.Events, e)
	}
	for _, w := range running {
		h.Events = append(h.Events, w.begun)
	}
	slices.SortFunc(h.Events, newestFirst)
	return h
}

// Output returns an event's output, which for running work is read now.
func (h History) Output(e Event) (stdout, stderr Tail) {
	if w := h.running[e.Seq]; w != nil {
		return w.Output()
	}
	return e.Stdout, e.Stderr
}
