package snapshot

import "slices"

// An unlisted snapshot with [Record.Warm] counts as in use, so that it stays, also through a restart, for as long as it has its memory.

// UseWarm returns a team's warm snapshot with that key, which the caller releases, or nil.
func (s *Store) UseWarm(team, key string) *Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		if e.warm && e.Team == team && e.Warm == key {
			e.uses++
			return new(e.Record)
		}
	}
	return nil
}

// Warm returns the warm snapshots, oldest first.
func (s *Store) Warm() (all []Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		if e.warm {
			all = append(all, e.Record)
		}
	}
	slices.SortFunc(all, func(a, b Record) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return all
}

// DropWarm is [Store.Delete] for a warm snapshot. It does nothing the second time.
func (s *Store) DropWarm(id string) {
	s.mu.Lock()
	e := s.entries[id]
	wasWarm := e != nil && e.warm
	if wasWarm {
		e.warm = false
	}
	s.mu.Unlock()
	if wasWarm {
		s.DropMemory(id)
		s.Release(id)
	}
}

// keepIfWarm counts a warm snapshot as in use.
func (e *entry) keepIfWarm() {
	if e.Warm != "" {
		e.warm = true
		e.uses++
	}
}
