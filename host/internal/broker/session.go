package broker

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
	maxName  = 256
	maxState = 64 << 10
	// A session keeps its latest keptProcs processes when they have ended, and up
	// to recentProcs of those that ended within recentTime.
	keptProcs   = 64
	recentProcs = 512
	recentTime  = 10 * time.Minute
)

const evictReason = "it gave way to newer sessions"

type sessionKey struct{ kind, name string }

// session is a named owner. Its fields are under the scope's lock.
type session struct {
	sessionKey
	node           *node
	place          *list.Element
	stdout, stderr *node
	data           json.RawMessage
	version        int64
	kept           bool // the scope's keep.Store lists it as open
	saved          json.RawMessage
	lost           *abi.Lost
	createdAt      time.Time
	usedAt         time.Time
	idleTimeout    time.Duration
	expiry         *time.Timer
	waitForWork    bool
	evictable      bool
	wasWorking     bool // when its expiry was last due
	spawned        int
	users          int
	remains        []*node // what stays readable while a closed session has users
}

func (v *session) describe(viewer *task) abi.Session {
	others := v.users
	if slices.Contains(viewer.sessions, v) {
		others--
	}
	return abi.Session{
		Handle: v.node.handle, Name: v.name, Data: v.data, Version: v.version,
		CreatedAt: v.createdAt.UnixMilli(), UsedAt: v.usedAt.UnixMilli(), IdleTimeout: v.idleTimeout.Milliseconds(),
		Evictable: v.evictable, InUse: others > 0, Stdout: v.stdout.handle, Stderr: v.stderr.handle, Spawned: v.spawned,
		Lost: v.lost,
	}
}

func sessionOpen(c *call, args abi.OpenArgs) (abi.Session, error) {
	s := c.scope
	s.mu.Lock()
	defer s.mu.Unlock()
	v, found := s.sessions[sessionKey{args.Kind, args.Name}]
	if !found {
		if args.Create == nil {
			return abi.Session{}, s.noSessionLocked(sessionKey{args.Kind, args.Name})
		}
		var err error
		if v, err = s.createSession(c.generation, args); err != nil {
			return abi.Session{}, err
		}
	}
	if !args.Peek && !slices.Contains(c.sessions, v) {
		c.sessions = append(c.sessions, v)
		v.users++
		s.touch(v)
	}
	info := v.describe(c.task)
	info.Created = !found
	return info, nil
}

// noSessionLocked says why there is no such session. s.mu must be held.
func (s *scope) noSessionLocked(key sessionKey) error {
	if err := s.loadKeptLocked(); err != nil {
		return err
	}
	if lost := s.kept.Lost(key.keptName()); lost != nil {
		return abi.Errorf(abi.CodeNotFound, "there is no session %.256q; it ended, with all that it ran, because %s", key.name, lost.Reason)
	}
	return abi.Errorf(abi.CodeNotFound, "there is no session %.256q; it may have expired or been closed", key.name)
}

