package main

import (
	"cmp"
	"encoding/json"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// savedState is what outlasts a session that a stop, a restart or its expiry ends.
type savedState struct {
	Format     int    `json:"format"`
	KernelName string `json:"kernel_name"`
	Language   string `json:"language"`
	Dir        string `json:"dir"`
	// Unsure says that code may have left Dir.
	Unsure bool `json:"unsure,omitempty"`
}

const savedFormat = 1

func (s state) saved() json.RawMessage {
	saved := savedState{Format: savedFormat, KernelName: s.KernelName, Language: s.Language, Dir: s.Dir, Unsure: s.Unsure || s.Running}
	data, _ := pdk.Marshal(&saved) // strings always encode
	return data
}

// save changes the session's state, and its [savedState] with it.
func save(s *session, change func(*state)) error {
	if s.State.Once {
		return s.Update(change)
	}
	next := s.State
	change(&next)
	return s.UpdateWith(abi.UpdateArgs{Saved: next.saved()}, change)
}

// checkFolder refuses one request that names no folder, if the session's is not known for certain.
func (u *turn) checkFolder() error {
	s := u.session
	if !s.State.Unsure || u.dir != "" {
		return nil
	}
	if err := save(s, func(s *state) { s.Unsure = false }); err != nil {
		return err
	}
	return pdk.Fail(409, "session %q lost its kernel and variables (%s) while code ran that may have changed its folder, so nothing was run. "+
		"Its last known folder is %s. Send the request again to go on from there, or name a cwd", s.Name, s.State.Lost, u.folder())
}

// folder is the session's, for a message.
func (u *turn) folder() string {
	dir, err := u.task.Dir("cwd", u.session.State.Dir)
	if err != nil {
		dir = u.session.State.Dir
	}
	return cmp.Or(dir, "the workspace")
}

// restore gives a session the kernel name and folder of the lost one whose place
// it takes, unless the request names others. The next execute tells of the loss.
func (u *turn) restore(in target) error {
	s, lost := u.session, *u.session.Lost
	var was savedState
	if json.Unmarshal(lost.Saved, &was) != nil || was.Format != savedFormat {
		if u.dir == "" {
			return pdk.Invalid("cwd", "session %q lost its kernel and variables (%s), and its folder is not known; name one", s.Name, lost.Reason)
		}
		was = savedState{KernelName: s.State.KernelName, Dir: u.dir}
	}
	name := in.KernelName
	if name == "" || in.byLanguage && was.Language == s.State.Language {
		name = was.KernelName
	}
	r, err := findKernel(u.task, name)
	if err != nil {
		return err
	}
	return s.UpdateWith(abi.UpdateArgs{Recovered: true}, func(st *state) {
		if s.Lost != nil { // or another request has restored it meanwhile
			*st = state{KernelName: r.Name, Identity: identity(r), Language: r.Language, Dir: was.Dir, Unsure: was.Unsure, Lost: lost.Reason}
		}
	})
}
