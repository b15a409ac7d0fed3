package main

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// state is a session's record. The host keeps it, so it outlives this instance.
type state struct {
	// Dir is a scratch folder that holds the database, and goes with the session.
	Dir string `json:"dir"`
}

// database is a session whose turn the task has.
type database struct {
	*pdk.Session[state]
	task *pdk.Task
	lock abi.Handle
	// timeout is in seconds, for the turn and again for each process.
	timeout int
}

// open uses or creates the request's session, and waits for its turn.
func open(t *pdk.Task, in abi.CodeRequest) (*database, error) {
	s, err := pdk.OpenSession(t, abi.OpenArgs{Name: in.SessionID, Create: &abi.NewSession{
		IdleTimeout: settings.IdleTimeout, Limit: settings.MaxSessions, LimitKey: "max_sessions",
		Evictable: in.SessionID == "" && !in.Stateful,
	}}, state{})
	if err != nil {
		return nil, err
	}
	db := &database{Session: s, task: t, timeout: in.Timeout}
	if db.lock, err = s.Lock("database", pdk.Seconds(float64(in.Timeout))); err != nil {
		return nil, err
	}
	// The request before this one may have made the folder meanwhile.
	if s.State.Dir != "" {
		return db, nil
	}
	dir, err := t.Scratch(s.Handle)
	if err != nil {
		return nil, err
	}
	return db, s.Update(func(st *state) { st.Dir = dir.Path })
}

// start runs sqlite3 on a script.
func (db *database) start(script string, flags ...string) (*pdk.Process, error) {
	return db.task.Spawn(abi.SpawnArgs{
		Runtime: "sqlite3", Args: append(flags, "-init", "/dev/null", "-bail", "-csv", "-header", "main.db"),
		Dir: db.State.Dir, Timeout: int64(db.timeout) * 1000,
	}, []byte(script))
}

// query runs a client's SQL. Grants bind the plugin and not what it spawns, so
// -safe turns off the commands that reach other files and programs.
func (db *database) query(code string) (*pdk.Process, error) { return db.start(code, "-safe") }

func closeSession(t *pdk.Task, in abi.CodeRequest) (any, error) {
	s, err := pdk.FindSession[state](t, in.SessionID)
	if err != nil {
		return nil, err
	}
	return nil, s.Close()
}
