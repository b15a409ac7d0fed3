package pdktest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sandhost/sandhost/abi"
)

const maxState = 64 << 10

func checkState(state []byte) error {
	if len(state) > maxState {
		return abi.Errorf(abi.CodeLimit, "state may have at most %d bytes", maxState)
	}
	return nil
}

type session struct {
	abi.Session
	kind           string
	saved          []byte
	node           *node
	stdout, stderr *log
	users          int
	remains        []abi.Handle // what stays readable while a closed session has users
}

func (s *session) describe(viewer *task) abi.Session {
	info, others := s.Session, s.users
	if slices.Contains(viewer.sessions, s) {
		others--
	}
	info.InUse = others > 0
	return info
}

func (s *session) working() bool {
	awaitsWork := func(n *node) bool { return n.value == workSubscription{} }
	return len(s.node.locks) > 0 || slices.ContainsFunc(processesOf(s.node), (*Process).working) || slices.ContainsFunc(s.node.children, awaitsWork)
}

func (h *Host) unlist(s *session) {
	h.sessions = slices.DeleteFunc(h.sessions, func(other *session) bool { return other == s })
}

func (h *Host) touch(s *session) {
	h.unlist(s)
	h.sessions, s.UsedAt = append(h.sessions, s), h.now
}

func (h *Host) leave(s *session) {
	if s.users--; !s.node.closed {
		h.touch(s)
	} else if s.users == 0 {
		for _, handle := range s.remains {
			delete(h.handles, handle)
		}
	}
}

func (h *Host) sessionsOf(kind string) []*session {
	return slices.DeleteFunc(slices.Clone(h.sessions), func(s *session) bool { return s.kind != kind })
}

func sessionOpen(c *call, args abi.OpenArgs) (abi.Session, error) {
	h := c.host
	i := slices.IndexFunc(h.sessions, func(s *session) bool { return s.kind == args.Kind && s.Name == args.Name })
	var s *session
	var err error
	switch {
	case i >= 0:
		s = h.sessions[i]
	case args.Create == nil:
		err = abi.Errorf(abi.CodeNotFound, "there is no session %q; it may have expired or been closed", args.Name)
	default:
		s, err = h.createSession(args.Kind, args.Name, *args.Create)
	}
	if err != nil {
		return abi.Session{}, err
	}
	if !args.Peek && !slices.Contains(c.sessions, s) {
		c.sessions = append(c.sessions, s)
		s.users++
		h.touch(s)
	}
	info := s.describe(c.task)
	info.Created = i < 0
	return info, nil
}

func (h *Host) createSession(kind, name string, create abi.NewSession) (*session, error) {
	full := func() bool { return create.Limit > 0 && len(h.sessionsOf(kind)) >= create.Limit }
	for _, old := range h.sessionsOf(kind) {
		if full() && old.Evictable && old.users == 0 && !old.working() {
			h.lose(old, abi.CauseEvicted, evictReason)
		}
	}
	if full() {
		return nil, abi.Errorf(abi.CodeLimit, "the limit of %d sessions is reached; close one, or raise %s", create.Limit, cmp.Or(create.LimitKey, "it"))
	}
	if err := cmp.Or(checkState(create.Data), checkSaved(create.Saved)); err != nil {
		return nil, err
	}
	s := &session{kind: kind}
	s.node = h.attach(h.root, "session", s)
	s.stdout, s.stderr = h.newLog(s.node), h.newLog(s.node)
	s.Session = abi.Session{
		Handle: s.node.handle, Name: cmp.Or(name, fmt.Sprintf("unnamed-%d", h.counter)), Data: create.Data, Version: 1,
		CreatedAt: h.now, IdleTimeout: create.IdleTimeout, Evictable: create.Evictable, Stdout: s.stdout.handle, Stderr: s.stderr.handle,
	}
	s.saved = create.Saved
	if lost, ok := h.lost[s.key()]; ok && s.saved != nil {
		s.Lost, s.saved = &lost, lost.Saved
	}
	delete(h.lost, s.key())
	h.touch(s)
	expiry := func() int64 {
		if s.users > 0 || s.IdleTimeout <= 0 || create.WaitForWork && s.working() {
			return never
		}
		return s.UsedAt + s.IdleTimeout
	}
	h.schedule(func() bool {
		if h.now >= expiry() {
			h.lose(s, abi.CauseExpired, "it expired")
		}
		return s.node.closed
	}, expiry)
	return s, nil
}

func sessionGet(c *call, args abi.HandleArgs) (abi.Session, error) {
	s, err := find[*session](c.host, args.Handle, "session")
	if err != nil {
		return abi.Session{}, err
	}
	return s.describe(c.task), nil
}

func sessionList(c *call, args abi.KindArgs) (out abi.Sessions, _ error) {
	out.Sessions = []abi.Session{}
	for _, s := range c.host.sessionsOf(args.Kind) {
		out.Sessions = append(out.Sessions, s.describe(c.task))
	}
	return out, nil
}

func sessionUpdate(c *call, args abi.UpdateArgs) (abi.Session, error) {
	s, err := find[*session](c.host, args.Session, "session")
	if err := cmp.Or(err, checkState(args.Data), checkSaved(args.Saved)); err != nil {
		return abi.Session{}, err
	}
	if args.IfVersion != 0 && args.IfVersion != s.Version {
		return abi.Session{}, abi.Errorf(abi.CodeConflict, "session %q is at version %d, not %d", s.Name, s.Version, args.IfVersion)
	}
	if args.Data != nil {
		s.Data = args.Data
	}
	if args.Evictable != nil {
		s.Evictable = *args.Evictable
	}
	if args.IdleTimeout != nil {
		s.IdleTimeout = *args.IdleTimeout
	}
	if args.Saved != nil {
		s.saved = args.Saved
	}
	if args.Recovered {
		s.Lost = nil
	}
	s.Version++
	return s.describe(c.task), nil
}
