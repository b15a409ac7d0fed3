package main

import (
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	// interruptGrace is how long a program has to act on SIGINT.
	interruptGrace = 500 * time.Millisecond
	// shellPatience is how long the shell has for each step that is asked of it.
	shellPatience = 3 * time.Second
)

// stopCommand stops the running exec. It returns its end mark or the shell's exit.
func stopCommand(t *pdk.Task, s *session) (abi.Fired, error) {
	c, shell := s.State.Last, t.Process(s.State.Shell)
	// A signal that came before the shell had read the line would stop nothing.
	if from, err := outputStart(t, s.Stdout, c, 0); err != nil {
		return abi.Fired{}, err
	} else if from < 0 {
		if _, err := t.Wait(shellPatience, printed(s.Stdout, c.From, beginMark(c.Nonce)), shell.Exited()); err != nil {
			return abi.Fired{}, err
		}
	}
	rearm := "__sandhost_nonce=(" + c.Nonce[:len(c.Nonce)/2] + " " + c.Nonce[len(c.Nonce)/2:] + ")"
	return job{shell: shell, since: s.State.Since, abort: "SIGURG", back: printed(s.Stdout, c.From, endMark(c.Nonce)), rearm: rearm}.stop(t, s)
}

// stopTyped stops what was typed at the prompt. It returns the next prompt's
// mark or the shell's exit.
func stopTyped(t *pdk.Task, s *session, shell *pdk.Process) (abi.Fired, error) {
	return job{shell: shell, since: s.State.Since, abort: "SIGINT", back: printed(s.Stdout, shell.Stdout.End, promptMark)}.stop(t, s)
}

// job is something that the shell is running in its foreground.
type job struct {
	shell *pdk.Process
	// since is the process mark from before it began.
	since string
	// abort is the signal that makes the shell drop the rest of the command list.
	abort string
	// back holds once the shell has left the job.
	back abi.Condition
	// rearm is the shell code that new hooks need in order to bring that about.
	rearm string
}

// stop takes ever harder measures until the shell is back, or else has ended.
func (j job) stop(t *pdk.Task, s *session) (abi.Fired, error) {
	steps := []struct {
		take     func() error
		patience time.Duration
	}{
		{func() error { return j.endProcesses(t) }, shellPatience},
		{func() error { return j.rehook(t, s) }, shellPatience},
		{func() error { return j.shell.Signal("SIGKILL", abi.TargetProcess) }, 0},
	}
	var fired abi.Fired
	for _, step := range steps {
		err := step.take()
		if err == nil {
			fired, err = t.Wait(step.patience, j.back, j.shell.Exited())
		}
		if err != nil {
			return fired, err
		}
		if fired.Index != abi.TimedOut {
			break
		}
	}
	// A signal that is still on its way must not meet the next command.
	return fired, awaitQuiet(t, s, settleTime, interruptGrace)
}

func (j job) interrupt() error {
	// The shell hears first, or it could see its child end and run the next command.
	if err := j.shell.Signal(j.abort, abi.TargetProcess); err != nil {
		return err
	}
	return j.shell.Signal("SIGINT", abi.TargetForeground)
}

// endProcesses interrupts the job, and then ends all that it has started.
func (j job) endProcesses(t *pdk.Task) error {
	if err := j.interrupt(); err != nil {
		return err
	}
	if _, err := t.Wait(interruptGrace, j.back, j.shell.Exited()); err != nil || j.since == "" {
		return err
	}
	_, err := pdk.Do(t, abi.ProcSignal, abi.SignalArgs{Proc: j.shell.Handle, Signal: "SIGTERM", Since: j.since, Stop: true})
	return err
}

// rehook gives the hooks to a shell that has lost them, as after "exec bash".
func (j job) rehook(t *pdk.Task, s *session) error {
	if err := j.endProcesses(t); err != nil {
		return err
	}
	hooks := s.State.Scratch + "/hooks"
	if err := t.WriteFile(hooks, hooksScript); err != nil {
		return err
	}
	err := typeLine(t, j.shell, abi.Echo{Line: `\builtin . ` + pdk.Quote(hooks) + "; __sandhost_hook; " + j.rearm, Until: markPrefix})
	if code := abi.CodeOf(err); code == abi.CodeClosed || code == abi.CodeTimeout {
		return nil // the next step deals with a shell that does not read
	}
	return err
}

// awaitQuiet waits, up to a limit, until the terminal has been quiet for a time.
func awaitQuiet(t *pdk.Task, s *session, quiet, limit time.Duration) error {
	_, err := t.Wait(limit, abi.Condition{When: abi.WhenQuiet, Handle: s.Stdout, Millis: pdk.Millis(quiet)})
	return err
}
