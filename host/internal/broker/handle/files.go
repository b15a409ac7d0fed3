package handle

import (
	"context"
	"errors"

	"github.com/sandhost/sandhost/abi"
)

// maxScans bounds the walks, searches and reads of lines that one plugin has
// under way in a sandbox, as each may hold many megabytes. The rest wait.
const maxScans = 16

// BeginScan waits until the plugin may start one more scan of files. The caller must call end.
func (s *Scope) BeginScan(ctx context.Context) (end func(), err error) {
	select {
	case s.scans <- struct{}{}:
		return func() { <-s.scans }, nil
	case <-ctx.Done():
		return nil, ErrCancelled
	}
}

// scratch is a plugin's private folder.
type scratch struct {
	scope *Scope
	path  string
}

func (*scratch) Kind() Kind { return Kind{Prefix: "dir", Noun: "scratch folder"} }

func (d *scratch) CloseLocked() Teardown {
	delete(d.scope.scratches, d.path)
	return Teardown{Remove: func() {
		_ = d.scope.Sandbox.FS.RemoveAll(d.path) // what stays goes with the sandbox's scratch root
	}}
}

// AddScratch makes a private folder, which is removed when its handle closes.
func (s *Scope) AddScratch(owner *Node) (abi.Scratch, error) {
	path := s.Sandbox.Scratch + "/" + s.UniqueName("d")
	if err := s.Sandbox.FS.MkdirAll(path, 0o700); err != nil {
		return abi.Scratch{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkRoomLocked(owner); err != nil {
		return abi.Scratch{}, errors.Join(err, s.Sandbox.FS.Remove(path))
	}
	s.scratches[path] = struct{}{}
	return abi.Scratch{Handle: s.attachLocked(owner, &scratch{s, path}).Handle, Path: path}, nil
}

// HasScratch reports whether path is one of the scope's open scratch folders.
func (s *Scope) HasScratch(path string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.scratches[path]
	return ok
}
