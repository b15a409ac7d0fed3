package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	maxWatched = 100_000
	// maxHints bounds the paths noted in one round. Beyond it, all are looked at.
	maxHints = 10_000
	// smallTree is the size up to which [Watcher.Settle] looks at every file, in case a hint is late.
	smallTree = 1_000
)

// ErrWatchLimit is returned where there is too much to watch.
var ErrWatchLimit = errors.New("too much to watch")

// Change is something that happened to a file.
type Change struct {
	// Kind is "create", "write", "remove", "rename" or "chmod".
	Kind string
	// Path is absolute, as is From, a renamed file's earlier path.
	Path, From string
	// Info describes a removed file as it was last seen.
	Info fs.FileInfo
}

// Watcher tells of changes at and below a path. It remembers the tree and
// compares where it has hints, so that a file that is replaced by a rename
// reads as written, and a folder that is filled at once is reported whole.
type Watcher struct {
	fsys     FS
	target   string
	filter   Filter
	shallow  bool
	notifier Notifier

	// top is the folder above the target from which its coming and going is seen.
	top     string
	tree    *seen
	count   int
	changes []Change
	missed  error

	// round is held while the tree is compared and its changes are reported.
	round sync.Mutex

	mu    sync.Mutex
	hints map[string]bool // whether each was written; "" stands for all
	wake  chan struct{}
	// settle takes a channel to close after the next round.
	settle chan chan struct{}
}

// seen is a file as last seen. Only a folder that is being watched has children.
type seen struct {
	info     fs.FileInfo
	children map[string]*seen
}

// Watch starts to watch a resolved path, which need not exist, and returns what
// is there. Shallow leaves out all below it. The caller must call [Watcher.Run].
func Watch(fsys FS, target string, filter Filter, shallow bool) (*Watcher, fs.FileInfo, error) {
	if err := filter.check(); err != nil {
		return nil, nil, err
	}
	w := &Watcher{fsys: fsys, target: target, filter: filter, shallow: shallow, top: target, hints: map[string]bool{}, wake: make(chan struct{}, 1)}
	w.settle = make(chan chan struct{})
	var err error
	if w.notifier, err = fsys.Notify(w.note); err != nil {
		return nil, nil, err
	}
	for dir := target; dir != "/" && w.top == target; {
		dir = path.Dir(dir)
		if _, err := readDir(fsys, dir, 1); err == nil {
			w.top = dir
		}
	}
	w.tree = w.compare(w.top, nil, nil)
	if w.changes = nil; w.missed != nil {
		w.notifier.Close()
		return nil, nil, w.missed
	}
	if found := w.find(target); found != nil {
		return w, found.info, nil
	}
	return w, nil, nil
}

func (w *Watcher) note(h Hint) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if h.Path != "" && !Contains(w.target, h.Path) && !Contains(h.Path, w.target) {
		return
	}
	if _, noted := w.hints[h.Path]; !noted && len(w.hints) >= maxHints {
		h.Path = ""
	}
	w.hints[h.Path] = w.hints[h.Path] || h.Wrote
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Run reports the net changes of each burst, until ctx ends. Missed says that
// a limit kept some from being seen.
func (w *Watcher) Run(ctx context.Context, debounce time.Duration, report func(changes []Change, missed bool)) {
	defer w.notifier.Close()
	for {
		var settled chan struct{}
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
		case settled = <-w.settle:
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(debounce):
		}
		w.mu.Lock()
		hints := w.hints
		w.hints = map[string]bool{}
		w.mu.Unlock()
		w.round.Lock()
		if settled != nil && w.count <= smallTree {
			hints[""] = false
		}
		w.look(hints)
		w.revisitMoved()
		report(w.reportable(pairRenames(w.changes)), w.missed != nil)
		w.changes, w.missed = nil, nil
		w.round.Unlock()
		if settled != nil {
			close(settled)
		}
	}
}

// Settle returns when a round that began after the call has been reported, or
// when ctx, which must end no later than that of [Watcher.Run], has ended.
func (w *Watcher) Settle(ctx context.Context) {
	settled := make(chan struct{})
	select {
	case w.settle <- settled:
	case <-ctx.Done():
	}
	select {
	case <-settled:
	case <-ctx.Done():
	}
}

// revisitMoved has new folders looked at again if others went. A moved folder
// is one to the system, so dropping its old name may have dropped its new one.
func (w *Watcher) revisitMoved() {
	if !slices.ContainsFunc(w.changes, func(c Change) bool { return c.Kind == "remove" && c.Info.IsDir() }) {
		return
	}
	for _, c := range w.changes {
		if c.Kind == "create" && c.Info.IsDir() {
			w.note(Hint{Path: c.Path})
		}
	}
}

// look compares the hinted paths with what is remembered of them.
func (w *Watcher) look(hints map[string]bool) {
	done := ""
	// With the slash, all below a folder sorts straight after it.
	for _, name := range slices.SortedFunc(maps.Keys(hints), func(a, b string) int { return strings.Compare(a+"/", b+"/") }) {
		if name == "" || name == w.top {
			w.tree = w.compare(w.top, w.tree, hints)
			return
		}
		if parent := w.find(path.Dir(name)); parent != nil && parent.children != nil && (done == "" || !Contains(done, name)) {
			w.compareChild(parent, name, hints)
			done = name
		}
	}
}

