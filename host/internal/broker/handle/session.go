package handle

import (
	"container/list"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
)

const (
	// MaxName bounds the name of a session or a handler.
	MaxName = 256
	// MaxState bounds a session's data, and the state of a subscription or a WebSocket.
	MaxState = 64 << 10
)

type sessionKey struct{ kind, name string }

// Session is an owner with a name, a small record, two logs and an idle expiry.
// It is always a child of the root.
type Session struct {
	sessionKey
	scope          *Scope
	node           *Node
	stdout, stderr Output
	createdAt      time.Time
	waitForWork    bool

	// Under the scope's lock.
	place       *list.Element // in the scope's byUse
	data        json.RawMessage
	version     int64
	kept        bool // the scope's keep.Store lists it as open
	saved       json.RawMessage
	lost        *abi.Lost
	usedAt      time.Time
	idleSince   time.Time // usedAt on the sandbox's clock
	idleTimeout time.Duration
	expiry      *time.Timer
	evictable   bool
	wasWorking  bool // when its expiry was last due
	spawned     int
	users       int
	remains     []closedHandle // what stays readable while a closed session has users
}

// Session returns the node's resource if that is a session, and otherwise nil.
func (n *Node) Session() *Session {
	session, _ := n.Resource.(*Session)
	return session
}

// Kind implements [Resource].
func (*Session) Kind() Kind { return Kind{Prefix: "session", Noun: "session"} }

// CloseLocked implements [Resource].
func (v *Session) CloseLocked() Teardown {
	s := v.scope
	delete(s.sessions, v.sessionKey)
	s.byUse[v.kind].Remove(v.place)
	if s.byUse[v.kind].Len() == 0 {
		delete(s.byUse, v.kind)
	}
	s.storeBytes -= int64(len(v.data) + len(v.saved))
	if v.kept && s.kept != nil {
		s.kept.Forget(v.keptName()) // it was closed on purpose
	}
	if v.expiry != nil {
		v.expiry.Stop()
	}
	return Teardown{}
}

// Name returns the session's name.
func (v *Session) Name() string { return v.name }

// Outputs returns the logs that the session's processes can share.
func (v *Session) Outputs() (stdout, stderr Output) { return v.stdout, v.stderr }

// describeLocked describes the session to a task. The scope's lock must be held.
func (v *Session) describeLocked(viewer *Holder) abi.Session {
	others := v.users
	if slices.Contains(viewer.sessions, v) {
		others--
	}
	return abi.Session{
		Handle: v.node.Handle, Name: v.name, Data: v.data, Version: v.version,
		CreatedAt: v.createdAt.UnixMilli(), UsedAt: v.usedAt.UnixMilli(), IdleTimeout: v.idleTimeout.Milliseconds(),
		Evictable: v.evictable, InUse: others > 0, Stdout: v.stdout.Handle, Stderr: v.stderr.Handle, Spawned: v.spawned,
		Lost: v.lost,
	}
}

// OpenSession is [abi.SessionOpen].
func (h *Holder) OpenSession(args abi.OpenArgs) (abi.Session, error) {
	s := h.Scope
	s.mu.Lock()
	defer s.mu.Unlock()
	v, found := s.sessions[sessionKey{args.Kind, args.Name}]
	if !found {
		if args.Create == nil {
			return abi.Session{}, s.noSessionLocked(sessionKey{args.Kind, args.Name})
		}
		var err error
		if v, err = h.createSessionLocked(args); err != nil {
			return abi.Session{}, err
		}
	}
	if !args.Peek && !slices.Contains(h.sessions, v) {
		h.sessions = append(h.sessions, v)
		v.users++
		v.touchLocked()
	}
	info := v.describeLocked(h)
	info.Created = !found
	return info, nil
}

// noSessionLocked says why there is no such session. s.mu must be held.
func (s *Scope) noSessionLocked(key sessionKey) error {
	if err := s.loadKeptLocked(); err != nil {
		return err
	}
	if lost := s.kept.Lost(key.keptName()); lost != nil {
		return abi.Errorf(abi.CodeNotFound, "there is no session %.256q; it ended, with all that it ran, because %s", key.name, lost.Reason)
	}
	return abi.Errorf(abi.CodeNotFound, "there is no session %.256q; it may have expired or been closed", key.name)
}

