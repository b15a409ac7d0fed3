package main

import (
	"errors"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// maxArgument is under Linux's limit on one argument. A longer script goes in a file.
const maxArgument = 120 << 10

// window is how far the output of a lossless command may get ahead of its reader.
const window = 1 << 20

type execInput struct {
	SessionID       string            `json:"session_id"`
	Command         string            `json:"command"`
	ExecDir         string            `json:"exec_dir"`
	User            string            `json:"user"`
	Env             map[string]string `json:"env"`
	Stdin           *string           `json:"stdin"`
	AsyncMode       bool              `json:"async_mode"`
	Lossless        bool              `json:"lossless"`
	Timeout         *float64          `json:"timeout"`
	HardTimeout     float64           `json:"hard_timeout"`
	MaxOutputLength int               `json:"max_output_length"`
}

type commandInfo struct {
	CommandID string `json:"command_id"`
	Command   string `json:"command"`
	Status    string `json:"status"`
	ExitCode  *int   `json:"exit_code"`
}

func describeCommand(p abi.Proc, command string) commandInfo {
	info := commandInfo{CommandID: string(p.Handle), Command: command, Status: "completed", ExitCode: &p.ExitCode}
	switch {
	case p.Running:
		info.Status, info.ExitCode = "running", nil
	case p.TimedOut:
		info.Status = "timed_out"
	case p.Killed:
		info.Status = "killed"
	}
	return info
}

// stopHint says that a stop of the sandbox ended a command, or is empty.
func stopHint(p abi.Proc) string {
	if p.Running || p.StopCause == "" {
		return ""
	}
	return "The command was ended because " + p.StopCause + "."
}

type execResult struct {
	commandInfo
	streams
}

func exec(t *pdk.Task, in execInput) (execResult, error) {
	if in.Lossless && !in.AsyncMode {
		return execResult{}, pdk.Invalid("lossless", "needs async_mode, since the command waits for a reader on /v1/bash/ws")
	}
	s, err := sessionFor(t, in)
	if err != nil {
		return execResult{}, err
	}
	p, err := start(t, s, in)
	if err != nil {
		return execResult{}, err
	}
	switch {
	case in.AsyncMode:
		// Whatever it has done so far is for /output to tell, from offset 0.
		p.Proc = abi.Proc{Handle: p.Handle, Running: true}
	case in.Timeout != nil:
		err = p.Wait(max(pdk.Seconds(*in.Timeout), time.Millisecond))
	default:
		err = p.Wait(0)
	}
	t.AddHint(stopHint(p.Proc))
	result := execResult{describeCommand(p.Proc, in.Command), read(t, s, p.Stdout, p.Stderr, 0, 0, abi.AsText)}
	result.Stdout.MaxChars, result.Stderr.MaxChars = in.MaxOutputLength, in.MaxOutputLength
	return result, err
}

func sessionFor(t *pdk.Task, in execInput) (s *session, err error) {
	if in.User != "" {
		if _, err := t.ActAs("user", in.User); err != nil {
			return nil, err
		}
	}
	dir, err := execDir(t, in)
	if err != nil {
		return nil, err
	}
	s, err = openSession(t, in.SessionID, state{Dir: dir}, in.SessionID == "", 0)
	if err == nil && in.SessionID != "" {
		err = s.Pin() // the client has kept the id, so the session is no longer a one-off
	}
	if err == nil && in.User == "" && s.State.User != "" {
		if _, err = t.ActAs("user", s.State.User); err == nil && dir != "" {
			dir, err = t.Dir("exec_dir", in.ExecDir)
		}
	}
	if err == nil && dir != "" && dir != s.State.Dir {
		err = save(s, state{Dir: dir, Snapshot: s.State.Snapshot, User: s.State.User})
	}
	return s, err
}

// execDir checks exec_dir before a session is made for the request. If the
// sandbox's user may not reach it, the user of the named session tries.
func execDir(t *pdk.Task, in execInput) (string, error) {
	if in.ExecDir == "" {
		return "", nil
	}
	dir, refused := t.Dir("exec_dir", in.ExecDir)
	if refused == nil || in.User != "" || in.SessionID == "" || !t.IsDenied(in.ExecDir) {
		return dir, refused
	}
	s, err := openSession(t, in.SessionID, state{}, false, 0) // only this brings back a lost session
	if err != nil {
		return "", err
	}
	if s.State.User == "" {
		if s.Created && t.Hint == "" { // a recovered session has a hint
			_ = s.Close() // the refusal is the error to tell
		}
		return "", refused
	}
	if _, err := t.ActAs("user", s.State.User); err != nil {
		return "", err
	}
	return t.Dir("exec_dir", in.ExecDir)
}

func start(t *pdk.Task, s *session, in execInput) (*pdk.Process, error) {
	script := in.Command
	var scratch abi.Scratch
	if len(script) > maxArgument {
		var err error
		if scratch, err = t.Scratch(""); err != nil {
			return nil, err
		}
		if err := t.WriteFile(scratch.Path+"/command", []byte(script)); err != nil {
			return nil, err
		}
		script = ". " + pdk.Quote(scratch.Path+"/command")
	}
	var setup string
	if s.State.Snapshot != "" {
		setup = ". " + pdk.Quote(s.State.Snapshot)
	}
	p, err := spawn(t, s, in, s.State.Dir, setup, script)
	if err != nil && isRemoved(t, s.State.Dir) {
		t.AddHint("The session's directory " + s.State.Dir + " is gone, so no relative path works until a cd. Send exec_dir to give the session another.")
		p, err = spawn(t, s, in, "", pdk.BashEnterRemoved(s.State.Dir)+"; "+setup, script)
	}
	if abi.CodeOf(err) == abi.CodeNotFound {
		return nil, pdk.Invalid("exec_dir", "%v; name another", err)
	} else if abi.CodeOf(err) == abi.CodeInvalid {
		return nil, pdk.Invalid("env", "%v", err)
	}
	if err == nil && scratch.Handle != "" {
		err = t.Move(scratch.Handle, p.Handle)
	}
	return p, err
}

// isRemoved reports whether a session's directory no longer is one.
func isRemoved(t *pdk.Task, dir string) bool {
	_, err := t.Dir("exec_dir", dir)
	_, removed := errors.AsType[*pdk.Failure](err)
	return dir != "" && removed
}

// spawn runs setup and then script, in dir.
func spawn(t *pdk.Task, s *session, in execInput, dir, setup, script string) (*pdk.Process, error) {
	args := abi.SpawnArgs{
		Family: abi.FamilyBash, Dir: dir, Env: in.Env, Owner: s.Handle, Output: abi.OutputBoth, Label: in.Command,
		Timeout: pdk.Millis(pdk.Seconds(in.HardTimeout)), OpenStdin: in.Stdin == nil && (in.AsyncMode || in.Timeout != nil),
	}
	if in.Lossless {
		args.Window = window
	}
	if len(in.Command) > maxArgument && setup == "" {
		args.Args = []string{"-c", "--", script} // which only names a file
	} else {
		pdk.SetBashScript(&args, setup, script)
	}
	var stdin []byte
	if in.Stdin != nil {
		stdin = []byte(*in.Stdin)
	}
	p, err := t.Spawn(args, stdin)
	if abi.CodeOf(err) != abi.CodeUnavailable {
		return p, err
	}
	// An image may have no bash.
	if setup != "" {
		script = setup + "\n" + script
	}
	args.Runtime, args.Args, args.Env = "sh", []string{"-c", "--", script}, in.Env
	p, shErr := t.Spawn(args, stdin)
	if code := abi.CodeOf(shErr); code == abi.CodeUnavailable || code == abi.CodeNotFound && !isRemoved(t, dir) {
		return nil, err
	} else if shErr == nil {
		t.AddHint("The sandbox has no bash, so the command ran in sh.")
	}
	return p, shErr
}
