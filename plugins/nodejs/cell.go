package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	// interruptTime is how long past its timeout a cell has before its child
	// processes are killed. Node must be interrupted first, or the code would
	// go on from the execSync that it was waiting in.
	interruptTime = time.Second
	// grace is how long Node then has to answer before it is killed.
	grace = 3 * time.Second
	// interruptExitCode is that of a process that SIGINT ends.
	interruptExitCode = 130
)

var (
	errClosing    = errors.New("the session is being deleted")
	errCallerGone = errors.New("the caller has gone")
)

// runCell runs code in a session, after those that came before it.
func runCell(t *pdk.Task, in executeInput) (*result, error) {
	// A session that nobody named gives way at the limit, so such executes never reach it.
	create := abi.NewSession{IdleTimeout: settings.IdleTimeout, Evictable: in.SessionID == ""}
	if in.notebook != nil {
		create.IdleTimeout = 0
	}
	s, err := openSession(t, in.SessionID, in.Cwd, in.Version, create)
	if err != nil {
		return nil, err
	}
	r, err := (&execution{task: t, session: s, in: in}).run()
	if pdk.Gone(err) || errors.Is(err, errClosing) {
		return nil, pdk.Fail(404, "session %q was deleted before the code could run", s.Name)
	}
	return r, err
}

// execution is one execute's use of a session.
type execution struct {
	task    *pdk.Task
	session *session
	in      executeInput

	kernel *kernel
	cell   cell
	// outcome is nil if the kernel ended instead, as exit then describes.
	outcome *outcome
	exit    abi.Proc
	// overdue says that the timeout passed with no outcome.
	overdue bool
	// followers is empty unless the client has asked for a stream.
	followers followers
	activity  pdk.Activity
}

func (e *execution) run() (*result, error) {
	if _, err := e.session.Lock("execute", 0); err != nil {
		return nil, err
	} else if e.session.State.Closing {
		return nil, errClosing
	}
	for _, step := range []func() error{e.checkKernel, e.checkFolder, e.prepareCell, e.task.Detach, e.prepareKernel, e.beginEvents, e.evaluate} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return e.finish()
}

// checkKernel retires a kernel that has ended since the last execute.
func (e *execution) checkKernel() error {
	if e.kernel = e.session.State.Kernel; e.kernel == nil {
		return nil
	}
	p := e.task.Process(e.kernel.Proc)
	if err := p.Refresh(); err != nil || p.Running {
		return err
	}
	return e.retireKernel(howEnded(p.Proc))
}

// checkFolder refuses one request that names no folder, if the session's is not known for certain.
func (e *execution) checkFolder() error {
	s := e.session
	if !s.State.Unsure || e.in.Cwd != "" {
		return nil
	}
	if err := save(s, abi.UpdateArgs{}, func(st *state) { st.Unsure = false }); err != nil {
		return err
	}
	return pdk.Fail(409, "the Node.js of session %q %s while code ran that may have changed its folder, so nothing was run. Its variables are lost, "+
		"and its last known folder is %s. Send the request again to go on from there, or name a cwd", s.Name, s.State.Lost, cmp.Or(s.State.Cwd, s.State.Dir))
}

func (e *execution) prepareCell() (err error) {
	nonce := pdk.Nonce()
	e.cell = cell{
		Number: e.session.State.Cells + 1, Code: e.in.Code, Timeout: pdk.Millis(e.in.timeout()), Dir: e.in.Cwd, Enter: e.in.Cwd != "",
		// As control strings, the marks stay out of any plain view of the log.
		Begin: "\x1b]<" + nonce + "\a", End: "\x1b]>" + nonce + "\a",
	}
	if e.in.notebook != nil {
		e.cell.Env, e.cell.TypeScript = e.in.notebook.Env, e.in.typescript
	}
	if !e.cell.Enter {
		if e.cell.Dir, err = e.task.Dir("cwd", e.session.State.Dir); err != nil {
			return err
		}
	}
	if e.cell.Written, err = writeFiles(e.task, e.cell.Dir, e.in.Files); err != nil {
		return err
	}
	return save(e.session, abi.UpdateArgs{}, func(st *state) {
		if st.Cells, st.Running = e.cell.Number, st.Kernel != nil; e.cell.Enter {
			st.Dir, st.Cwd, st.Unsure = e.cell.Dir, "", false
		}
	})
}

