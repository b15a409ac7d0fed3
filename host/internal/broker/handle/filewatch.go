package handle

import (
	"context"
	"slices"
	"sync"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/notify"
	"github.com/sandhost/sandhost/workspace"
)

const (
	// maxFileWatches stays below Linux's default of 128 inotify instances a user.
	maxFileWatches = 96
	keptChanges    = 10_000
)

// BeginFileWatch counts one more watcher of files against the plugin's limit. The caller must call end.
func (s *Scope) BeginFileWatch() (end func(), err error) {
	end = func() { s.fileWatches.Add(-1) }
	if s.fileWatches.Add(1) > maxFileWatches {
		end()
		return nil, abi.Errorf(abi.CodeLimit, "plugin %q holds %d watches, which is the limit", s.Plugin, maxFileWatches)
	}
	return end, nil
}

// FileWatch is the recent history of the changes that a watcher of files has seen.
type FileWatch struct {
	Spec WatchSpec
	// Stop ends the watcher.
	Stop context.CancelFunc
	// Settle returns when the watcher has recorded what happened before the call.
	Settle func()
	// Remember is [workspace.Watcher.Remember].
	Remember func(use func([]workspace.Remembered))

	changed notify.Signal

	mu sync.Mutex
	// changes ends with the change numbered last. A change with no kind stands for those that were missed.
	changes []abi.Change
	last    int64
	held    *SavedWatch // set while it is held
}

// WatchSpec is [abi.WatchArgs] with the path resolved, and the user who watches.
type WatchSpec struct {
	Path, User string
	Filter     abi.Filter
	Shallow    bool
	Debounce   int64
}

// SavedWatch is a watch's history, with the files as they were at its end. A restore
// compares those with what it finds, so no change is lost or told twice.
type SavedWatch struct {
	WatchSpec
	Changes []abi.Change
	Last    int64
	Files   []workspace.Remembered
}

// History returns a watch that goes on from the saved one, and has no watcher yet.
func (saved SavedWatch) History() *FileWatch {
	return &FileWatch{Spec: saved.WatchSpec, changes: saved.Changes, last: saved.Last}
}

// Hold implements [Holdable]. The watcher runs on, and the watch is saved as of now.
func (w *FileWatch) Hold() (release func(), err error) {
	w.Remember(func(files []workspace.Remembered) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.held = &SavedWatch{WatchSpec: w.Spec, Changes: slices.Clone(w.changes), Last: w.last, Files: files}
	})
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.held = nil
	}, nil
}

// SaveLocked implements [Resource].
func (w *FileWatch) SaveLocked(*Saver) any {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.held
}

// Kind implements [Resource].
func (*FileWatch) Kind() Kind { return Kind{Prefix: "watch", Noun: "watch"} }

// CloseLocked implements [Resource].
func (w *FileWatch) CloseLocked() Teardown {
	w.Stop()
	return Teardown{}
}

// Record numbers some changes and adds them to the history. Missed says that others followed which the watcher lost.
func (w *FileWatch) Record(changes []abi.Change, missed bool) {
	defer w.changed.Notify()
	w.mu.Lock()
	defer w.mu.Unlock()
	if missed {
		changes = append(changes, abi.Change{})
	}
	for _, c := range changes {
		w.last++
		c.Number = w.last
		w.changes = append(w.changes[max(0, len(w.changes)-keptChanges+1):], c)
	}
}

// After returns up to limit of the changes that follow a number.
func (w *FileWatch) After(number int64, limit int) abi.Changes {
	w.mu.Lock()
	defer w.mu.Unlock()
	dropped := w.last - int64(len(w.changes))
	from := min(max(number, dropped), w.last)
	part := w.changes[from-dropped:]
	part = part[:min(len(part), limit)]
	known := slices.DeleteFunc(append([]abi.Change{}, part...), func(c abi.Change) bool { return c.Kind == "" })
	return abi.Changes{Changes: known, Next: from + int64(len(part)), Last: w.last, Lost: from > max(number, 0) || len(known) < len(part)}
}

// FilesCondition prepares [abi.WhenFiles].
func (s *Scope) FilesCondition(c abi.Condition) (Condition, error) {
	n, w, err := Find[*FileWatch](s, c.Handle)
	if err != nil {
		return Condition{}, err
	}
	return Condition{Node: n, Signal: &w.changed, Holds: func(*abi.Fired) bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.last > c.Offset
	}}, nil
}