func (s *scope) createSession(g *generation, args abi.OpenArgs) (*session, error) {
	if len(args.Name) > maxName || len(args.Kind) > maxName {
		return nil, abi.Errorf(abi.CodeInvalid, "a session's name may have at most %d bytes", maxName)
	}
	if err := s.room(s.root); err != nil {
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
	if err := s.makeRoomForSession(args.Kind, *args.Create); err != nil {
		return nil, err
	}
	v := &session{
		sessionKey: sessionKey{args.Kind, args.Name}, version: 1, createdAt: time.Now(),
		idleTimeout: millis(args.Create.IdleTimeout), evictable: args.Create.Evictable, waitForWork: args.Create.WaitForWork, lost: lost,
	}
	if err := s.setData(g, v, args.Create.Data); err != nil {
		return nil, err
	}
	if v.name == "" {
		v.name = newUUID()
	}
	if args.Create.Saved != nil {
		if err := s.saveLocked(g, v, saved); err != nil {
			s.storeBytes -= int64(len(v.data))
			return nil, err
		}
	}
	v.node = s.attach(s.root, "session", v)
	v.stdout, v.stderr = s.attach(v.node, "log", s.logs.New()), s.attach(v.node, "log", s.logs.New())
	if s.byUse[v.kind] == nil {
		s.byUse[v.kind] = list.New()
	}
	s.sessions[v.sessionKey], v.place = v, s.byUse[v.kind].PushBack(v)
	s.touch(v)
	return v, nil
}

func (s *scope) makeRoomForSession(kind string, create abi.NewSession) error {
	all := s.byUse[kind]
	if all == nil || create.Limit <= 0 {
		return nil
	}
	for e := all.Front(); e != nil && all.Len() >= create.Limit; {
		v := e.Value.(*session)
		if e = e.Next(); v.evictable && v.users == 0 && !v.working() {
			s.loseLocked(v, abi.CauseEvicted, evictReason)
		}
	}
	if all.Len() < create.Limit {
		return nil
	}
	advice := ""
	if create.LimitKey != "" {
		advice = fmt.Sprintf(", or raise plugins.%s.config.%s in sandbox.toml", s.plugin, create.LimitKey)
	}
	return abi.Errorf(abi.CodeLimit, "the limit of %d %s sessions is reached; close one%s", create.Limit, s.plugin, advice)
}

// working reports whether the session has anything running, or a lock held.
func (v *session) working() bool {
	for child := range v.node.children {
		if p, ok := child.value.(*proc); child.work || ok && p.working() {
			return true
		}
	}
	return len(v.node.locks) > 0
}

// dropOldProcs frees the ended processes that the session need not keep.
func (s *scope) dropOldProcs(v *session) {
	if v.spawned <= keptProcs {
		return
	}
	procs := procsOf(v.node)
	for i, n := range procs[:max(0, len(procs)-keptProcs)] {
		p := n.value.(*proc)
		// The task that spawned it may have yet to read how it ended.
		if !p.hasEnded() || !isDone(p.spawnerDone) || len(procs)-i <= recentProcs && time.Since(p.endedAt) < recentTime {
			continue
		}
		if !p.working() {
			s.closeLocked(n)
		}
	}
}

func (s *scope) setData(g *generation, v *session, data json.RawMessage) error {
	if len(data) > maxState {
		return abi.Errorf(abi.CodeLimit, "a session's data may have at most %d bytes", maxState)
	}
	if err := s.spend(g, int64(len(data)-len(v.data))); err != nil {
		return err
	}
	v.data = data
	return nil
}

// touch marks a session as just used, and restarts its expiry if it is idle.
func (s *scope) touch(v *session) {
	v.usedAt, v.wasWorking = time.Now(), false
	s.byUse[v.kind].MoveToBack(v.place)
	s.scheduleExpiry(v)
}

func (s *scope) scheduleExpiry(v *session) {
	if v.users > 0 || v.idleTimeout <= 0 {
		return
	}
	left := v.idleTimeout - time.Since(v.usedAt)
	if v.expiry != nil {
		v.expiry.Reset(left)
		return
	}
	v.expiry = time.AfterFunc(left, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		switch {
		case v.node.closed || v.users > 0 || v.idleTimeout <= 0 || time.Since(v.usedAt) < v.idleTimeout:
		case v.waitForWork && v.working():
			v.wasWorking = true
			v.expiry.Reset(v.idleTimeout)
		case v.wasWorking: // its results get a whole idle timeout
			v.wasWorking = false
			v.expiry.Reset(v.idleTimeout)
		default:
			s.broker.Log.Info("session expired", "sandbox", s.sandbox.ID, "plugin", s.plugin, "session", v.name, "idle", v.idleTimeout)
			s.loseLocked(v, abi.CauseExpired, fmt.Sprintf("it expired after %v without use", v.idleTimeout))
		}
	})
}

