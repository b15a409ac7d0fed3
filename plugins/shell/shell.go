package main

import (
	"cmp"
	_ "embed"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

var (
	//go:embed rc.bash
	rcScript []byte
	//go:embed hooks.bash
	hooksScript []byte
)

const (
	// startPatience is how long ~/.bashrc may take.
	startPatience = 30 * time.Second
	defaultCols   = 120
	defaultRows   = 40
)

// shellOf returns the session's shell, which is not running if there is none.
func shellOf(t *pdk.Task, s *session) (*pdk.Process, error) {
	shell := t.Process(s.State.Shell)
	if shell.Handle == "" {
		return shell, nil
	}
	return shell, shell.Refresh()
}

// liveShell returns the session's shell, and starts one if none is running.
func liveShell(t *pdk.Task, s *session) (*pdk.Process, error) {
	if shell, err := shellOf(t, s); err != nil || shell.Running {
		return shell, err
	}
	lock, err := s.Lock(startLock, 0)
	if err != nil {
		return nil, err
	}
	defer t.Close(lock)
	if shell, err := shellOf(t, s); err != nil || shell.Running {
		return shell, err
	}
	return startShell(t, s)
}

// startShell starts a shell, from the saved value if the session has had one.
func startShell(t *pdk.Task, s *session) (*pdk.Process, error) {
	from, err := startingPoint(t, s)
	if err == nil {
		err = actAs(t, from.User)
	}
	if err != nil {
		return nil, err
	}
	previous, _ := shellOf(t, s) // one that cannot be read has no cause to tell
	var restore []byte
	lost, replaces := s.Lost, s.Lost != nil || s.State.Shell != ""
	if replaces {
		restore = from.restoreScript()
	}
	scratch, err := prepareScratch(t, s, restore)
	if err != nil {
		return nil, err
	}
	dir := from.Dir
	if _, gone := t.Dir("", dir); gone != nil {
		dir = ""
	}
	before, err := t.StatLog(s.Stdout)
	if err != nil {
		return nil, err
	}
	shell, err := t.Spawn(abi.SpawnArgs{
		Family: abi.FamilyBash, Args: []string{"--rcfile", scratch + "/rc", "-i"}, Dir: dir, Owner: s.Handle, Label: "bash",
		Env:      map[string]string{"TERM": "xterm-256color", "HISTFILE": scratch + "/history"},
		Terminal: &abi.Size{Cols: defaultCols, Rows: defaultRows}, Output: abi.OutputSession, OpenStdin: true, Resident: true,
	}, nil)
	if err != nil {
		return nil, err
	}
	first, at, err := awaitFirstPrompt(t, shell, before.End)
	if err == nil {
		err = adopt(t, s, shell, from, first, at)
	}
	if err != nil {
		_ = t.Close(shell.Handle) // the first error is the one to tell
		return nil, err
	}
	if lost != nil {
		t.AddHint("The session had ended because " + lost.Reason + ", so a new shell was started in " + first.dir + ".")
	} else if replaces {
		t.AddHint("The session's shell had ended" + endCause(previous.Proc) + ", so a new one was started in " + first.dir + ".")
	}
	if replaces {
		t.AddHint("Its exported variables were restored; other variables, functions, aliases, options and jobs are gone.")
		if _, gone := t.Dir("", first.dir); gone != nil {
			t.AddHint("That directory is gone, so no relative path works until a cd.")
		}
	}
	return shell, shell.Refresh()
}

// endCause returns, in brackets, the limit or the signal that ended a shell, if any did.
func endCause(shell abi.Proc) string {
	switch {
	case shell.Limit != "":
		return " (" + shell.Limit + ")"
	case shell.Signal != "":
		return " (killed by " + shell.Signal + ")"
	}
	return ""
}

// startingPoint returns the session's saved value, with all that its last shell reported.
func startingPoint(t *pdk.Task, s *session) (saved, error) {
	for s.State.Entered > 0 {
		f := follower{From: max(s.State.LineAt, s.State.Last.To)}
		err := f.catchUp(t, s)
		if err == nil {
			break
		} else if abi.CodeOf(err) == abi.CodeConflict {
			err = s.Reload()
		}
		if err != nil {
			return saved{}, err
		}
	}
	v, err := savedOf(t, s)
	if s.Lost != nil && s.State.Dir != "" {
		v.Dir = s.State.Dir // the request that brought the session back has named another
	}
	return v, err
}

// adopt makes a shell the session's, given its first prompt's report and the offset of that.
func adopt(t *pdk.Task, s *session, shell *pdk.Process, from saved, first report, at int64) error {
	baseline, _ := readListing(t, s.State.Scratch+"/baseline") // without one, every variable counts as changed
	if _, _, err := pdk.Exchange(t, abi.StorePut, abi.PutArgs{Owner: s.Handle, Key: baselineKey}, baseline); err != nil {
		return err
	}
	from.Dir = cmp.Or(first.dir, from.Dir)
	update, err := from.store(t, s)
	if err != nil {
		return err
	}
	update.Recovered = true
	return s.UpdateWith(update, func(st *state) {
		st.Shell, st.Dir, st.Revision, st.Doubt = shell.Handle, first.dir, first.revision, from.Doubt
		if from.Doubt != "" {
			st.Revision = ""
		}
		st.NoChange, st.PreserveSymlinks = from.NoChange, from.PreserveSymlinks
		st.Prompt, st.Mute = at+first.size, false
		st.Viewers, st.Size = nil, nil
		st.Since, st.Entered, st.Line, st.LineAt = "", 0, "", 0
	})
}

// tellDoubt tells one request that the shell may not be as the lost one was. With
// refuse that is an error, so that no command runs in the wrong folder.
func tellDoubt(t *pdk.Task, s *session, refuse bool) error {
	doubt := s.State.Doubt
	if doubt == "" {
		return nil
	}
	if err := s.Update(func(st *state) { st.Doubt = "" }); err != nil {
		return err
	}
	if refuse {
		return pdk.Fail(409, "session %q has a new shell in %s, and nothing was run in it. %s Send the request again to go on from there", s.Name, s.State.Dir, doubt)
	}
	t.AddHint(doubt)
	return nil
}

// prepareScratch writes the files that a shell starts from, and returns their folder.
func prepareScratch(t *pdk.Task, s *session, restore []byte) (string, error) {
	dir := s.State.Scratch
	if dir == "" {
		scratch, err := t.Scratch(s.Handle)
		if err != nil {
			return "", err
		}
		if err := s.Update(func(st *state) { st.Scratch = scratch.Path }); err != nil {
			return "", err
		}
		dir = scratch.Path
	}
	if err := t.WriteFile(dir+"/hooks", hooksScript); err != nil {
		return "", err
	}
	if restore != nil {
		if err := t.WriteFile(dir+"/restore", restore); err != nil {
			return "", err
		}
	}
	return dir, t.WriteFile(dir+"/rc", rcScript)
}

func awaitFirstPrompt(t *pdk.Task, shell *pdk.Process, from int64) (_ report, at int64, _ error) {
	log := shell.Stdout.Handle
	fired, err := t.Wait(startPatience, shell.Exited(), printed(log, from, promptMark))
	if err != nil {
		return report{}, 0, err
	}
	if fired.Index == 1 {
		first, err := readReport(t, log, fired.Offset)
		return first, fired.Offset, err
	}
	_, said, err := pdk.Exchange(t, abi.LogRead, abi.ReadArgs{Log: log, From: from, To: from + 1024, Plain: true}, nil)
	if err != nil {
		return report{}, 0, err
	}
	if fired.Proc != nil {
		return report{}, 0, pdk.Fail(503, "bash ended with code %d as it started; check ~/.bashrc. It printed %q", fired.Proc.ExitCode, said)
	}
	return report{}, 0, pdk.Fail(503, "bash showed no prompt within %v; check ~/.bashrc. It printed %q", startPatience, said)
}
