package broker

import (
	"encoding/json"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/keep"
)

// keptKey names what a plugin keeps in a sandbox, which outlasts any one scope.
type keptKey struct{ plugin, sandboxID string }

// journalPath is empty where nothing is kept on disk.
func (b *Broker) journalPath(key keptKey) string {
	if b.Fleet == nil {
		return ""
	}
	dir := b.Fleet.PluginDir(key.sandboxID)
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, url.PathEscape(key.plugin)+".jsonl")
}

// hasKept reports whether a plugin has kept anything in a sandbox.
func (b *Broker) hasKept(key keptKey) bool {
	_, held := b.unwritten.Load(key)
	return held || keep.Exists(b.journalPath(key))
}

// loadKeptLocked reads what the plugin has kept, on first need. s.mu must be held.
func (s *scope) loadKeptLocked() error {
	if s.kept != nil {
		return nil
	} else if s.root.closed {
		return s.room(s.root)
	}
	key := keptKey{s.plugin, s.sandbox.ID}
	if held, ok := s.broker.unwritten.LoadAndDelete(key); ok {
		s.kept = held.(*keep.Store)
	} else {
		var err error
		if s.kept, err = keep.Open(s.broker.journalPath(key), s.broker.Log); err != nil {
			return err
		}
	}
	for key, v := range s.kept.Values() {
		e := &entry{value: v.Data, version: v.Version, kept: true}
		s.root.put(key, e)
		s.storeBytes += e.cost(key)
	}
	return nil
}

// closeKeptLocked records that the scope's sessions are lost. s.mu must be held.
func (s *scope) closeKeptLocked() {
	if s.kept == nil {
		return
	}
	reason := "the plugin " + s.plugin + " was unloaded"
	if s.sandbox.Stopped.Load() {
		reason = stopReason(s.sandbox)
	}
	if !s.kept.Close(abi.CauseStopped, reason) {
		s.broker.unwritten.Store(keptKey{s.plugin, s.sandbox.ID}, s.kept)
	}
	s.kept = nil
}

// dropUnwrittenOfDeleted frees what is held in memory for sandboxes that are gone.
func (b *Broker) dropUnwrittenOfDeleted() {
	for key := range b.unwritten.Range {
		if b.Fleet != nil && b.Fleet.IDOf(key.(keptKey).sandboxID) == "" {
			b.unwritten.Delete(key)
		}
	}
}

// keepKeyLocked puts a key's change on disk, if either entry is kept. s.mu must be held.
func (s *scope) keepKeyLocked(key string, old, next *entry) (err error) {
	switch {
	case next != nil && next.kept:
		err = s.kept.Put(key, keep.Value{Data: next.value, Version: next.version})
	case old != nil && old.kept:
		err = s.kept.Delete(key)
	}
	if err != nil {
		return fmt.Errorf("the change could not be written to the server's disk, and was not made: %w", err)
	}
	return nil
}

// saveLocked sets the saved value of a session, and keeps it. s.mu must be held.
func (s *scope) saveLocked(g *generation, v *session, saved json.RawMessage) error {
	if len(saved) > abi.MaxSaved {
		return abi.Errorf(abi.CodeLimit, "a session's saved value may have at most %d bytes", abi.MaxSaved)
	}
	if err := s.loadKeptLocked(); err != nil {
		return err
	}
	if err := s.spend(g, int64(len(saved)-len(v.saved))); err != nil {
		return err
	}
	v.saved, v.kept = slices.Clone(saved), true
	s.kept.Save(v.keptName(), v.saved, v.evictable)
	return nil
}

// loseLocked closes a session that its plugin has not asked to close. s.mu must be held.
func (s *scope) loseLocked(v *session, cause abi.Cause, reason string) {
	if v.kept {
		s.kept.Lose(v.keptName(), cause, reason)
		v.kept = false
	}
	s.closeLocked(v.node)
}

func (k sessionKey) keptName() keep.Name { return keep.Name{Kind: k.kind, Name: k.name} }

func sessionForget(c *call, args abi.ForgetArgs) (abi.Forgotten, error) {
	s := c.scope
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.loadKeptLocked(); err != nil {
		return abi.Forgotten{}, err
	}
	return abi.Forgotten{Count: s.kept.ForgetLost(keep.Name{Kind: args.Kind, Name: args.Name})}, nil
}
