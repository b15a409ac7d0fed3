package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

type createResult struct {
	SessionID  string `json:"session_id"`
	KernelName string `json:"kernel_name"`
	Message    string `json:"message"`
}

func createSession(t *pdk.Task, in target) (createResult, error) {
	u, err := open(t, in, false)
	if err != nil {
		return createResult{}, err
	}
	defer u.leave()
	// One that has its kernel is returned at once, even while it runs code.
	if u.session.State.Kernel == nil {
		if err = u.begin(); err == nil && u.session.State.Kernel == nil {
			err = u.provide()
		}
	}
	result := createResult{SessionID: u.session.Name, KernelName: u.session.State.KernelName, Message: "Session created"}
	if lost := u.session.State.Lost; lost != "" {
		result.Message = "The session has a new kernel"
		t.AddHint("The session's earlier variables are gone: " + lost + ".")
	} else if !u.fresh {
		result.Message = "The session exists already, and is unchanged"
	}
	return result, u.explain(err)
}

type sessionInfo struct {
	KernelName string  `json:"kernel_name"`
	LastUsed   float64 `json:"last_used"`
	AgeSeconds int64   `json:"age_seconds"`
	Busy       bool    `json:"busy"`
}

type sessionList struct {
	Sessions map[string]sessionInfo `json:"sessions"`
}

func listSessions(t *pdk.Task, _ struct{}) (sessionList, error) {
	sessions, err := pdk.ListSessions[state](t, "")
	list := sessionList{Sessions: map[string]sessionInfo{}}
	for _, s := range sessions {
		list.Sessions[s.Name] = sessionInfo{
			KernelName: s.State.KernelName, LastUsed: float64(s.UsedAt) / 1000,
			AgeSeconds: (t.Date().UnixMilli() - s.CreatedAt) / 1000, Busy: s.InUse,
		}
	}
	return list, err
}

func closeSession(t *pdk.Task, in target) (any, error) {
	t.Message = "Session closed"
	s, err := pdk.FindSession[state](t, in.SessionID)
	if err != nil {
		return nil, pdk.CloseSession(t, in.SessionID) // which forgets a lost one
	}
	return nil, closeGently(t, s)
}

// closeGently closes sessions once their kernels have had the chance to exit normally.
func closeGently(t *pdk.Task, sessions ...*session) error {
	if err := t.Detach(); err != nil {
		return err
	}
	var kernels []*kernel
	for _, s := range sessions {
		if s.Update(func(s *state) { s.Closing = true }) == nil && s.State.Kernel != nil {
			kernels = append(kernels, s.State.Kernel)
		}
	}
	shutDown(t, kernels...)
	var err error
	for _, s := range sessions {
		err = cmp.Or(err, s.Close())
	}
	return err
}

func closeAllSessions(t *pdk.Task, _ struct{}) (any, error) {
	sessions, err := pdk.ListSessions[state](t, "")
	if err != nil {
		return nil, err
	}
	if err := closeGently(t, sessions...); err != nil {
		return nil, err
	}
	t.Message = fmt.Sprintf("Sessions closed: %d", len(sessions))
	_, err = pdk.Do(t, abi.SessionForget, abi.ForgetArgs{})
	return nil, err
}

type interruptResult struct {
	Interrupted bool `json:"interrupted"`
}

func interruptSession(t *pdk.Task, in target) (interruptResult, error) {
	s, err := pdk.FindSession[state](t, in.SessionID)
	if err != nil {
		return interruptResult{}, err
	}
	// An idle kernel is left alone, or the signal would end its background jobs.
	// An execute that has just replied still uses the session, but soon frees its lock.
	const settling = 250 * time.Millisecond
	running := s.InUse && s.State.Kernel != nil
	if running {
		_, err := t.Lock(s.Handle, "kernel", settling)
		running = abi.CodeOf(err) == abi.CodeTimeout
	}
	if running {
		if err := s.State.Kernel.interrupt(t); !lost(err) {
			return interruptResult{Interrupted: true}, err
		}
	}
	t.Message = "The session is running nothing"
	return interruptResult{}, nil
}
