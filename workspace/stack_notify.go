package workspace

import (
	"path"
	"slices"
)

// stackNotifier is told of changes by the stack itself, so it costs the system no watch.
type stackNotifier struct {
	*stack
	tell func(Hint)
	dirs map[string]bool
}

func (s *stack) Notify(hint func(Hint)) (Notifier, error) {
	if s.Shared {
		return rooted{dir: s.Top}.Notify(hint)
	}
	n := &stackNotifier{s, hint, map[string]bool{}}
	s.watchMu.Lock()
	defer s.watchMu.Unlock()
	s.watchers = append(s.watchers, n)
	return n, nil
}

func (s *stack) hint(h Hint) {
	var told []func(Hint)
	s.watchMu.Lock()
	for _, n := range s.watchers {
		if n.dirs[h.Path] || n.dirs[path.Dir(h.Path)] {
			told = append(told, n.tell)
		}
	}
	s.watchMu.Unlock()
	for _, tell := range told {
		tell(h)
	}
}

func (n *stackNotifier) Add(dir string) error {
	_, err := n.Lstat(dir)
	n.watchMu.Lock()
	defer n.watchMu.Unlock()
	if err == nil {
		n.dirs[dir] = true
	}
	return err
}

func (n *stackNotifier) Remove(dir string) {
	n.watchMu.Lock()
	defer n.watchMu.Unlock()
	delete(n.dirs, dir)
}

func (n *stackNotifier) Close() {
	n.watchMu.Lock()
	defer n.watchMu.Unlock()
	n.watchers = slices.DeleteFunc(n.watchers, func(other *stackNotifier) bool { return other == n })
}
