package main

import (
	"cmp"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// activeWindow is how lately a session was used if stats counts it as active.
const activeWindow = 5 * time.Minute

// openSession uses or creates a session. An evictable one gives way at the
// limit until a client names it, so clients who never name one never reach it.
func openSession(t *pdk.Task, name string, initial state, evictable bool) (*session, error) {
	saved, err := pdk.Marshal(new(initial.initialSaved()))
	if err != nil {
		return nil, err
	}
	s, err := pdk.OpenSession(t, abi.OpenArgs{Name: name, Create: &abi.NewSession{
		IdleTimeout: settings.IdleTimeout, Limit: settings.MaxSessions, LimitKey: "max_sessions", Evictable: evictable, Saved: saved,
	}}, initial)
	if err == nil && !evictable {
		err = s.Pin()
	}
	if err == nil {
		err = checkUser(t, s, initial.User)
	}
	return s, err
}

// readyShell is [liveShell], but it leaves no new session behind if it fails.
func readyShell(t *pdk.Task, s *session) (*pdk.Process, error) {
	created := s.Created && s.Lost == nil
	shell, err := liveShell(t, s)
	if err != nil && created {
		_ = s.Close() // the first error is the one to tell
	}
	return shell, err
}

// closedMeanwhile explains an error that comes of another request closing the session.
func closedMeanwhile(s *session, err error) error {
	if pdk.Gone(err) {
		return pdk.Fail(404, "session %q was closed", s.Name)
	}
	return err
}

type createInput struct {
	ID               string `json:"id"`
	ExecDir          string `json:"exec_dir"`
	User             string `json:"user"`
	NoChangeTimeout  *int   `json:"no_change_timeout"`
	PreserveSymlinks bool   `json:"preserve_symlinks"`
}

type createResult struct {
	SessionID  string `json:"session_id"`
	WorkingDir string `json:"working_dir"`
}

func createSession(t *pdk.Task, in createInput) (createResult, error) {
	initial := state{User: in.User, NoChange: *cmp.Or(in.NoChangeTimeout, new(defaultNoChange)), PreserveSymlinks: in.PreserveSymlinks}
	err := actAs(t, in.User)
	if err == nil && in.ExecDir != "" {
		if initial.Dir, err = t.Dir("exec_dir", in.ExecDir); err == nil && in.PreserveSymlinks {
			initial.Dir, err = absolute(t, in.ExecDir)
		}
	}
	if err != nil {
		return createResult{}, err
	}
	s, err := openSession(t, in.ID, initial, false)
	if err != nil {
		return createResult{}, err
	}
	if !s.Created {
		t.Message = "The session exists already, and is unchanged"
	}
	lost := s.Lost != nil
	if _, err = readyShell(t, s); err == nil {
		err = tellDoubt(t, s, false) // the reply has the directory
	}
	if err == nil && lost && (in.NoChangeTimeout != nil || in.PreserveSymlinks) {
		err = configure(t, s, in.NoChangeTimeout, in.PreserveSymlinks)
	}
	if err != nil {
		return createResult{}, closedMeanwhile(s, err)
	}
	dir, err := currentDir(t, s)
	return createResult{SessionID: s.Name, WorkingDir: dir}, err
}

func terminalURL(t *pdk.Task, _ struct{}) (string, error) {
	created, err := createSession(t, createInput{})
	return t.Request().BaseURL + "/terminal?session_id=" + created.SessionID, err
}

type updateInput struct {
	target
	NoChangeTimeout *int `json:"no_change_timeout"`
}

func updateSession(t *pdk.Task, in updateInput) (any, error) {
	s, err := pdk.FindSession[state](t, in.ID)
	if err != nil || in.NoChangeTimeout == nil {
		return nil, err
	}
	t.Message = "Session updated"
	return nil, configure(t, s, in.NoChangeTimeout, false)
}

// configure changes the settings that are set, and saves them.
func configure(t *pdk.Task, s *session, noChange *int, preserveSymlinks bool) error {
	v, err := savedOf(t, s)
	if err != nil {
		return err
	}
	v.NoChange, v.PreserveSymlinks = *cmp.Or(noChange, &v.NoChange), v.PreserveSymlinks || preserveSymlinks
	update, err := v.store(t, s)
	if err != nil {
		return err
	}
	return s.UpdateWith(update, func(st *state) { st.NoChange, st.PreserveSymlinks = v.NoChange, v.PreserveSymlinks })
}

type sessionInfo struct {
	WorkingDir     string  `json:"working_dir"`
	CreatedAt      string  `json:"created_at"`
	LastUsedAt     string  `json:"last_used_at"`
	AgeSeconds     int64   `json:"age_seconds"`
	Status         string  `json:"status"`
	CurrentCommand *string `json:"current_command"`
}

func describe(t *pdk.Task, s *session) (info sessionInfo, err error) {
	stamp := func(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.RFC3339Nano) }
	info = sessionInfo{CreatedAt: stamp(s.CreatedAt), LastUsedAt: stamp(s.UsedAt), AgeSeconds: (t.Date().UnixMilli() - s.CreatedAt) / 1000}
	if info.Status, err = statusOf(t, s); err != nil {
		return info, err
	}
	if s.State.Last.running() {
		info.CurrentCommand = &s.State.Last.Text
	} else if info.Status == running && s.State.Line != "" {
		info.CurrentCommand = &s.State.Line
	}
	info.WorkingDir, err = currentDir(t, s)
	return info, err
}

