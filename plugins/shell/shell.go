package main

import (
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

func startShell(t *pdk.Task, s *session) (*pdk.Process, error) {
	scratch, err := prepareScratch(t, s)
	if err != nil {
		return nil, err
	}
	dir, err := currentDir(t, s)
	if err != nil {
		return nil, err
	}
	if _, gone := t.Dir("", dir); gone != nil {
		dir = ""
	}
	before, err := t.StatLog(s.Stdout)
	if err != nil {
		return nil, err
	}
	shell, err := t.Spawn(abi.SpawnArgs{
		Family: abi.FamilyBash, Args: []string{"--rcfile", scratch + "/rc", "-i"}, Dir: dir, Owner: s.Handle,
		Env:      map[string]string{"TERM": "xterm-256color", "HISTFILE": scratch + "/history"},
		Terminal: &abi.Size{Cols: defaultCols, Rows: defaultRows}, Output: abi.OutputSession, OpenStdin: true, Resident: true,
	}, nil)
	if err != nil {
		return nil, err
	}
	first, at, err := awaitFirstPrompt(t, shell, before.End)
	if err != nil {
		_ = t.Close(shell.Handle) // the first error is the one to tell
		return nil, err
	}
	if s.State.Shell != "" {
		t.Hint = "The session's shell had ended, so a new one was started in " + first.dir + ". Its variables and functions are gone."
	}
	err = s.Update(func(st *state) {
		st.Shell, st.Scratch, st.Dir = shell.Handle, scratch, first.dir
		st.Prompt, st.Mute = at+first.size, false
		st.Since, st.Entered, st.Line, st.LineAt = "", 0, "", 0
	})
	if err != nil {
		return nil, err
	}
	return shell, shell.Refresh()
}

// prepareScratch writes the files that a shell starts from, and returns their folder.
func prepareScratch(t *pdk.Task, s *session) (string, error) {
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