// prepareKernel starts Node, unless the session has one that is alive.
func (e *execution) prepareKernel() (err error) {
	t, s := e.task, e.session
	if s.State.Kernel != nil {
		return nil
	}
	if e.cell.Resume = s.State.Cwd; e.cell.Resume != "" {
		if _, err := t.Dir("cwd", e.cell.Resume); err != nil {
			return pdk.Invalid("cwd", "the session's Node.js %s, and a new one cannot start in %s, which is gone; name another cwd", s.State.Lost, e.cell.Resume)
		}
	}
	if e.kernel, err = startKernel(t, s); err != nil {
		return err
	}
	if s.State.Lost != "" {
		t.AddHint("The session's Node.js " + s.State.Lost + ", so this code ran in a new one, without the earlier variables.")
		t.AddHint("It started in " + cmp.Or(e.cell.Resume, e.cell.Dir) + ".")
	}
	return save(s, abi.UpdateArgs{}, func(st *state) { st.Kernel, st.Lost, st.Running = e.kernel, "", true })
}

// retireKernel kills what is left of the kernel's tree, and records how and where it ended.
func (e *execution) retireKernel(how string) error {
	last, known := e.kernel.lastPlace(e.task)
	err := save(e.session, abi.UpdateArgs{}, func(st *state) {
		st.Kernel, st.Lost, st.Running, st.Unsure = nil, how, false, st.Running && !known
		// The state has all earlier moves, and any folder that a client has named since.
		if known && last.Cell == st.Cells && last.Dir == st.Dir {
			st.Cwd = last.Cwd
		}
	})
	if err != nil {
		return err
	} else if e.session.State.Closing {
		return errClosing
	}
	return e.task.Close(e.kernel.Proc)
}

// evaluate sends the cell, and returns with its outcome or with the kernel ended.
func (e *execution) evaluate() error {
	t := e.task
	if e.in.Stdin != "" {
		e.cell.Stdin = e.kernel.Folder + "/stdin"
		if err := t.WriteFile(e.cell.Stdin, []byte(e.in.Stdin)); err != nil {
			return err
		}
	}
	err := e.converse()
	if e.outcome != nil && (err == nil || hungUp(err)) {
		return nil
	}
	p := t.Process(e.kernel.Proc)
	switch {
	case hungUp(err):
		err = p.Wait(grace) // the socket closes just before the process ends
	case err == nil:
		err = p.Refresh()
	}
	if err == nil && p.Running {
		_, err = pdk.Do(t, abi.ProcSignal, abi.SignalArgs{Proc: p.Handle, Signal: "SIGKILL", Stop: true})
		if err == nil {
			err = p.Wait(grace)
		}
	}
	e.exit = p.Proc
	return err
}

func (e *execution) converse() error {
	t, k := e.task, e.kernel
	mark, err := pdk.Do(t, abi.ProcMark, abi.HandleArgs{Handle: k.Proc})
	if err != nil {
		return err
	}
	if err := k.send(t, e.cell); err != nil {
		return err
	}
	output := func(log abi.Handle, from int64) *abi.ActivityOutput {
		return &abi.ActivityOutput{Log: log, From: from, After: e.cell.Begin, Until: e.cell.End}
	}
	s := e.session
	e.activity = t.BeginActivity(abi.NewActivity{
		Label: e.in.Code, Kind: "cell", Proc: k.Proc, Stdout: output(s.Stdout, s.State.StdoutRead), Stderr: output(s.Stderr, s.State.StderrRead),
	})
	var gone []abi.Condition
	if e.in.notebook != nil && t.Streaming() {
		gone = append(gone, t.Disconnected())
	}
	e.outcome, err = k.await(t, e.cell.Number, e.in.timeout()+interruptTime, e.followers, gone...)
	if len(gone) > 0 && (errors.Is(err, errCallerGone) || pdk.Gone(err)) {
		if err = k.cancel(t, e.cell.Number); err == nil {
			e.outcome, err = k.await(t, e.cell.Number, interruptTime, nil)
		}
	}
	if err != nil {
		return err
	}
	if e.overdue = e.outcome == nil || e.outcome.TimedOut; !e.overdue {
		return nil
	}
	_, err = pdk.Do(t, abi.ProcSignal, abi.SignalArgs{Proc: k.Proc, Signal: "SIGKILL", Since: mark.Mark, Stop: true})
	if err == nil && e.outcome == nil {
		e.outcome, err = k.await(t, e.cell.Number, grace, e.followers)
	}
	return err
}

