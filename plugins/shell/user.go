package main

import (
	"cmp"

	"github.com/sandhost/sandhost/abi/pdk"
)

// actAs makes a user the task's, unless the request names none.
func actAs(t *pdk.Task, user string) (err error) {
	if user != "" {
		_, err = t.ActAs("user", user)
	}
	return err
}

// checkUser refuses a request that names another user than the session's. A shell cannot change who it is.
func checkUser(t *pdk.Task, s *session, user string) error {
	if user == "" {
		return nil
	}
	v, err := savedOf(t, s)
	if err != nil || v.User == user {
		return err
	}
	own, err := t.ActAs("user", v.User)
	if err != nil {
		return err
	}
	asked, err := t.ActAs("user", user)
	if err == nil && asked != own {
		return pdk.Fail(409, "session %q runs as %s, and nothing was run; use another session for %s, or sudo in this one", s.Name, own.Name, user)
	}
	return err
}

// checkExecDir checks exec_dir. If the sandbox's user may not reach it, the user of the named session tries.
func checkExecDir(t *pdk.Task, in execInput) error {
	_, refused := t.Dir("exec_dir", in.ExecDir)
	if refused == nil || in.User != "" || in.ID == "" || !t.IsDenied(in.ExecDir) {
		return refused
	}
	s, err := openSession(t, in.ID, state{NoChange: defaultNoChange}, false) // only this brings back a lost session
	if err != nil {
		return err
	}
	if s.Created && s.Lost == nil {
		_ = s.Close() // the refusal is the error to tell
		return refused
	}
	v, err := savedOf(t, s)
	if err == nil {
		err = actAs(t, v.User)
	}
	if err != nil {
		return err
	}
	_, refused = t.Dir("exec_dir", in.ExecDir)
	_, err = t.ActAs("user", "")
	return cmp.Or(refused, err)
}
