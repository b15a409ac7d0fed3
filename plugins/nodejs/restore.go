package main

import (
	"bytes"
	"encoding/json"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// savedState is what outlasts a session that a stop, a restart or its expiry ends.
type savedState struct {
	Format      int    `json:"format"`
	Dir         string `json:"dir"`
	Cwd         string `json:"cwd"`
	Node        string `json:"node"`
	IdleTimeout int64  `json:"idle_timeout"`
	// Unsure says that code may have changed the folder since.
	Unsure bool `json:"unsure,omitempty"`
}

const savedFormat = 1

func (s state) saved(idleTimeout int64) json.RawMessage {
	saved := savedState{Format: savedFormat, Dir: s.Dir, Cwd: s.Cwd, Node: s.Node, IdleTimeout: idleTimeout, Unsure: s.Unsure || s.Running}
	data, _ := pdk.Marshal(&saved) // strings and numbers always encode
	return data
}

// save is [pdk.Session.UpdateWith], and keeps the session's [savedState] in step.
func save(s *session, args abi.UpdateArgs, change func(*state)) error {
	next, idleTimeout := s.State, s.IdleTimeout
	change(&next)
	if args.IdleTimeout != nil {
		idleTimeout = *args.IdleTimeout
	}
	if saved := next.saved(idleTimeout); args.Recovered || !bytes.Equal(saved, s.State.saved(s.IdleTimeout)) {
		args.Saved = saved
	}
	return s.UpdateWith(args, change)
}

// restore gives a session the folder and Node of the lost one whose place it takes,
// unless the request names a dir or a version. The next execute tells of the loss.
func restore(s *session, dir, version, node string) error {
	lost := *s.Lost
	var was savedState
	if json.Unmarshal(lost.Saved, &was) != nil || was.Format != savedFormat {
		if dir == "" {
			return pdk.Invalid("cwd", "session %q lost its variables (%s), and its folder is not known; name one", s.Name, lost.Reason)
		}
		was = savedState{Node: node, IdleTimeout: s.IdleTimeout}
	}
	if dir != "" {
		was.Dir, was.Cwd, was.Unsure = dir, "", false
	}
	if version != "" {
		was.Node = node
	}
	return save(s, abi.UpdateArgs{Recovered: true, IdleTimeout: &was.IdleTimeout}, func(st *state) {
		if s.Lost != nil { // or another request has restored it meanwhile
			*st = state{Dir: was.Dir, Cwd: was.Cwd, Node: was.Node, Unsure: was.Unsure, Lost: "ended (" + lost.Reason + ")"}
		}
	})
}