func (e *execution) finish() (*result, error) {
	t, s := e.task, e.session
	stdout, err := divide(t, s.Stdout, s.State.StdoutRead, e.cell, e.outcome != nil)
	if err != nil {
		return nil, err
	}
	stderr, err := divide(t, s.Stderr, s.State.StderrRead, e.cell, e.outcome != nil)
	if err != nil {
		return nil, err
	}
	e.followers.finish(t, stdout.own, stderr.own)
	r := newResult(e.in.Code, stdout.own, stderr.own)
	r.SessionID, r.ExecutionCount, r.LateStdout, r.LateStderr = s.Name, e.cell.Number, clip(stdout.late), clip(stderr.late)
	interrupted := e.kernel.cancelled == e.cell.Number
	switch {
	case e.overdue && interrupted:
		r.fail(interruptExitCode, failuref("Interrupted", "the code was interrupted"))
	case e.overdue:
		r.timeOut(e.in.Timeout)
	case e.outcome == nil:
		r.fail(e.exit.ExitCode, failuref("ProcessDied", "the session's Node.js %s", howEnded(e.exit)))
	case e.outcome.Failure != nil:
		r.fail(1, e.outcome.Failure)
	case e.outcome.Result != nil:
		r.Outputs = append(r.Outputs, output{Type: "execute_result", Data: &plainText{*e.outcome.Result}})
	}

	ended := abi.Outcome(r.Status)
	if e.overdue && interrupted {
		ended = abi.OutcomeKilled
	}
	e.activity.End(ended, nil, r.ending())
	if e.outcome != nil {
		e.outcome.hintAtRunningCode(t)
	}

	err = save(s, abi.UpdateArgs{}, func(st *state) {
		st.StdoutRead, st.StderrRead = stdout.next, stderr.next
		st.Running = e.outcome == nil || e.outcome.Waiting || len(e.outcome.Running) > 0
		if o := e.outcome; o != nil && o.Cwd == e.cell.Dir {
			st.Cwd = ""
		} else if o != nil && o.Cwd != "" && st.Dir == e.cell.Dir {
			st.Cwd = o.Cwd
		}
	})
	if err == nil && e.outcome == nil {
		how := howEnded(e.exit)
		switch {
		case e.overdue && interrupted:
			how = "could not be interrupted and " + how
		case e.overdue:
			how = "could not be interrupted after a timeout and " + how
		}
		t.AddHint("The session's Node.js " + how + ". Its variables are lost, and the next execute starts afresh.")
		err = e.retireKernel(how)
	}
	if pdk.Gone(err) || errors.Is(err, errClosing) {
		t.Hint, err = "The session was deleted while the code ran.", nil
	}
	return r, err
}

// hintAtRunningCode tells of cells that outlive their timeouts. JavaScript has no way to cancel an await.
func (o *outcome) hintAtRunningCode(t *pdk.Task) {
	const advice = " Its output comes with later replies. Delete the session to stop it."
	switch {
	case o.Waiting && o.Terminated:
		t.AddHint("A busy loop was interrupted. If that was not this code's own, the code still runs, from the await that it had reached." + advice)
	case o.Waiting:
		t.AddHint("The code still runs: it is waiting at an await, which cannot be cancelled, and goes on when that settles." + advice)
	}
	for _, number := range o.Running {
		t.AddHint(fmt.Sprintf("Execute %d, which timed out, still runs, and some of this output may come from it.", number))
	}
	for _, number := range o.Ended {
		t.AddHint(fmt.Sprintf("Execute %d, which timed out, went on and has now ended.", number))
	}
}
