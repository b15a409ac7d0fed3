package process

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/termtext"
	"github.com/sandhost/sandhost/host/internal/timeline"
)

// tee writes to a process's own log and to its session's. Several processes
// share the latter, so each gives it only whole characters.
//
// A write waits while a log is full. But a machine cannot be held during a write,
// so a tee that is held sets aside what does not fit, and writes it after the release.
type tee struct {
	own, shared *bytelog.Log

	// tail, unless it is nil, gets the output too. wroteAt is the time of the latest, in milliseconds since the epoch.
	tail    atomic.Pointer[timeline.Buffer]
	wroteAt atomic.Int64

	held atomic.Bool
	// caughtUp, unless it is nil, closes when a hold is over and what it set aside is written.
	caughtUp atomic.Pointer[chan struct{}]
	// nextEcho takes the place of echo at the next write.
	nextEcho atomic.Pointer[echoFilter]

	mu                    sync.Mutex // held for all of a write
	partial               []byte     // the start of a character, which shared has not had
	ownAside, sharedAside []byte
	closeDue              bool
	masker                mask.Writer
	echo                  *echoFilter // nil unless an echo is awaited
}

// maskWith has the tee hide the strings that masks returns at each write. Kept is the masker's saved state, after a restore.
func (w *tee) maskWith(masks func() *mask.Set, interactive bool, kept mask.Kept) {
	w.masker = mask.Writer{To: maskedOutput{w}, Set: masks, Interactive: interactive, Kept: kept}
}

// Write ignores a log that is closed: the process is about to be killed, and
// must not die of a broken pipe first.
func (w *tee) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if passed := w.filterEchoLocked(p); len(passed) > 0 {
		_, _ = w.masker.Write(passed) // never fails
	}
	return len(p), nil
}

// maskedOutput takes what a tee's masker lets through. The tee's mu must be held.
type maskedOutput struct{ tee *tee }

func (o maskedOutput) Write(p []byte) (int, error) {
	w, whole := o.tee, p
	w.wroteAt.Store(time.Now().UnixMilli())
	if tail := w.tail.Load(); tail != nil {
		tail.Append(p, nil)
	}
	if w.shared != nil && w.own != nil {
		if len(w.partial) > 0 {
			whole = slices.Concat(w.partial, p)
		}
		end := len(whole) - termtext.Partial(whole)
		whole, w.partial = whole[:end], slices.Clone(whole[end:])
	}
	w.writeLocked(whole, p)
	return len(p), nil
}

// Close closes the process's own log, once that has all its bytes.
func (w *tee) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.endEchoLocked()
	_ = w.masker.Flush() // never fails
	rest := w.partial
	w.partial, w.closeDue = nil, w.own != nil
	w.writeLocked(rest, nil)
	return nil
}

// writeLocked gives each log what was set aside for it, and then new bytes. w.mu must be held.
func (w *tee) writeLocked(toShared, toOwn []byte) {
	w.sharedAside = w.put(w.shared, w.sharedAside, toShared)
	w.ownAside = w.put(w.own, w.ownAside, toOwn)
	if w.closeDue && len(w.ownAside) == 0 && !w.held.Load() {
		w.closeDue = false
		_ = w.own.Close() // never fails
	}
}

// put returns what it could not write because the tee is held.
func (w *tee) put(log *bytelog.Log, aside, data []byte) []byte {
	if len(aside) > 0 {
		data = append(aside, data...)
	}
	if log == nil || len(data) == 0 {
		return nil
	}
	if n, err := log.WriteUnless(data, w.held.Load); err == nil && n < len(data) {
		return slices.Clone(data[n:])
	}
	return nil
}

// hold ends a write that waits, and returns how many bytes are set aside. The caller must call release.
func (w *tee) hold() (aside int) {
	w.caughtUp.Store(new(make(chan struct{})))
	w.held.Store(true)
	for _, log := range []*bytelog.Log{w.own, w.shared} {
		if log != nil {
			log.WakeWriters()
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.endEchoLocked() // a filter is not saved
	return len(w.ownAside) + len(w.sharedAside)
}

func (w *tee) release() {
	caughtUp := w.caughtUp.Load()
	w.mu.Lock()
	w.held.Store(false)
	go func() { // it takes over the lock, so that no new write comes first
		defer w.mu.Unlock()
		w.writeLocked(nil, nil)
		w.caughtUp.CompareAndSwap(caughtUp, nil)
		close(*caughtUp)
	}()
}

// awaitCaughtUp returns when the tee is not held, and has nothing set aside.
func (w *tee) awaitCaughtUp() {
	for caughtUp := w.caughtUp.Load(); caughtUp != nil; caughtUp = w.caughtUp.Load() {
		<-*caughtUp
	}
}

type savedTee struct {
	Own, Shared                    handle.LogRef `json:",omitempty"`
	Partial, OwnAside, SharedAside []byte        `json:",omitempty"`
	Kept                           mask.Kept     `json:",omitzero"`
	Interactive                    bool          `json:",omitempty"`
}

func (w *tee) save(sv *handle.Saver) savedTee {
	w.mu.Lock()
	defer w.mu.Unlock()
	return savedTee{
		Own: sv.Log(w.own), Shared: sv.Log(w.shared), Partial: w.partial, OwnAside: w.ownAside, SharedAside: w.sharedAside,
		Kept: w.masker.Kept, Interactive: w.masker.Interactive,
	}
}

func restoreTee(r *handle.Restoring, saved savedTee) *tee {
	w := &tee{own: r.Log(saved.Own), shared: r.Log(saved.Shared), partial: saved.Partial, ownAside: saved.OwnAside, sharedAside: saved.SharedAside}
	w.maskWith(r.Scope.Masks, saved.Interactive, saved.Kept)
	if len(w.ownAside)+len(w.sharedAside) > 0 {
		w.caughtUp.Store(new(make(chan struct{})))
		w.release()
	}
	return w
}
