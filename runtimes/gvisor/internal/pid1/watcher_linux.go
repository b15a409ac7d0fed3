package pid1

import (
	"io/fs"
	"sync"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
	"github.com/sandhost/sandhost/workspace"
)

// maxHintBytes bounds the hints that wait for the server. Beyond it they become one that says "anything".
const maxHintBytes = 256 << 10

// watcher collects the hints of a [workspace.Notifier].
type watcher struct {
	notifier workspace.Notifier
	news     chan struct{}

	mu    sync.Mutex
	hints []wire.Hint
	bytes int
}

func (w *watcher) add(hint workspace.Hint) {
	const overhead = 24
	w.mu.Lock()
	defer w.mu.Unlock()
	if last := len(w.hints) - 1; last >= 0 && w.hints[last] == wire.Hint(hint) {
		return
	}
	w.hints, w.bytes = append(w.hints, wire.Hint(hint)), w.bytes+len(hint.Path)+overhead
	if w.bytes > maxHintBytes {
		w.hints, w.bytes = []wire.Hint{{}}, overhead
	}
	select {
	case w.news <- struct{}{}:
	default:
	}
}

func (w *watcher) next(r request, _ wire.None) (hints []wire.Hint, err error) {
	select {
	case <-w.news:
	case <-r.target.life.Done():
		return nil, fs.ErrClosed
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	hints, w.hints, w.bytes = w.hints, nil, 0
	return hints, nil
}

func (w *watcher) Close() error {
	w.notifier.Close()
	return nil
}

func (s *server) handleWatchers() {
	handle(s, wire.Notify, func(r request, _ wire.None) (_ wire.None, err error) {
		w := &watcher{news: make(chan struct{}, 1)}
		if w.notifier, err = workspace.Disk().Notify(w.add); err == nil {
			r.fresh.value = w
		}
		return none, err
	})
	handleOn(s, wire.NextHints, (*watcher).next)
	handleOn(s, wire.Watch, func(w *watcher, r request, dir string) (wire.None, error) {
		return as(r.User, func() (wire.None, error) { return none, w.notifier.Add(dir) })
	})
	handleOn(s, wire.Unwatch, func(w *watcher, _ request, dir string) (wire.None, error) {
		w.notifier.Remove(dir)
		return none, nil
	})
}