// createSessionLocked adds a session. The scope's lock must be held.
func (h *Holder) createSessionLocked(args abi.OpenArgs) (*Session, error) {
	s := h.Scope
	if len(args.Name) > MaxName || len(args.Kind) > MaxName {
		return nil, abi.Errorf(abi.CodeInvalid, "a session's name may have at most %d bytes", MaxName)
	}
	if err := s.checkRoomLocked(s.root); err != nil {
		return nil, err
	}
	saved := args.Create.Saved
	var lost *abi.Lost
	if saved != nil {
		if err := s.loadKeptLocked(); err != nil {
			return nil, err
		}
		if lost = s.kept.Lost(sessionKey{args.Kind, args.Name}.keptName()); lost != nil {
			saved = lost.Saved
		}
	}
	if err := s.makeRoomForSessionLocked(args.Kind, *args.Create); err != nil {
		return nil, err
	}
	v := &Session{
		sessionKey: sessionKey{args.Kind, args.Name}, scope: s, version: 1, createdAt: time.Now(),
		idleTimeout: Millis(args.Create.IdleTimeout), evictable: args.Create.Evictable, waitForWork: args.Create.WaitForWork, lost: lost,
	}
	if err := h.setDataLocked(v, args.Create.Data); err != nil {
		return nil, err
	}
	if v.name == "" {
		v.name = newUUID()
	}
	if args.Create.Saved != nil {
		if err := h.saveLocked(v, saved); err != nil {
			s.storeBytes -= int64(len(v.data))
			return nil, err
		}
	}
	v.node = s.attachLocked(s.root, v)
	for _, out := range []*Output{&v.stdout, &v.stderr} {
		out.Log = s.Logs.New()
		out.Handle = s.attachLocked(v.node, Log{out.Log}).Handle
	}
	if s.byUse[v.kind] == nil {
		s.byUse[v.kind] = list.New()
	}
	s.sessions[v.sessionKey], v.place = v, s.byUse[v.kind].PushBack(v)
	v.touchLocked()
	return v, nil
}

// setDataLocked replaces a session's data. The scope's lock must be held.
func (h *Holder) setDataLocked(v *Session, data json.RawMessage) error {
	if len(data) > MaxState {
		return abi.Errorf(abi.CodeLimit, "a session's data may have at most %d bytes", MaxState)
	}
	if err := h.spendLocked(int64(len(data) - len(v.data))); err != nil {
		return err
	}
	v.data = data
	return nil
}

// GetSession is [abi.SessionGet].
func (h *Holder) GetSession(args abi.HandleArgs) (abi.Session, error) {
	s := h.Scope
	s.mu.Lock()
	defer s.mu.Unlock()
	_, v, err := findLocked[*Session](s, args.Handle)
	if err != nil {
		return abi.Session{}, err
	}
	return v.describeLocked(h), nil
}

// ListSessions is [abi.SessionList].
func (h *Holder) ListSessions(args abi.KindArgs) (abi.Sessions, error) {
	s := h.Scope
	s.mu.Lock()
	defer s.mu.Unlock()
	out := abi.Sessions{Sessions: []abi.Session{}}
	if all := s.byUse[args.Kind]; all != nil {
		for e := all.Front(); e != nil; e = e.Next() {
			out.Sessions = append(out.Sessions, e.Value.(*Session).describeLocked(h))
		}
	}
	return out, nil
}

// CountSessions counts the sessions that clients know: those of the empty kind.
func (s *Scope) CountSessions() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if all := s.byUse[""]; all != nil {
		return all.Len()
	}
	return 0
}

// UpdateSession is [abi.SessionUpdate].
func (h *Holder) UpdateSession(args abi.UpdateArgs) (abi.Session, error) {
	s := h.Scope
	s.mu.Lock()
	defer s.mu.Unlock()
	_, v, err := findLocked[*Session](s, args.Session)
	if err != nil {
		return abi.Session{}, err
	}
	if args.IfVersion != 0 && args.IfVersion != v.version {
		return abi.Session{}, abi.Errorf(abi.CodeConflict, "session %q is at version %d, not %d", v.name, v.version, args.IfVersion)
	}
	before := v.data
	if args.Data != nil {
		if err := h.setDataLocked(v, args.Data); err != nil {
			return abi.Session{}, err
		}
	}
	if args.Saved != nil {
		if err := h.saveLocked(v, args.Saved); err != nil {
			s.storeBytes += int64(len(before) - len(v.data))
			v.data = before
			return abi.Session{}, err
		}
	}
	if args.Evictable != nil && *args.Evictable != v.evictable {
		v.evictable = *args.Evictable
		if v.kept {
			s.kept.Save(v.keptName(), v.saved, v.evictable)
		}
	}
	if args.Recovered {
		v.lost = nil
	}
	if args.IdleTimeout != nil {
		v.idleTimeout = Millis(*args.IdleTimeout)
		v.scheduleExpiryLocked()
	}
	v.version++
	v.node.Changed.Notify()
	return v.describeLocked(h), nil
}

// SessionCondition prepares [abi.WhenChanged].
func (s *Scope) SessionCondition(c abi.Condition) (Condition, error) {
	n, v, err := Find[*Session](s, c.Handle)
	return Condition{Node: n, Holds: func(*abi.Fired) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return v.version != c.Version
	}}, err
}

func newUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // never fails
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
