package workspace

import (
	"path"
	"slices"
)

type memoryNotifier struct {
	view *Memory
	hint func(Hint)
	// A folder is watched whatever becomes of its name, as on Linux.
	names   map[*node]string
	folders map[string]*node
}

type pendingHint struct {
	to   func(Hint)
	hint Hint
}

// Notify implements [FS]. An overlay tells only of changes made through it.
func (m *Memory) Notify(hint func(Hint)) (Notifier, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := &memoryNotifier{view: m, hint: hint, names: map[*node]string{}, folders: map[string]*node{}}
	m.notifiers = append(m.notifiers, n)
	return n, nil
}

// hint notes a change to n, which is called name in dir.
func (s *store) hint(dir *node, name string, n *node, wrote bool) {
	for _, notifier := range s.notifiers {
		if watched, ok := notifier.names[dir]; ok && name != "" {
			s.pending = append(s.pending, pendingHint{notifier.hint, Hint{Path: joinName(watched, name), Wrote: wrote}})
		} else if watched, ok := notifier.names[n]; ok {
			s.pending = append(s.pending, pendingHint{notifier.hint, Hint{Path: watched}})
		}
	}
}

// unlock delivers hints afterwards, since their receivers may use the filesystem.
func (s *store) unlock() {
	pending := s.pending
	s.pending = nil
	s.mu.Unlock()
	for _, p := range pending {
		p.to(p.hint)
	}
}

func (n *memoryNotifier) Add(dir string) error {
	n.view.mu.Lock()
	defer n.view.mu.Unlock()
	folder, err := n.view.find(dir, followAlways)
	if err != nil {
		return pathError("watch", dir, err)
	}
	dir = path.Clean(dir)
	n.forget(dir)
	n.names[folder], n.folders[dir] = dir, folder
	return nil
}

func (n *memoryNotifier) Remove(dir string) {
	n.view.mu.Lock()
	defer n.view.mu.Unlock()
	n.forget(path.Clean(dir))
}

func (n *memoryNotifier) forget(dir string) {
	if folder := n.folders[dir]; n.names[folder] == dir {
		delete(n.names, folder)
	}
	delete(n.folders, dir)
}

func (n *memoryNotifier) Close() {
	n.view.mu.Lock()
	defer n.view.mu.Unlock()
	n.view.notifiers = slices.DeleteFunc(n.view.notifiers, func(other *memoryNotifier) bool { return other == n })
}
