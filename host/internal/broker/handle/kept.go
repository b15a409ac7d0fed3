package handle

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/keep"
)

// A plugin can have keys and sessions' saved values kept past the end of its scope. Package keep writes them to disk.

// keptKey names what a plugin keeps in a sandbox, which outlasts any one scope.
type keptKey struct{ plugin, sandboxID string }

// journalPath is empty where nothing is kept on disk.
func (r *Registry) journalPath(key keptKey) string {
	if r.records == nil {
		return ""
	}
	dir := r.records.PluginDir(key.sandboxID)
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, url.PathEscape(key.plugin)+".jsonl")
}

// HasKept reports whether a plugin has kept anything in a sandbox.
func (r *Registry) HasKept(plugin, sandboxID string) bool {
	key := keptKey{plugin, sandboxID}
	_, held := r.unwritten.Load(key)
	return held || keep.Exists(r.journalPath(key))
}

// loadKeptLocked reads what the plugin has kept, on first need. s.mu must be held.
func (s *Scope) loadKeptLocked() error {
	if s.kept != nil {
		return nil
	} else if s.root.closed {
		return s.checkRoomLocked(s.root)
	}
	key := keptKey{s.Plugin, s.Sandbox.ID}
	if held, ok := s.registry.unwritten.LoadAndDelete(key); ok {
		s.kept = held.(*keep.Store)
	} else {
		var err error
		if s.kept, err = keep.Open(s.registry.journalPath(key), s.registry.log); err != nil {
			return err
		}
	}
	for key, v := range s.kept.Values() {
		e := &entry{value: v.Data, version: v.Version, kept: true, inherit: v.Inherit}
		s.root.putLocked(key, e)
		s.storeBytes += e.cost(key)
	}
	return nil
}

// closeKeptLocked records that the scope's sessions are lost. s.mu must be held.
func (s *Scope) closeKeptLocked() {
	if s.kept == nil {
		return
	}
	reason := "the plugin " + s.Plugin + " was unloaded"
	if s.Paused() { // a restore marks the sessions as open again
		reason = "the sandbox was paused, and then started without its memory"
	} else if s.Sandbox.Stopped.Load() {
		reason = cmp.Or(s.Sandbox.StopCause(), "the sandbox was stopped")
	}
	if !s.kept.Close(abi.CauseStopped, reason) {
		s.registry.unwritten.Store(keptKey{s.Plugin, s.Sandbox.ID}, s.kept)
	}
	s.kept = nil
}

// ForgetKept drops what plugins have kept in a stopped sandbox, as far as that is in memory.
// The caller removes the rest, which is in [Records.PluginDir].
func (r *Registry) ForgetKept(sandboxID string) {
	for key := range r.unwritten.Range {
		if key.(keptKey).sandboxID == sandboxID {
			r.unwritten.Delete(key)
		}
	}
}

// dropUnwrittenOfDeleted frees what is held in memory for sandboxes that are gone.
func (r *Registry) dropUnwrittenOfDeleted() {
	for key := range r.unwritten.Range {
		if r.records != nil && r.records.IDOf(key.(keptKey).sandboxID) == "" {
			r.unwritten.Delete(key)
		}
	}
}

// keepKeyLocked puts a key's change on disk, if either entry is kept. s.mu must be held.
func (s *Scope) keepKeyLocked(key string, old, next *entry) (err error) {
	switch {
	case next != nil && next.kept:
		err = s.kept.Put(key, keep.Value{Data: next.value, Version: next.version, Inherit: next.inherit})
	case old != nil && old.kept:
		err = s.kept.Delete(key)
	}
	if err != nil {
		return fmt.Errorf("the change could not be written to the server's disk, and was not made: %w", err)
	}
	return nil
}

// saveLocked sets the saved value of a session, and keeps it. The scope's lock must be held.
func (h *Holder) saveLocked(v *Session, saved json.RawMessage) error {
	s := h.Scope
	if len(saved) > abi.MaxSaved {
		return abi.Errorf(abi.CodeLimit, "a session's saved value may have at most %d bytes", abi.MaxSaved)
	}
	if err := s.loadKeptLocked(); err != nil {
		return err
	}
	if err := h.spendLocked(int64(len(saved) - len(v.saved))); err != nil {
		return err
	}
	v.saved, v.kept = slices.Clone(saved), true
	s.kept.Save(v.keptName(), v.saved, v.evictable)
	return nil
}

// loseLocked closes a session that its plugin has not asked to close. s.mu must be held.
func (s *Scope) loseLocked(v *Session, cause abi.Cause, reason string) {
	if v.kept {
		s.kept.Lose(v.keptName(), cause, reason)
		v.kept = false
	}
	s.closeLocked(v.node)
}

func (k sessionKey) keptName() keep.Name { return keep.Name{Kind: k.kind, Name: k.name} }

// ForgetSessions is [abi.SessionForget].
func (h *Holder) ForgetSessions(args abi.ForgetArgs) (abi.Forgotten, error) {
	s := h.Scope
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.loadKeptLocked(); err != nil {
		return abi.Forgotten{}, err
	}
	return abi.Forgotten{Count: s.kept.ForgetLost(keep.Name{Kind: args.Kind, Name: args.Name})}, nil
}
