package main

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// state is what a session remembers.
type state struct {
	Dir  string `json:"dir"`
	Node string `json:"node"`
	// Cwd is where the code has gone with process.chdir, if it has left Dir.
	Cwd string `json:"cwd,omitempty"`
	// Running says that a cell is under way, perhaps past its timeout, and Unsure
	// that one was cut short and may have changed the folder, until a client has been told.
	Running bool `json:"running,omitempty"`
	Unsure  bool `json:"unsure,omitempty"`
	// Closing says that a client has deleted the session, and its Node is exiting.
	Closing bool `json:"closing,omitempty"`
	// Cells counts the executes so far.
	Cells int `json:"cells,omitempty"`
	// Kernel is nil until the first execute, and after one that saw it end.
	Kernel *kernel `json:"kernel,omitempty"`
	// Lost says how the last kernel ended, until an execute has started the next.
	Lost string `json:"lost,omitempty"`
	// StdoutRead and StderrRead are the offsets up to which replies have told the session's logs.
	StdoutRead int64 `json:"stdout_read,omitempty"`
	StderrRead int64 `json:"stderr_read,omitempty"`
}

type session = pdk.Session[state]

// openSession uses or creates a session. One that is named is no longer evictable.
func openSession(t *pdk.Task, name, dir, version string, create abi.NewSession) (*session, error) {
	node, err := findNode(t, version)
	initial := state{Dir: dir, Node: node}
	if err == nil && dir == "" {
		initial.Dir, err = workspaceDir(t)
	}
	if err != nil {
		return nil, err
	}
	create.Limit, create.LimitKey = settings.MaxSessions, "max_sessions"
	create.Saved, create.WaitForWork = initial.saved(create.IdleTimeout), true
	s, err := pdk.OpenSession(t, abi.OpenArgs{Name: name, Create: &create}, initial)
	switch {
	case err == nil && s.Lost != nil:
		return s, restore(s, dir, version, node)
	case err != nil || s.Created:
		return s, err
	case version != "" && s.State.Node != node:
		return nil, pdk.Invalid("version", "session %q runs on %s, not %s; use another session_id", s.Name, s.State.Node, node)
	}
	return s, s.Pin()
}

type sessionInfo struct {
	SessionID   string `json:"session_id"`
	Cwd         string `json:"cwd"`
	CreatedAt   int64  `json:"created_at"`
	LastUsed    int64  `json:"last_used"`
	MaxIdleTime int64  `json:"max_idle_time"`
	AgeSeconds  int64  `json:"age_seconds"`
	State       string `json:"state"`
	Version     string `json:"version"`
}

func describe(t *pdk.Task, s *session) sessionInfo {
	info := sessionInfo{
		SessionID: s.Name, Cwd: s.State.Dir, CreatedAt: s.CreatedAt, LastUsed: s.UsedAt, MaxIdleTime: s.IdleTimeout,
		AgeSeconds: max(0, t.Date().UnixMilli()-s.UsedAt) / 1000, State: "IDLE", Version: s.State.Node,
	}
	if s.InUse {
		info.State = "EXECUTING"
	}
	return info
}

type sessionInput struct {
	SessionID   string `json:"session_id"`
	Version     string `json:"version"`
	Cwd         string `json:"cwd"`
	MaxIdleTime int64  `json:"max_idle_time"`
}

// dir checks the directory, where one is given.
func (in sessionInput) dir(t *pdk.Task) (string, error) {
	if in.Cwd == "" {
		return "", nil
	}
	return t.Dir("cwd", in.Cwd)
}

// peek reads a session without putting off its expiry.
func (in sessionInput) peek(t *pdk.Task) (*session, error) {
	node, err := narrowTo(t, in.Version)
	if err != nil {
		return nil, err
	}
	s, err := pdk.OpenSession(t, abi.OpenArgs{Name: in.SessionID, Peek: true}, state{})
	if err == nil && node != "" && s.State.Node != node {
		return nil, pdk.Fail(404, "there is no session %q on %s; it runs on %s", s.Name, node, s.State.Node)
	}
	return s, err
}

