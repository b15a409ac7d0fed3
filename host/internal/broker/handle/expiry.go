package handle

import (
	"fmt"
	"time"

	"github.com/sandhost/sandhost/abi"
)

// A session that has no users can expire, or be evicted for a newer one. Its users are
// the tasks that have opened it, and the resources of [Scope.AddUser].

const evictReason = "it gave way to newer sessions"

// AddUser is [Scope.Add] under an owner that by default is the sandbox. If the owner is a session,
// the resource keeps that session in use. The caller must call leave, which also closes the node.
func (s *Scope) AddUser(owner abi.Handle, r Resource) (n *Node, leave func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	parent, err := s.ownerOrRootLocked(owner)
	if err == nil {
		err = s.checkRoomLocked(parent)
	}
	if err != nil {
		return nil, nil, err
	}
	n = s.attachLocked(parent, r)
	session := parent.Session()
	if session != nil {
		session.users++
	}
	return n, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.closeLocked(n)
		if session != nil {
			session.leaveLocked()
		}
	}, nil
}

// leaveLocked ends one use of the session. The scope's lock must be held.
func (v *Session) leaveLocked() {
	v.users--
	if !v.node.closed {
		v.touchLocked()
	} else if v.users == 0 {
		for _, closed := range v.remains {
			v.scope.forgetLocked(closed)
		}
		v.remains = nil
	}
}

// workingLocked reports whether the session has anything running, or a lock held. The scope's lock must be held.
func (v *Session) workingLocked() bool {
	for child := range v.node.children {
		if job, ok := child.Resource.(Job); child.work || ok && job.Working() {
			return true
		}
	}
	return len(v.node.locks) > 0
}

// touchLocked marks the session as just used, and restarts its expiry if it is idle. The scope's lock must be held.
func (v *Session) touchLocked() {
	v.usedAt, v.idleSince, v.wasWorking = time.Now(), v.scope.Sandbox.Clock.Now(), false
	v.scope.byUse[v.kind].MoveToBack(v.place)
	v.scheduleExpiryLocked()
}

// scheduleExpiryLocked sets the timer of an idle session. The scope's lock must be held.
func (v *Session) scheduleExpiryLocked() {
	if v.users > 0 || v.idleTimeout <= 0 {
		return
	}
	left := v.timeLeftLocked()
	if v.expiry == nil {
		v.expiry = time.AfterFunc(left, v.expireIfIdle)
	} else {
		v.expiry.Reset(left)
	}
}

// timeLeftLocked returns the rest of the idle timeout, which a pause does not use up. The scope's lock must be held.
func (v *Session) timeLeftLocked() time.Duration {
	clock := &v.scope.Sandbox.Clock
	left := v.idleTimeout - clock.Now().Sub(v.idleSince)
	if clock.Thawed() != nil {
		return max(left, time.Second)
	}
	return left
}

func (v *Session) expireIfIdle() {
	s := v.scope
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case v.node.closed || v.users > 0 || v.idleTimeout <= 0:
	case v.timeLeftLocked() > 0:
		v.scheduleExpiryLocked()
	case v.waitForWork && v.workingLocked():
		v.wasWorking = true
		v.expiry.Reset(v.idleTimeout)
	case v.wasWorking: // the results of its work get a whole idle timeout
		v.wasWorking = false
		v.expiry.Reset(v.idleTimeout)
	default:
		s.registry.log.Info("session expired", "sandbox", s.Sandbox.ID, "plugin", s.Plugin, "session", v.name, "idle", v.idleTimeout)
		s.loseLocked(v, abi.CauseExpired, fmt.Sprintf("it expired after %v without use", v.idleTimeout))
	}
}

// makeRoomForSessionLocked evicts idle sessions of a kind, least recently used first,
// until one more fits the limit. s.mu must be held.
func (s *Scope) makeRoomForSessionLocked(kind string, create abi.NewSession) error {
	all := s.byUse[kind]
	if all == nil || create.Limit <= 0 {
		return nil
	}
	for e := all.Front(); e != nil && all.Len() >= create.Limit; {
		v := e.Value.(*Session)
		e = e.Next()
		if v.evictable && v.users == 0 && !v.workingLocked() {
			s.loseLocked(v, abi.CauseEvicted, evictReason)
		}
	}
	if all.Len() < create.Limit {
		return nil
	}
	advice := ""
	if create.LimitKey != "" {
		advice = fmt.Sprintf(", or raise plugins.%s.config.%s in sandbox.toml", s.Plugin, create.LimitKey)
	}
	return abi.Errorf(abi.CodeLimit, "the limit of %d %s sessions is reached; close one%s", create.Limit, s.Plugin, advice)
}

// EvictSession is [abi.SessionEvict].
func (h *Holder) EvictSession(args abi.HandleArgs) (abi.None, error) {
	s := h.Scope
	s.mu.Lock()
	defer s.mu.Unlock()
	_, v, err := findLocked[*Session](s, args.Handle)
	if err != nil {
		return abi.None{}, err
	}
	if !v.evictable || v.describeLocked(h).InUse || v.workingLocked() {
		return abi.None{}, abi.Errorf(abi.CodeConflict, "session %q is not evictable, or is in use", v.name)
	}
	s.loseLocked(v, abi.CauseEvicted, evictReason)
	return abi.None{}, nil
}
