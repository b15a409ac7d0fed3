package handle

import (
	"container/list"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
)

type savedSession struct {
	Kind, Name        string
	Stdout, Stderr    SavedOutput
	CreatedAt, UsedAt time.Time
	Data, Saved       []byte
	Version           int64
	Lost              *abi.Lost
	// Idle is how much of IdleTimeout has passed.
	Idle, IdleTimeout                        time.Duration
	Kept, Evictable, WaitForWork, WasWorking bool
	Spawned                                  int
}

// SaveLocked implements [Resource].
func (v *Session) SaveLocked(sv *Saver) any {
	saved := savedSession{
		Kind: v.kind, Name: v.name, Stdout: sv.Output(v.stdout), Stderr: sv.Output(v.stderr), CreatedAt: v.createdAt, UsedAt: v.usedAt,
		Data: v.data, Saved: v.saved, Version: v.version, Lost: v.lost, IdleTimeout: v.idleTimeout,
		Kept: v.kept, Evictable: v.evictable, WaitForWork: v.waitForWork, Spawned: v.spawned,
	}
	if v.users > 0 { // its users do not come along, so its last use ends here
		saved.UsedAt = time.Now()
	} else {
		saved.Idle, saved.WasWorking = v.scope.Sandbox.Clock.Now().Sub(v.idleSince), v.wasWorking
	}
	return saved
}

func restoreSession(r *Restoring, n *Node, saved savedSession) (Resource, error) {
	s := r.Scope
	s.mu.Lock()
	defer s.mu.Unlock()
	if saved.Kept {
		if err := s.loadKeptLocked(); err != nil {
			return nil, err
		}
	}
	v := &Session{
		sessionKey: sessionKey{saved.Kind, saved.Name}, scope: s, node: n, stdout: r.Output(saved.Stdout), stderr: r.Output(saved.Stderr),
		createdAt: saved.CreatedAt, usedAt: saved.UsedAt, data: saved.Data, saved: saved.Saved, version: saved.Version, lost: saved.Lost,
		idleSince: s.Sandbox.Clock.Now().Add(-saved.Idle), idleTimeout: saved.IdleTimeout,
		kept: saved.Kept, evictable: saved.Evictable, waitForWork: saved.WaitForWork, wasWorking: saved.WasWorking, spawned: saved.Spawned,
	}
	if s.byUse[v.kind] == nil {
		s.byUse[v.kind] = list.New()
	}
	s.sessions[v.sessionKey], v.place = v, s.byUse[v.kind].PushBack(v)
	s.storeBytes += int64(len(v.data) + len(v.saved))
	return v, nil
}

// resumeSessionsLocked puts restored sessions in the order of their use, starts their expiry,
// and tells the journal that they are open. Until then it has them as lost. s.mu must be held.
func (s *Scope) resumeSessionsLocked() {
	sessions := make([]*Session, 0, len(s.sessions))
	for _, v := range s.sessions {
		sessions = append(sessions, v)
	}
	slices.SortFunc(sessions, func(a, b *Session) int { return a.usedAt.Compare(b.usedAt) })
	for _, v := range sessions {
		s.byUse[v.kind].MoveToBack(v.place)
		v.scheduleExpiryLocked()
		if v.kept {
			s.kept.Save(v.keptName(), v.saved, v.evictable)
		}
	}
}
