package main

import (
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	defaultWait = 30 * time.Second
	// write returns once the terminal has been quiet for reactQuiet, or after reactLimit.
	reactQuiet = 100 * time.Millisecond
	reactLimit = time.Second
)

type target struct {
	ID string `json:"id"`
}

type statusResult struct {
	Status string `json:"status"`
}

// statusOf returns how the session's latest exec or typed line is doing.
func statusOf(t *pdk.Task, s *session) (string, error) {
	shell, err := shellOf(t, s)
	if err != nil {
		return "", err
	}
	switch atWork, err := busy(t, s, shell); {
	case atWork || err != nil:
		return running, err
	case s.State.Last.Seq == 0 || s.State.LineAt > 0:
		return completed, nil
	}
	return s.State.Last.Status, nil
}

type writeInput struct {
	target
	Input      string `json:"input"`
	PressEnter bool   `json:"press_enter"`
}

func write(t *pdk.Task, in writeInput) (statusResult, error) {
	s, err := pdk.FindSession[state](t, in.ID)
	if err != nil {
		return statusResult{}, err
	}
	if in.PressEnter {
		in.Input += "\r"
	}
	shell, err := liveShell(t, s)
	if err == nil {
		err = tellDoubt(t, s, true)
	}
	if err == nil {
		err = growToDefault(t, s)
	}
	if err == nil {
		err = awaitBegin(t, s, shell)
	}
	if err == nil {
		err = typeInput(t, s, shell, in.Input)
	}
	if err == nil {
		err = awaitQuiet(t, s, reactQuiet, reactLimit)
	}
	if err == nil {
		err = s.Reload()
	}
	if err != nil {
		return statusResult{}, closedMeanwhile(s, err)
	}
	status, err := statusOf(t, s)
	return statusResult{status}, err
}

// awaitBegin keeps input for a command that has only just been typed from
// reaching the shell's line editor instead.
func awaitBegin(t *pdk.Task, s *session, shell *pdk.Process) error {
	c := s.State.Last
	if !c.running() || shell.Busy {
		return nil
	}
	_, err := t.Wait(shellPatience, printed(s.Stdout, c.From, beginMark(c.Nonce)), s.Changed())
	return err
}

type waitInput struct {
	target
	Seconds        *int `json:"seconds"`
	MaxWaitSeconds *int `json:"max_wait_seconds"`
}

func (in waitInput) limit() time.Duration {
	switch {
	case in.Seconds != nil && in.MaxWaitSeconds != nil:
		return pdk.Seconds(float64(min(*in.Seconds, *in.MaxWaitSeconds)))
	case in.Seconds != nil:
		return pdk.Seconds(float64(*in.Seconds))
	case in.MaxWaitSeconds != nil:
		return pdk.Seconds(float64(*in.MaxWaitSeconds))
	}
	return defaultWait
}

func wait(t *pdk.Task, in waitInput) (statusResult, error) {
	s, err := pdk.FindSession[state](t, in.ID)
	if err != nil {
		return statusResult{}, err
	}
	status, err := awaitWork(t, s, t.Now().Add(in.limit()))
	if pdk.Gone(err) {
		explainEnd(t, s)
		return statusResult{terminated}, nil
	} else if cause := stopCause(t, s); cause != "" {
		t.AddHint(stopHint(cause))
	}
	return statusResult{status}, err
}

func awaitWork(t *pdk.Task, s *session, deadline time.Time) (string, error) {
	if c := s.State.Last; c.running() {
		return awaitCommand(t, s, &c, deadline, 0)
	}
	shell, err := shellOf(t, s)
	if err != nil {
		return "", err
	}
	if _, err := awaitTyped(t, s, shell, deadline); err != nil {
		return "", err
	}
	return statusOf(t, s)
}

type killResult struct {
	Status   string `json:"status"`
	ExitCode *int   `json:"exit_code"`
	// ReturnCode is the contract's older name for ExitCode.
	ReturnCode *int `json:"returncode"`
}

func kill(t *pdk.Task, in target) (killResult, error) {
	s, err := pdk.FindSession[state](t, in.ID)
	if err != nil {
		return killResult{}, err
	}
	stop := killTyped
	if s.State.Last.running() {
		stop = killCommand
	}
	c, err := stop(t, s)
	if pdk.Gone(err) {
		return killResult{Status: terminated}, nil
	}
	if c.Exited && c.Status == terminated {
		t.Hint = shellLost
	}
	return killResult{Status: c.Status, ExitCode: c.Code, ReturnCode: c.Code}, err
}

// killCommand has the command's subscription stop it, as that holds the lock.
func killCommand(t *pdk.Task, s *session) (command, error) {
	c := s.State.Last
	if _, _, err := pdk.Exchange(t, abi.LogAppend, abi.HandleArgs{Handle: s.Stderr}, []byte(killRequest(c.Seq))); err != nil {
		return c, err
	}
	for {
		if _, err := awaitCommand(t, s, &c, t.Now().Add(shellPatience), 0); err != nil || !c.running() {
			return c, err
		}
		// The lock is free only if the subscription is gone.
		lock, err := s.Lock(commandLock, time.Millisecond)
		if abi.CodeOf(err) == abi.CodeTimeout {
			continue
		}
		if err == nil && s.State.Last.running() {
			err = abandon(t, s)
		}
		if err == nil {
			err = t.Close(lock)
		}
		if err != nil {
			return c, err
		}
		return recall(t, s, c.Seq)
	}
}

// killTyped stops a typed program. If there is none it returns the last exec.
func killTyped(t *pdk.Task, s *session) (command, error) {
	if _, err := s.Lock(killLock, 0); err != nil {
		return command{}, err
	}
	if s.State.Last.running() {
		return killCommand(t, s)
	}
	shell, err := shellOf(t, s)
	if err != nil {
		return command{}, err
	}
	atWork, err := busy(t, s, shell)
	if err != nil || !atWork {
		t.Message = "No command is running"
		if s.State.Last.Seq == 0 || s.State.LineAt > 0 {
			return command{Status: completed}, err
		}
		return command{Status: s.State.Last.Status, Code: s.State.Last.Code}, err
	}
	if err := t.Detach(); err != nil {
		return command{}, err
	}
	end, err := stopTyped(t, s, shell)
	return command{Status: terminated, Exited: end.Proc != nil}, err
}