// leave ends one use of a session.
func (s *scope) leave(v *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v.users--; !v.node.closed {
		s.touch(v)
	} else if v.users == 0 {
		for _, n := range v.remains {
			s.forget(n)
		}
		v.remains = nil
	}
}

// unlist takes a closing session out of the scope's books.
func (s *scope) unlist(v *session) {
	delete(s.sessions, v.sessionKey)
	if s.byUse[v.kind].Remove(v.place); s.byUse[v.kind].Len() == 0 {
		delete(s.byUse, v.kind)
	}
	s.storeBytes -= int64(len(v.data) + len(v.saved))
	if v.kept && s.kept != nil {
		s.kept.Forget(v.keptName()) // it was closed on purpose
	}
	if v.expiry != nil {
		v.expiry.Stop()
	}
}

// session needs s.mu.
func (s *scope) session(h abi.Handle) (*session, error) {
	if n := s.handles[h]; n != nil {
		if v, ok := n.value.(*session); ok {
			return v, nil
		}
	}
	return nil, badHandle(h, "session")
}

func sessionGet(c *call, args abi.HandleArgs) (abi.Session, error) {
	c.scope.mu.Lock()
	defer c.scope.mu.Unlock()
	v, err := c.scope.session(args.Handle)
	if err != nil {
		return abi.Session{}, err
	}
	return v.describe(c.task), nil
}

func sessionList(c *call, args abi.KindArgs) (abi.Sessions, error) {
	c.scope.mu.Lock()
	defer c.scope.mu.Unlock()
	out := abi.Sessions{Sessions: []abi.Session{}}
	if all := c.scope.byUse[args.Kind]; all != nil {
		for e := all.Front(); e != nil; e = e.Next() {
			out.Sessions = append(out.Sessions, e.Value.(*session).describe(c.task))
		}
	}
	return out, nil
}

func sessionUpdate(c *call, args abi.UpdateArgs) (abi.Session, error) {
	s := c.scope
	s.mu.Lock()
	defer s.mu.Unlock()
	v, err := s.session(args.Session)
	if err != nil {
		return abi.Session{}, err
	}
	if args.IfVersion != 0 && args.IfVersion != v.version {
		return abi.Session{}, abi.Errorf(abi.CodeConflict, "session %q is at version %d, not %d", v.name, v.version, args.IfVersion)
	}
	before := v.data
	if args.Data != nil {
		if err := s.setData(c.generation, v, args.Data); err != nil {
			return abi.Session{}, err
		}
	}
	if args.Saved != nil {
		if err := s.saveLocked(c.generation, v, args.Saved); err != nil {
			s.storeBytes += int64(len(before) - len(v.data))
			v.data = before
			return abi.Session{}, err
		}
	}
	if args.Evictable != nil && *args.Evictable != v.evictable {
		if v.evictable = *args.Evictable; v.kept {
			s.kept.Save(v.keptName(), v.saved, v.evictable)
		}
	}
	if args.Recovered {
		v.lost = nil
	}
	if args.IdleTimeout != nil {
		v.idleTimeout = millis(*args.IdleTimeout)
		s.scheduleExpiry(v)
	}
	v.version++
	v.node.changed.Notify()
	return v.describe(c.task), nil
}

func sessionEvict(c *call, args abi.HandleArgs) (abi.None, error) {
	s := c.scope
	s.mu.Lock()
	defer s.mu.Unlock()
	v, err := s.session(args.Handle)
	if err != nil {
		return abi.None{}, err
	} else if !v.evictable || v.describe(c.task).InUse || v.working() {
		return abi.None{}, abi.Errorf(abi.CodeConflict, "session %q is not evictable, or is in use", v.name)
	}
	s.loseLocked(v, abi.CauseEvicted, evictReason)
	return abi.None{}, nil
}

func newUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // never fails
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