func (w *Watcher) find(name string) *seen {
	if name == w.top {
		return w.tree
	}
	if !Contains(w.top, name) {
		return nil
	}
	if parent := w.find(path.Dir(name)); parent != nil {
		return parent.children[path.Base(name)]
	}
	return nil
}

// below returns a path relative to the target, if it is below it.
func (w *Watcher) below(name string) (string, bool) {
	return strings.CutPrefix(name, strings.TrimSuffix(w.target, "/")+"/")
}

func (w *Watcher) compareChild(parent *seen, name string, hints map[string]bool) {
	if rel, ok := w.below(name); ok && w.filter.bars(rel) {
		return
	}
	if now := w.compare(name, parent.children[path.Base(name)], hints); now != nil {
		parent.children[path.Base(name)] = now
	} else {
		delete(parent.children, path.Base(name))
	}
}

// compare notes how a path and all below it differ from old, and returns their new state.
func (w *Watcher) compare(name string, old *seen, hints map[string]bool) *seen {
	info, err := w.fsys.Lstat(name)
	if old != nil && (err != nil || info.Mode().Type() != old.info.Mode().Type() || info.IsDir() && Inode(info) != Inode(old.info)) {
		w.forget(name, old)
		old = nil
	}
	kind := ""
	switch {
	case err != nil:
		return nil
	case old == nil && w.count >= maxWatched:
		w.missed = w.errCrowded()
		return nil
	case old == nil:
		old, kind = &seen{}, "create"
		w.count++
	case !info.IsDir() && (hints[name] || !Unchanged(old.info, info)):
		kind = "write"
	case info.Mode() != old.info.Mode():
		kind = "chmod"
	}
	if kind != "" {
		w.changes = append(w.changes, Change{Kind: kind, Path: name, Info: info})
	}
	if kind == "write" && info.Mode() != old.info.Mode() {
		w.changes = append(w.changes, Change{Kind: "chmod", Path: name, Info: info})
	}
	if old.info = info; info.IsDir() {
		w.compareFolder(name, old, hints)
	}
	return old
}

func (w *Watcher) errCrowded() error {
	return fmt.Errorf("%w: %s holds more than %d files and folders; exclude some", ErrWatchLimit, w.target, maxWatched)
}

func (w *Watcher) compareFolder(name string, dir *seen, hints map[string]bool) {
	if rel, ok := w.below(name); ok && rel != "" && !w.filter.enters(rel) || w.shallow && name == w.target {
		return
	}
	// It is watched before it is read, so that nothing falls between the two.
	if err := w.notifier.Add(name); errors.Is(err, ErrWatchLimit) || err != nil && name == w.target && !errors.Is(err, fs.ErrNotExist) {
		w.missed = err
	}
	if dir.children == nil {
		dir.children = map[string]*seen{}
	}
	names := slices.Collect(maps.Keys(dir.children))
	if Contains(w.target, name) {
		entries, _ := readDir(w.fsys, name, maxWatched+1) // one that cannot be read shows nothing
		if len(entries) > maxWatched {
			w.missed = w.errCrowded()
		}
		for _, e := range entries {
			names = append(names, e.Name())
		}
	} else {
		next, _, _ := strings.Cut(strings.TrimPrefix(w.target[len(name):], "/"), "/")
		names = append(names, next)
	}
	slices.Sort(names)
	for _, base := range slices.Compact(names) {
		w.compareChild(dir, path.Join(name, base), hints)
	}
}

// forget notes the removal of a path and all below it.
func (w *Watcher) forget(name string, old *seen) {
	for _, base := range slices.Sorted(maps.Keys(old.children)) {
		w.forget(path.Join(name, base), old.children[base])
	}
	if old.children != nil {
		w.notifier.Remove(name)
	}
	w.count--
	w.changes = append(w.changes, Change{Kind: "remove", Path: name, Info: old.info})
}

// reportable drops the changes that are above the target, or that the filter does not keep.
func (w *Watcher) reportable(changes []Change) []Change {
	keeps := func(name string, info fs.FileInfo) bool {
		rel, ok := w.below(name)
		return name == w.target || ok && w.filter.keeps(rel, info.IsDir())
	}
	return slices.DeleteFunc(changes, func(c Change) bool { return !keeps(c.Path, c.Info) && !keeps(c.From, c.Info) })
}

// pairRenames joins a file's removal and its arrival elsewhere. A number alone
// would not do, as a new file may well get that of a deleted one.
func pairRenames(changes []Change) []Change {
	removed := map[uint64]*Change{}
	for i, c := range changes {
		if c.Kind == "remove" && Inode(c.Info) != 0 {
			removed[Inode(c.Info)] = &changes[i]
		}
	}
	for i, c := range changes {
		gone := removed[Inode(c.Info)]
		if gone != nil && gone.Kind == "remove" && (c.Kind == "create" || c.Kind == "write") && gone.Info.Mode() == c.Info.Mode() && Unchanged(gone.Info, c.Info) {
			changes[i].Kind, changes[i].From, gone.Kind = "rename", gone.Path, ""
		}
	}
	return slices.DeleteFunc(changes, func(c Change) bool { return c.Kind == "" })
}
