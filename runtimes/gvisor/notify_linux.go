package gvisor

import (
	"slices"
	"sync"

	"github.com/sandhost/sandhost/workspace"
)

// notifier watches the host's folders from the host, since gVisor tells only of the changes that it
// makes itself. It watches all other folders from inside, as some of those are in gVisor's memory.
type notifier struct {
	inside workspace.Notifier
	// hostFolders are the paths at which the sandbox sees a folder of the host.
	hostFolders []string
	openOutside func() (workspace.Notifier, error)

	mu      sync.Mutex
	outside workspace.Notifier // nil until it is needed
}

func (f files) Notify(hint func(workspace.Hint)) (workspace.Notifier, error) {
	inside, err := f.linkFS.Notify(hint)
	if err != nil {
		return nil, err
	}
	m := f.machine
	n := &notifier{inside: inside, openOutside: func() (workspace.Notifier, error) { return m.cell.View().FS.Notify(hint) }}
	if m.spec.Shared != "" {
		n.hostFolders = []string{m.spec.Workspace}
	}
	if m.spec.Mounts != nil {
		for _, mount := range m.spec.Mounts(false) {
			if mount.Source != "" {
				n.hostFolders = append(n.hostFolders, mount.Path)
			}
		}
	}
	return n, nil
}

// of returns the notifier that watches a folder.
func (n *notifier) of(dir string) (workspace.Notifier, error) {
	if !slices.ContainsFunc(n.hostFolders, func(folder string) bool { return workspace.Contains(folder, dir) }) {
		return n.inside, nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.outside == nil {
		outside, err := n.openOutside()
		if err != nil {
			return nil, err
		}
		n.outside = outside
	}
	return n.outside, nil
}

func (n *notifier) Add(dir string) error {
	watcher, err := n.of(dir)
	if err != nil {
		return err
	}
	return watcher.Add(dir)
}

func (n *notifier) Remove(dir string) {
	if watcher, err := n.of(dir); err == nil {
		watcher.Remove(dir)
	}
}

func (n *notifier) Close() {
	n.inside.Close()
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.outside != nil {
		n.outside.Close()
	}
}
