package main

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// Keys of a session's store.
const (
	savedKey    = "saved"    // its [saved] value, which the host does not hand back while the session lasts
	baselineKey = "baseline" // the exported variables of its shell after ~/.bashrc
)

// unknownRevision is what a shell reports when it could not list its variables.
const unknownRevision = "?"

// saved is what a new shell needs to go on where the session's last one was. It
// outlasts the session, as its saved value.
type saved struct {
	Format int `json:"format"`
	// Dir is empty for the workspace.
	Dir string `json:"dir,omitempty"`
	// User is empty for the sandbox's.
	User string `json:"user,omitempty"`
	// Exports is bash that repeats what the session did to exported variables.
	Exports []byte `json:"exports,omitempty"`
	// Doubt is a sentence that says why those two may be out of date.
	Doubt            string `json:"doubt,omitempty"`
	NoChange         int    `json:"no_change,omitempty"`
	PreserveSymlinks bool   `json:"preserve_symlinks,omitempty"`
}

const savedFormat = 1

// savedOf returns the session's saved value.
func savedOf(t *pdk.Task, s *session) (v saved, err error) {
	if s.Lost != nil {
		if pdk.Unmarshal(s.Lost.Saved, &v) != nil || v.Format != savedFormat {
			v = saved{Format: savedFormat, User: s.State.User, NoChange: s.State.NoChange, Doubt: "The server could not save the session's directory and variables."}
		}
		return v, nil
	}
	_, data, err := pdk.Exchange(t, abi.StoreGet, abi.KeyArgs{Owner: s.Handle, Key: savedKey}, nil)
	if abi.CodeOf(err) == abi.CodeNotFound {
		return s.State.initialSaved(), nil
	} else if err == nil {
		err = pdk.Unmarshal(data, &v)
	}
	return v, err
}

func (st state) initialSaved() saved {
	return saved{Format: savedFormat, Dir: st.Dir, User: st.User, NoChange: st.NoChange, PreserveSymlinks: st.PreserveSymlinks}
}

// store puts the value in the session's store, and returns the update that saves it.
func (v saved) store(t *pdk.Task, s *session) (abi.UpdateArgs, error) {
	data, err := pdk.Marshal(&v)
	if err == nil {
		_, _, err = pdk.Exchange(t, abi.StorePut, abi.PutArgs{Owner: s.Handle, Key: savedKey}, data)
	}
	return abi.UpdateArgs{Saved: data}, err
}

// capture returns the saved value that goes with a report of the shell's.
func capture(t *pdk.Task, s *session, said report) (saved, error) {
	v, err := savedOf(t, s)
	if err != nil {
		return v, err
	}
	// A program that takes lines, such as a nested shell, has a directory of its own, which no report tells.
	cutProgram := v.Doubt != "" && s.State.gaveInput() && stopCause(t, s) != ""
	doubt := v.Doubt
	v.Dir, v.Doubt, v.NoChange = cmp.Or(said.dir, v.Dir), "", s.State.NoChange
	_, baseline, err := pdk.Exchange(t, abi.StoreGet, abi.KeyArgs{Owner: s.Handle, Key: baselineKey}, nil)
	if err != nil {
		return v, err
	}
	if listing, ok := readListing(t, s.State.Scratch+"/exports"); !ok || said.revision == unknownRevision {
		v.Doubt = "The latest exported variables could not be saved."
	} else {
		var omitted []string
		if v.Exports, omitted = exportChanges(baseline, listing); len(omitted) > 0 {
			v.Doubt = "These exported variables were too large to save: " + shorten(strings.Join(omitted, ", "), 200) + "."
		}
	}
	if said.dir == "" {
		v.Doubt = "The name of the latest directory was too long to save."
	} else if cutProgram {
		v.Doubt = doubt
	}
	return v, nil
}

// readListing reads a file that __sandhost_list_exports has written.
func readListing(t *pdk.Task, path string) (listing []byte, ok bool) {
	data, err := t.ReadFile(path)
	listing, _, whole := bytes.Cut(data, []byte{0})
	return listing, err == nil && whole
}

// saveReport returns the update that saves what the shell has reported. It is
// empty, and costs nothing, if the shell has changed nothing.
func saveReport(t *pdk.Task, s *session, said report) (abi.UpdateArgs, error) {
	if said.revision == "" || said.revision == s.State.Revision && said.revision != unknownRevision {
		return abi.UpdateArgs{}, nil
	}
	v, err := capture(t, s, said)
	if err != nil {
		return abi.UpdateArgs{}, err
	}
	return v.store(t, s)
}

// saveDoubt returns the update which notes that a command is under way, as any may
// change the shell. The caller must clear the revision, so that the next report is saved.
func saveDoubt(t *pdk.Task, s *session, text string) (abi.UpdateArgs, error) {
	v, err := savedOf(t, s)
	if err != nil {
		return abi.UpdateArgs{}, err
	}
	v.doubt(text)
	return v.store(t, s)
}

func (v *saved) doubt(text string) {
	what := "A typed command"
	if text != "" {
		what = "The command " + pdk.Quote(shorten(text, 200))
	}
	v.Doubt = what + " was cut short, and may have changed the directory or the variables."
}

// gaveInput reports whether lines were entered after the latest command began.
func (st state) gaveInput() bool {
	return st.Entered > st.LineAt || strings.ContainsAny(st.Line, "\r\n")
}

// restoreScript returns what a new shell runs after ~/.bashrc.
func (v saved) restoreScript() []byte {
	script := append([]byte{}, v.Exports...)
	if v.Dir == "" {
		return script
	}
	dir := pdk.Quote(v.Dir)
	return append(script, "[[ $PWD == "+dir+" ]] || builtin cd -- "+dir+" || { "+pdk.BashEnterRemoved(v.Dir)+"; }\n"...)
}
