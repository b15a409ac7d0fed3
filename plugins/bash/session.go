package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// state is what a session remembers. It outlasts a stop as a [savedState].
type state struct {
	// Dir is empty for the workspace.
	Dir      string `json:"dir,omitempty"`
	Snapshot string `json:"snapshot,omitempty"`
	// User is empty for the sandbox's.
	User string `json:"user,omitempty"`
}

// savedState is a session's saved value.
type savedState struct {
	Format   int    `json:"format"`
	Dir      string `json:"dir,omitempty"`
	Snapshot string `json:"snapshot,omitempty"`
	User     string `json:"user,omitempty"`
}

const savedFormat = 1

func (s state) saved() ([]byte, error) {
	return pdk.Marshal(&savedState{Format: savedFormat, Dir: s.Dir, Snapshot: s.Snapshot, User: s.User})
}

type session = pdk.Session[state]

// openSession uses or creates a session. An evictable one gives way at the
// limit, so that clients who never name a session never reach it. A client may
// shorten the operator's idle timeout, but not lengthen it.
func openSession(t *pdk.Task, name string, initial state, evictable bool, idle int64) (*session, error) {
	if idle == 0 || settings.IdleTimeout > 0 && idle > settings.IdleTimeout {
		idle = settings.IdleTimeout
	}
	saved, err := initial.saved()
	if err != nil {
		return nil, err
	}
	s, err := pdk.OpenSession(t, abi.OpenArgs{Name: name, Create: &abi.NewSession{
		IdleTimeout: idle, Limit: settings.MaxSessions, LimitKey: "max_sessions", Evictable: evictable, Saved: saved,
	}}, initial)
	if err == nil && s.Lost != nil {
		err = recoverSession(t, s, initial)
	}
	return s, err
}

// recoverSession gives a session the state of the lost one that it replaces,
// unless the request asks for another.
func recoverSession(t *pdk.Task, s *session, asked state) error {
	lost := s.Lost
	var old savedState
	known := pdk.Unmarshal(lost.Saved, &old) == nil && old.Format == savedFormat
	if !known {
		old = savedState{}
	}
	if err := save(s, state{Dir: cmp.Or(asked.Dir, old.Dir), Snapshot: cmp.Or(asked.Snapshot, old.Snapshot), User: cmp.Or(asked.User, old.User)}); err != nil {
		return err
	}
	t.AddHint("The session had ended because " + lost.Reason + ". Its earlier commands, their output and all that they left running are gone.")
	if !known && asked.Dir == "" {
		return pdk.Fail(409, "the server could not save the directory of session %q, which is now the workspace; nothing was run", s.Name)
	}
	return nil
}

// save sets the session's state.
func save(s *session, next state) error {
	saved, err := next.saved()
	if err != nil {
		return err
	}
	return s.UpdateWith(abi.UpdateArgs{Saved: saved, Recovered: true}, func(st *state) { *st = next })
}

func commandsOf(t *pdk.Task, s *session) ([]abi.Proc, error) {
	list, err := pdk.Do(t, abi.ProcList, abi.HandleArgs{Handle: s.Handle})
	return list.Procs, err
}

// pick returns the command with an id. Without one it returns the latest that
// is running, or else the latest, or else nil.
func pick(commands []abi.Proc, id string) (*abi.Proc, error) {
	for i, command := range slices.Backward(commands) {
		if string(command.Handle) == id || id == "" && command.Running {
			return &commands[i], nil
		}
	}
	if id != "" {
		return nil, pdk.Fail(404, "the session has no command %q; it keeps only its latest", id)
	}
	if len(commands) == 0 {
		return nil, nil
	}
	return &commands[len(commands)-1], nil
}

// target names a command, or a session's current one.
type target struct {
	SessionID string `json:"session_id"`
	CommandID string `json:"command_id"`
}

