package main

import (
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
}

const savedFormat = 1

func (s state) saved() json.RawMessage {
	saved := savedState{Format: savedFormat, KernelName: s.KernelName, Language: s.Language, Dir: s.Dir}
	data, _ := pdk.Marshal(&saved) // strings always encode
	return data
}

// save changes the session's state, and its [savedState] with it.
func (u *turn) save(change func(*state)) error {
	if u.once {
		return u.session.Update(change)
	}
	next := u.session.State
	change(&next)
	return u.session.UpdateWith(abi.UpdateArgs{Saved: next.saved()}, change)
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
			*st = state{KernelName: r.Name, Identity: identity(r), Language: r.Language, Dir: was.Dir, Lost: lost.Reason}
		}
	})
}