type createResult struct {
	SessionID string      `json:"session_id"`
	Created   bool        `json:"created"`
	Message   *string     `json:"message"`
	Session   sessionInfo `json:"session"`
}

func createSession(t *pdk.Task, in sessionInput) (*createResult, error) {
	dir, err := in.dir(t)
	if err != nil {
		return nil, err
	}
	s, err := openSession(t, in.SessionID, dir, in.Version, abi.NewSession{IdleTimeout: in.MaxIdleTime * 1000})
	if err != nil {
		return nil, err
	}
	out := &createResult{SessionID: s.Name, Created: s.Created, Session: describe(t, s)}
	if s.State.Lost != "" {
		t.AddHint("The session's Node.js " + s.State.Lost + ", and its variables are lost.")
	}
	if !out.Created {
		out.Message = new("The session exists already, and is unchanged")
	}
	return out, nil
}

type listResult struct {
	Sessions map[string]sessionInfo `json:"sessions"`
}

func listSessions(t *pdk.Task, in sessionInput) (listResult, error) {
	out := listResult{Sessions: map[string]sessionInfo{}}
	node, err := narrowTo(t, in.Version)
	if err != nil {
		return out, err
	}
	sessions, err := pdk.ListSessions[state](t, "")
	for _, s := range sessions {
		if node == "" || s.State.Node == node {
			out.Sessions[s.Name] = describe(t, s)
		}
	}
	return out, err
}

type sessionResult struct {
	Updated bool        `json:"updated,omitempty"`
	Session sessionInfo `json:"session"`
}

func getSession(t *pdk.Task, in sessionInput) (*sessionResult, error) {
	s, err := in.peek(t)
	if err != nil {
		return nil, err
	}
	return &sessionResult{Session: describe(t, s)}, nil
}

func updateSession(t *pdk.Task, in sessionInput) (*sessionResult, error) {
	if _, err := in.peek(t); err != nil {
		return nil, err
	}
	dir, err := in.dir(t)
	if err != nil {
		return nil, err
	}
	// Using the session restarts its idle time, so a shorter limit does not end it at once.
	s, err := pdk.FindSession[state](t, in.SessionID)
	if err != nil {
		return nil, err
	}
	change := abi.UpdateArgs{Evictable: new(false)}
	if in.MaxIdleTime > 0 {
		change.IdleTimeout = new(in.MaxIdleTime * 1000)
	}
	err = save(s, change, func(st *state) {
		if dir != "" && (dir != st.Dir || st.Unsure) {
			st.Dir, st.Cwd, st.Unsure = dir, "", false
		}
	})
	if err != nil {
		return nil, err
	}
	return &sessionResult{Updated: true, Session: describe(t, s)}, nil
}

type interruptResult struct {
	Interrupted bool `json:"interrupted"`
}

func interruptSession(t *pdk.Task, in sessionInput) (interruptResult, error) {
	s, err := in.peek(t)
	if err != nil {
		return interruptResult{}, err
	}
	if !s.InUse || !s.State.Running || s.State.Kernel == nil {
		t.Message = "The session is running nothing"
		return interruptResult{}, nil
	}
	return interruptResult{Interrupted: true}, s.State.Kernel.cancel(t, s.State.Cells)
}

type deleteResult struct {
	Deleted bool `json:"deleted"`
}

func deleteSession(t *pdk.Task, in sessionInput) (deleteResult, error) {
	// One that was lost cannot be read, but is forgotten.
	s, err := in.peek(t)
	if err != nil && abi.CodeOf(err) != abi.CodeNotFound {
		return deleteResult{}, err
	}
	if err == nil && t.Detach() == nil && s.Update(func(st *state) { st.Closing = true }) == nil && s.State.Kernel != nil {
		// This lets its exit listeners run. If it fails, closing the session kills Node.
		_, _ = pdk.Do(t, abi.ProcSignal, abi.SignalArgs{Proc: s.State.Kernel.Proc, Signal: "SIGTERM", Stop: true})
	}
	return deleteResult{Deleted: true}, pdk.CloseSession(t, in.SessionID)
}
