package snapshot

import (
	"time"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

const maxLifetime = 100 * 365 * 24 * time.Hour

func checkLifetime(lifetime config.Duration) error {
	if lifetime < 0 || time.Duration(lifetime) > maxLifetime {
		return manifest.BadValue("must be at most 100 years", "lifetime")
	}
	return nil
}

// Start lets the snapshots expire. Those whose time has passed are gone when it returns.
func (s *Store) Start() {
	for _, info := range s.List() {
		s.expire(info.ID)
	}
}

// expire deletes a snapshot whose lifetime is over, or has itself called again then.
func (s *Store) expire(id string) {
	s.mu.Lock()
	e, err := s.findLocked("", id)
	due := false
	if err == nil && !e.ExpiresAt.IsZero() && s.opts.Closing.Err() == nil {
		left := time.Until(e.ExpiresAt)
		due = left <= 0
		if !due {
			e.expiry = time.AfterFunc(left, func() { s.expire(id) })
		}
	}
	s.mu.Unlock()
	if !due {
		return
	} else if err := s.Delete(id); err == nil {
		s.opts.Log.Info("the snapshot has expired", "snapshot", id)
	} else if s.Listed("", id) != "" {
		s.opts.Log.Warn("an expired snapshot could not be deleted; the next start tries again", "snapshot", id, "error", err)
	}
}
