package main

import (
	"encoding/json"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

type sessionInput struct {
	Session  string `json:"session_id"`
	Duration int64  `json:"duration"`
	// Expiration is that of a snapshot.
	Expiration *int64 `json:"expiration"`
}

func noSession(id string) error { return fail(404, "not_found", "there is no session %.64q", id) }

func stopped(id string) error {
	return fail(410, "sandbox_stopped", "the session %s has stopped; resume its sandbox", id)
}

// owner returns the sandbox of a session, which may have ended.
func owner(t *pdk.Task, session string) (box, error) {
	id, _, err := parseSession(session)
	if err != nil {
		return box{}, err
	}
	return find(t, id)
}

// running returns the sandbox of a session that has not ended.
func running(t *pdk.Task, session string) (box, error) {
	b, err := owner(t, session)
	if err == nil && !b.runs(session) {
		err = stopped(session)
	}
	return b, err
}

// enter moves the task into a session that has not ended.
func enter(t *pdk.Task, session string) error {
	_, err := enterBox(t, session)
	return err
}

// enterBox is [enter], and returns the sandbox.
func enterBox(t *pdk.Task, session string) (box, error) {
	id, _, err := parseSession(session)
	if err != nil {
		return box{}, err
	}
	entered, err := t.EnterRunning(id)
	b := asBox(entered)
	switch {
	case err != nil && abi.CodeOf(err) != abi.CodeConflict:
		return b, err
	case err != nil || !b.runs(session):
		return b, stopped(session)
	case !b.ours():
		return b, noSession(session)
	}
	return b, nil
}

func getSession(t *pdk.Task, in sessionInput) (any, error) {
	b, err := owner(t, in.Session)
	return b.stateOf(in.Session), err
}

func listSessions(t *pdk.Task, in listInput) (any, error) {
	all, err := t.ListSandboxes(timeoutLabel)
	var views []sessionView
	for _, found := range all {
		if b := asBox(found); in.Name == "" || in.Name == b.name() {
			views = append(views, b.state().Session)
		}
	}
	return page("sessions", views, in, func(v sessionView) string { return timeKey(v.CreatedAt, v.ID) }), err
}

func stop(t *pdk.Task, in sessionInput) (any, error) {
	id, _, err := parseSession(in.Session)
	if err != nil {
		return nil, err
	}
	b, err := find(t, id)
	if err == nil && b.runs(in.Session) {
		b, err = b.end(t)
	}
	// Clients stop a sandbox as they clean up, even one that they have deleted.
	if abi.CodeOf(err) == abi.CodeNotFound {
		return map[string]sessionView{"session": box{ID: id, Workspace: workspace}.stateOf(in.Session).Session}, nil
	}
	return b.stateOf(in.Session), err
}

func extend(t *pdk.Task, in sessionInput) (any, error) {
	b, err := running(t, in.Session)
	if err != nil {
		return nil, err
	}
	allowed := map[string]string{allowedLabel: decimal(b.number(allowedLabel) + in.Duration)}
	changed, err := t.UpdateSandbox(abi.SandboxChange{Sandbox: b.ID, Extend: in.Duration, Labels: allowed})
	return asBox(changed).stateOf(in.Session), err
}

// setPolicy takes the policy's fields beside the session's id.
func setPolicy(t *pdk.Task, in map[string]json.RawMessage) (any, error) {
	var session string
	_ = json.Unmarshal(in["session_id"], &session) // the host has made it a string
	delete(in, "session_id")
	text, _ := json.Marshal(in) // it came from JSON
	network, err := networkOf(text)
	if err != nil {
		return nil, err
	}
	b, err := running(t, session)
	if err != nil {
		return nil, err
	}
	changed, err := t.UpdateSandbox(abi.SandboxChange{Sandbox: b.ID, Network: network})
	return asBox(changed).stateOf(session), err
}
