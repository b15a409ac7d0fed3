package broker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/notify"
	"github.com/sandhost/sandhost/workspace"
)

const (
	// maxFileWatches stays below Linux's default of 128 inotify instances a user.
	maxFileWatches = 96
	keptChanges    = 10_000
	maxChanges     = 1_000
	minDebounce    = 10 * time.Millisecond
)

// fileWatch is the history of a [workspace.Watcher].
type fileWatch struct {
	stop    context.CancelFunc
	changed notify.Signal

	mu sync.Mutex
	// changes ends with the one numbered last. One with no kind stands for those that were missed.
	changes []abi.Change
	last    int64
}

func describeChange(c workspace.Change) abi.Change {
	return abi.Change{Kind: c.Kind, At: time.Now().UnixMilli(), File: describeFile(c.Path, c.Info), Inode: workspace.Inode(c.Info), From: c.From}
}

func (w *fileWatch) record(changes []workspace.Change, missed bool) {
	defer w.changed.Notify()
	w.mu.Lock()
	defer w.mu.Unlock()
	add := func(c abi.Change) {
		w.last++
		c.Number = w.last
		w.changes = append(w.changes[max(0, len(w.changes)-keptChanges+1):], c)
	}
	for _, c := range changes {
		add(describeChange(c))
	}
	if missed {
		add(abi.Change{})
	}
}

func (w *fileWatch) after(number int64, limit int) abi.Changes {
	w.mu.Lock()
	defer w.mu.Unlock()
	dropped := w.last - int64(len(w.changes))
	from := min(max(number, dropped), w.last)
	part := w.changes[from-dropped:]
	part = part[:min(len(part), limit)]
	known := slices.DeleteFunc(append([]abi.Change{}, part...), func(c abi.Change) bool { return c.Kind == "" })
	return abi.Changes{Changes: known, Next: from + int64(len(part)), Last: w.last, Lost: from > max(number, 0) || len(known) < len(part)}
}

func (s *scope) watchFiles(c abi.Condition) (watch, error) {
	n, w, err := find[*fileWatch](s, c.Handle, "watch")
	if err != nil {
		return watch{}, err
	}
	return watch{node: n, signal: &w.changed, holds: func(*abi.Fired) bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.last > c.Offset
	}}, nil
}

func fsWatch(c *call, args abi.WatchArgs) (abi.Watch, error) {
	s := c.scope
	owner, err := s.owner(args.Owner, c.node)
	if err != nil {
		return abi.Watch{}, err
	}
	return withFile(c, args.Path, reading, func(fsys workspace.FS, name string) (abi.Watch, error) {
		if s.fileWatches.Add(1) > maxFileWatches {
			s.fileWatches.Add(-1)
			return abi.Watch{}, abi.Errorf(abi.CodeLimit, "plugin %q holds %d watches, which is the limit", s.plugin, maxFileWatches)
		}
		watcher, found, err := workspace.Watch(fsys, name, workspace.Filter(args.Filter), args.Shallow)
		if err != nil {
			s.fileWatches.Add(-1)
			return abi.Watch{}, classify(err)
		}
		ctx, stop := context.WithCancel(context.Background())
		w := &fileWatch{stop: stop}
		go func() {
			defer s.fileWatches.Add(-1)
			watcher.Run(ctx, max(millis(args.Debounce), minDebounce), w.record)
		}()
		n, err := s.add(owner, "watch", w)
		if err != nil {
			stop()
			return abi.Watch{}, err
		}
		out := abi.Watch{Handle: n.handle, Path: name}
		if found != nil {
			out.Found = new(describeChange(workspace.Change{Kind: "create", Path: name, Info: found}))
		}
		return out, nil
	})
}

func fsChanges(c *call, args abi.ChangesArgs) (abi.Changes, error) {
	_, w, err := find[*fileWatch](c.scope, args.Watch, "watch")
	if err != nil {
		return abi.Changes{}, err
	}
	if args.Limit <= 0 || args.Limit > maxChanges {
		args.Limit = maxChanges
	}
	return w.after(args.After, args.Limit), nil
}
