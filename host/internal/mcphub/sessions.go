package mcphub

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	maxSessions = 1024
	// sessionIdle is how long a session lasts with no request or stream open.
	sessionIdle = 24 * time.Hour
)

// sessionTable bounds the sessions of /mcp. The SDK has no limit on their
// number, and its idle timer would end one whose client is listening.
type sessionTable struct {
	limit int
	idle  time.Duration

	mu     sync.Mutex
	byID   map[string]*session
	closed bool
}

type session struct {
	id string
	// alive ends with the session, and so do its calls.
	alive  context.Context
	cancel context.CancelFunc
	timer  *time.Timer
	users  int
	used   time.Time
}

// add records a session. At the limit, the one that has been idle longest
// gives way, since most clients never say that they have left.
func (t *sessionTable) add(id string) (*session, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.byID) >= t.limit {
		var oldest *session
		for _, s := range t.byID {
			if s.users == 0 && (oldest == nil || s.used.Before(oldest.used)) {
				oldest = s
			}
		}
		if oldest == nil {
			return nil, fmt.Errorf("%d MCP sessions are in use, which is the limit", t.limit)
		}
		t.drop(oldest)
	}
	s := &session{id: id, used: time.Now()}
	s.alive, s.cancel = context.WithCancel(context.Background())
	s.timer = time.AfterFunc(t.idle, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if s.users == 0 && time.Since(s.used) >= t.idle {
			t.drop(s)
		}
	})
	t.byID[id] = s
	return s, nil
}

// drop ends a session. The caller holds t.mu.
func (t *sessionTable) drop(s *session) {
	delete(t.byID, s.id)
	s.timer.Stop()
	s.cancel()
}

func (t *sessionTable) end(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drop(s)
}

// use keeps a session until [sessionTable.leave]. It returns nil for an unknown id.
func (t *sessionTable) use(id string) *session {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.byID[id]
	if s != nil {
		s.users++
	}
	return s
}

func (t *sessionTable) leave(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.used = time.Now()
	if s.users--; s.users > 0 || s.alive.Err() != nil {
		return
	}
	if s.timer.Reset(t.idle); t.closed {
		t.drop(s)
	}
}

// close ends each session as soon as it is not in use.
func (t *sessionTable) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	for _, s := range t.byID {
		if s.users == 0 {
			t.drop(s)
		}
	}
}
