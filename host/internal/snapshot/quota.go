package snapshot

import "github.com/sandhost/sandhost/abi"

// CountOf returns how many snapshots count towards a team's max_snapshots.
func (s *Store) CountOf(team string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.countOfLocked(team)
}

// countOfLocked is [Store.CountOf]. s.mu must be held.
func (s *Store) countOfLocked(team string) (count int) {
	for _, e := range s.entries {
		if e.Team == team && (e.listed || e.wanted) {
			count++
		}
	}
	return count
}

// checkCountLocked refuses one more listed snapshot beyond a team's limit or the server's. s.mu must be held.
func (s *Store) checkCountLocked(team string) error {
	cfg := s.config.Load()
	switch quota, limit := cfg.Teams[team].MaxSnapshots, cfg.Sandboxes.MaxSnapshots; {
	case quota != nil && s.countOfLocked(team) >= *quota:
		return abi.Errorf(abi.CodeLimit, "the team has reached its limit on snapshots, which is %d; delete some, or raise teams.%s.max_snapshots", *quota, team)
	case s.countLocked() < limit:
		return nil
	case team != "": // the count is not its own
		return abi.Errorf(abi.CodeLimit, "the server has no room for another snapshot; its operator can raise sandboxes.max_snapshots")
	default:
		return abi.Errorf(abi.CodeLimit, "there are %d snapshots, which is the limit; delete some, or raise sandboxes.max_snapshots", limit)
	}
}

// BytesOf adds up a team's snapshots that are listed, warm or among bases, and its snapshots below those.
// That leaves out the copy that an export makes for a moment.
func (s *Store) BytesOf(team string, bases []string) (bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	counted := map[*entry]bool{}
	add := func(e *entry) {
		for ; e != nil && e.Team == team && !counted[e]; e = s.entries[e.Parent] {
			counted[e] = true
			bytes += e.Bytes
			if e.listed || e.warm {
				bytes += e.MemoryBytes
			}
		}
	}
	for _, id := range bases {
		add(s.entries[id])
	}
	for _, e := range s.entries {
		if e.listed || e.warm {
			add(e)
		}
	}
	return bytes
}