type listResult struct {
	Sessions map[string]sessionInfo `json:"sessions"`
}

func listSessions(t *pdk.Task, _ struct{}) (listResult, error) {
	list := listResult{Sessions: map[string]sessionInfo{}}
	sessions, err := pdk.ListSessions[state](t, "")
	for _, s := range sessions {
		if info, err := describe(t, s); err == nil {
			list.Sessions[s.Name] = info
		} else if !pdk.Gone(err) {
			return list, err
		}
	}
	return list, err
}

type statsResult struct {
	Total      int     `json:"total_sessions"`
	Active     int     `json:"active_sessions"`
	Idle       int     `json:"idle_sessions"`
	Max        int     `json:"max_sessions"`
	Timeout    int64   `json:"session_timeout"`
	UsageRatio float64 `json:"usage_ratio"`
}

func sessionStats(t *pdk.Task, _ struct{}) (statsResult, error) {
	list, err := pdk.Do(t, abi.SessionList, abi.KindArgs{})
	stats := statsResult{Total: len(list.Sessions), Max: settings.MaxSessions, Timeout: settings.IdleTimeout / 1000}
	for _, s := range list.Sessions {
		if s.InUse || t.Date().Sub(time.UnixMilli(s.UsedAt)) < activeWindow {
			stats.Active++
		}
	}
	if stats.Idle = stats.Total - stats.Active; stats.Max > 0 {
		stats.UsageRatio = min(1, float64(stats.Total)/float64(stats.Max))
	}
	return stats, err
}

// sessionPath names a session in a URL.
type sessionPath struct {
	SessionID string `json:"session_id"`
}

func closeSession(t *pdk.Task, in sessionPath) (any, error) {
	t.Message = "Session closed"
	return nil, pdk.CloseSession(t, in.SessionID)
}

func closeSessions(t *pdk.Task, _ struct{}) (any, error) {
	list, err := pdk.Do(t, abi.SessionList, abi.KindArgs{})
	for _, s := range list.Sessions {
		err = cmp.Or(err, t.Close(s.Handle))
	}
	_, forgetErr := pdk.Do(t, abi.SessionForget, abi.ForgetArgs{})
	t.Message = "All sessions closed"
	return nil, cmp.Or(err, forgetErr)
}
