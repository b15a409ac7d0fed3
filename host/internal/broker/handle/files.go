package handle

import (
	"context"
	"errors"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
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
	scope      *Scope
	path, user string
	files      workspace.FS
}

func (*scratch) Kind() Kind { return Kind{Prefix: "dir", Noun: "scratch folder"} }

func (d *scratch) CloseLocked() Teardown {
	delete(d.scope.scratches, d.path)
	return Teardown{Remove: func() {
		_ = d.files.RemoveAll(d.path) // what stays goes with the sandbox's scratch root
	}}
}

// savedScratch names the folder. Its files come along with the machine.
type savedScratch struct{ Path, User string }

func (d *scratch) SaveLocked(*Saver) any { return savedScratch{Path: d.path, User: d.user} }

func restoreScratch(r *Restoring, _ *Node, saved savedScratch) (Resource, error) {
	s, files := r.Scope, r.Scope.Sandbox.FS
	if saved.User != "" {
		account, err := s.Sandbox.Machine.View().Account(saved.User)
		if errors.Is(err, runtimes.ErrNoUser) { // a command has removed the user since
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		files = account.FS
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scratches[saved.Path] = files
	return &scratch{s, saved.Path, saved.User, files}, nil
}

// AddScratch makes a private folder of a user, whose rights files has, which is removed when its handle closes.
func (s *Scope) AddScratch(owner *Node, user string, files workspace.FS) (abi.Scratch, error) {
	path := s.Sandbox.Scratch + "/" + s.UniqueName("d")
	if err := files.MkdirAll(path, 0o700); err != nil {
		return abi.Scratch{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkRoomLocked(owner); err != nil {
		return abi.Scratch{}, errors.Join(err, files.Remove(path))
	}
	s.scratches[path] = files
	return abi.Scratch{Handle: s.attachLocked(owner, &scratch{s, path, user, files}).Handle, Path: path}, nil
}

// ScratchOf returns the scope's open scratch folder that holds a clean path, and the
// sandbox's files as the user who made that folder. Files is nil if there is none.
func (s *Scope) ScratchOf(path string) (folder string, files workspace.FS) {
	rest, ok := strings.CutPrefix(path, s.Sandbox.Scratch+"/")
	if !ok {
		return "", nil
	}
	name, _, _ := strings.Cut(rest, "/")
	folder = s.Sandbox.Scratch + "/" + name
	s.mu.Lock()
	defer s.mu.Unlock()
	return folder, s.scratches[folder]
}