// find uses the session, and returns its commands and the one that is meant, if any.
func (in target) find(t *pdk.Task) (*session, []abi.Proc, *abi.Proc, error) {
	s, err := pdk.FindSession[state](t, in.SessionID)
	if err != nil {
		return nil, nil, nil, err
	}
	commands, err := commandsOf(t, s)
	if err != nil {
		return nil, nil, nil, err
	}
	command, err := pick(commands, in.CommandID)
	return s, commands, command, err
}

type sessionInfo struct {
	SessionID      string  `json:"session_id"`
	Status         string  `json:"status"`
	WorkingDir     string  `json:"working_dir"`
	CreatedAt      string  `json:"created_at"`
	LastUsedAt     string  `json:"last_used_at"`
	CurrentCommand *string `json:"current_command"`
	CommandCount   int     `json:"command_count"`
}

func describe(t *pdk.Task, s *session, workspace string) (sessionInfo, error) {
	stamp := func(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.RFC3339Nano) }
	info := sessionInfo{
		SessionID: s.Name, Status: "ready", WorkingDir: cmp.Or(s.State.Dir, workspace),
		CreatedAt: stamp(s.CreatedAt), LastUsedAt: stamp(s.UsedAt), CommandCount: s.Spawned,
	}
	commands, err := commandsOf(t, s)
	if current, _ := pick(commands, ""); current != nil && current.Running {
		info.CurrentCommand = &current.Label
	}
	return info, err
}

func listSessions(t *pdk.Task, _ struct{}) ([]sessionInfo, error) {
	sandbox, err := pdk.Do(t, abi.SandboxInfo, abi.None{})
	if err != nil {
		return nil, err
	}
	sessions, err := pdk.ListSessions[state](t, "")
	infos := []sessionInfo{}
	for _, s := range sessions {
		if info, err := describe(t, s, sandbox.Workspace); err == nil {
			infos = append(infos, info)
		} else if !pdk.Gone(err) {
			return nil, err
		}
	}
	return infos, err
}

type createInput struct {
	SessionID    string  `json:"session_id"`
	ExecDir      string  `json:"exec_dir"`
	User         string  `json:"user"`
	SnapshotPath string  `json:"snapshot_path"`
	IdleTimeout  float64 `json:"idle_timeout"`
}

func createSession(t *pdk.Task, in createInput) (sessionInfo, error) {
	initial := state{User: in.User}
	sandbox, err := pdk.Do(t, abi.SandboxInfo, abi.None{})
	var asked abi.Account
	if err == nil && in.User != "" {
		asked, err = t.ActAs("user", in.User)
	}
	if err == nil && in.ExecDir != "" {
		initial.Dir, err = t.Dir("exec_dir", in.ExecDir)
	}
	if err != nil {
		return sessionInfo{}, err
	}
	if in.SnapshotPath != "" {
		file, err := t.Stat(in.SnapshotPath)
		if err != nil || file.Type != abi.TypeFile {
			return sessionInfo{}, pdk.Invalid("snapshot_path", "there is no file %s", in.SnapshotPath)
		}
		initial.Snapshot = file.Path
	}
	s, err := openSession(t, in.SessionID, initial, false, pdk.Millis(pdk.Seconds(in.IdleTimeout)))
	if err == nil {
		err = s.Pin()
	}
	if err != nil {
		return sessionInfo{}, err
	}
	if in.User != "" && in.User != s.State.User {
		// One account has several spellings, such as "root", "0" and none at all.
		if own, err := t.ActAs("user", s.State.User); err != nil {
			return sessionInfo{}, err
		} else if own != asked {
			return sessionInfo{}, pdk.Fail(409, "session %q exists already, with another user; close it, or name the user in each exec", s.Name)
		}
	}
	if !s.Created && t.Hint == "" {
		t.Message = "The session exists already, and is unchanged"
	}
	return describe(t, s, sandbox.Workspace)
}

func closeSession(t *pdk.Task, in target) (any, error) {
	t.Message = "Session closed"
	return nil, pdk.CloseSession(t, in.SessionID)
}
