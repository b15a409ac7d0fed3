package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

type executeInput struct {
	target
	Code    string `json:"code"`
	Timeout int    `json:"timeout"`
}

type executeResult struct {
	KernelName     string    `json:"kernel_name"`
	SessionID      string    `json:"session_id"`
	Status         string    `json:"status"`
	ExecutionCount *int      `json:"execution_count"`
	Outputs        []*output `json:"outputs"`
	LateOutputs    []*output `json:"late_outputs,omitempty"`
	Code           string    `json:"code"`
	MsgID          string    `json:"msg_id"`
}

func execute(t *pdk.Task, in executeInput) (any, error) {
	if err := pdk.CheckTimeout("jupyter", in.Timeout, settings.MaxTimeout); err != nil {
		return nil, err
	}
	u, err := open(t, in.target, in.SessionID == "")
	if err != nil {
		return nil, err
	}
	defer u.leave()
	result, err := u.execute(in.Code, pdk.Seconds(float64(in.Timeout)))
	if err != nil {
		return nil, err
	}
	return nil, t.Reply(result)
}

// execute runs code in the session. What befalls the kernel once the code is
// sent is a result and no error, since there may be output to go with it.
func (u *turn) execute(code string, timeout time.Duration) (executeResult, error) {
	t := u.task
	c := &cell{task: t, own: collector{spool: &u.spool}, late: collector{spool: &u.spool, late: true}}
	err := u.begin()
	if err == nil {
		err = u.prepare(c, timeout)
	}
	if err == nil && u.notebook != nil {
		err = u.prepareNotebook(c)
	}
	if err == nil {
		// From here on the timeout must interrupt the code, client or no client.
		err = t.Detach()
	}
	if err == nil {
		err = t.BeginEvents()
	}
	if err == nil {
		err = save(u.session, func(s *state) {
			if s.Running, s.Unsure, s.Deadline = true, false, 0; u.notebook == nil {
				s.Deadline = t.Now().Add(timeout).UnixMilli()
			}
		})
	}
	if err != nil {
		return executeResult{}, u.explain(err)
	}
	c.id, err = c.kernel.send(t, c.kernel.Shell, "execute_request", executeRequest{Code: code, StoreHistory: true})
	c.own.activity = u.beginActivity(c.kernel, code)
	if err == nil {
		// The session stays even if this code costs it the kernel.
		u.fresh, u.running = false, true
		err = c.run(timeout)
	}
	if err != nil && !lost(err) && !errors.Is(err, errSilent) {
		return executeResult{}, err
	}
	u.running = false
	if restarted := u.session.State.Lost; restarted != "" {
		t.AddHint("The kernel was restarted before this code ran, and earlier variables are gone: " + restarted + ".")
		t.AddHint("The new kernel started in " + cmp.Or(u.session.State.Dir, "the workspace") + ".")
		_ = u.session.Update(func(s *state) { s.Lost = "" }) // at worst it is said twice
	}
	result := u.conclude(c, code, timeout, err)
	c.own.activity.end(result.Status)
	return result, nil
}

// prepare gives the cell a live kernel in the right folder.
func (u *turn) prepare(c *cell, timeout time.Duration) error {
	if err := u.checkFolder(); err != nil {
		return err
	}
	if c.kernel = u.session.State.Kernel; c.kernel != nil {
		// Late output is taken last, as a request that is refused could not hand it over.
		err := u.moveKernel(timeout)
		if err == nil || lost(err) {
			err = cmp.Or(c.catchUp(), err)
		}
		if !lost(err) {
			return err
		}
		if err := retire(u.task, u.session, died(u.task, c.kernel)); err != nil {
			return err
		}
		if err := u.checkFolder(); err != nil {
			return err
		}
	}
	err := u.provide()
	c.kernel = u.session.State.Kernel
	return err
}

// conclude describes how a cell ended. Failure is nil unless that cost it the kernel.
func (u *turn) conclude(c *cell, code string, timeout time.Duration, failure error) executeResult {
	t := u.task
	if failure != nil {
		c.recoverPrints()
	}
	result := executeResult{
		KernelName: u.session.State.KernelName, SessionID: u.session.Name, Status: c.status(), Code: code, MsgID: c.id,
		Outputs: c.own.finish(), LateOutputs: c.late.finish(),
	}
	var end, ename, dir string
	switch {
	case errors.Is(failure, errSilent):
		end, ename = ignoredInterrupt(), "KernelRestarted"
	case failure != nil:
		end, ename = died(t, c.kernel), "KernelDied"
	case c.reply != nil:
		result.ExecutionCount = c.reply.ExecutionCount
		for _, payload := range c.reply.Payload {
			switch {
			case payload.Source == "page": // the answer to "len?"
				result.Outputs = append(result.Outputs, c.own.show(&output{Type: "display_data", Data: inline(payload.Data), Metadata: inline([]byte("{}"))}))
			case payload.Source == "ask_exit" && !payload.KeepKernel:
				end = "the code asked the kernel to exit"
				shutDown(t, c.kernel)
			case payload.Source == "sandhost_exit": // from python/shutdown.py
				shutDown(t, c.kernel)
				end, ename = died(t, c.kernel), "KernelDied"
				// The kernel interrupted the cell only in order to exit.
				result.Outputs = slices.DeleteFunc(result.Outputs, (*output).isInterrupt)
			case payload.Source == "sandhost_cwd": // from python/directory.py
				dir = payload.Text
			}
		}
	}
	if failure == nil {
		_ = save(u.session, func(s *state) { s.Running, s.Dir = false, cmp.Or(dir, s.Dir) }) // at worst the folder stays in doubt
	}
	if c.timedOut {
		t.Message = fmt.Sprintf("The code was interrupted at its timeout of %v", timeout)
	}
	if end == "" {
		return result
	}
	if err := retire(t, u.session, end); pdk.Gone(err) || errors.Is(err, errClosing) {
		end, ename = "the session was closed while the code ran", "SessionClosed"
	} else if !u.once {
		t.AddHint("The kernel is restarted for the next execute, and its variables are gone: " + end + ".")
	}
	if ename != "" {
		t.Message = end
		result.Outputs = append(result.Outputs, c.own.show(failureOutput(ename, end)))
		if !c.timedOut {
			result.Status = statusError
		}
	}
	return result
}

func died(t *pdk.Task, k *kernel) string {
	// One that exits normally closes its sockets long before it has flushed its files.
	if p := t.Process(k.Proc); p.Wait(time.Second) == nil && p.Running {
		shutDown(t, k)
	}
	how, _ := k.postMortem(t)
	return "the kernel died (" + cmp.Or(how, "it closed its sockets") + ")"
}

func ignoredInterrupt() string {
	return fmt.Sprintf("the kernel ignored an interrupt for %v and was killed", grace())
}

// resume gives a cell whose request was lost in a pause or a fork the rest of its
// timeout, as if only its client had gone. Then [rescue] has the lock.
func resume(t *pdk.Task, handle abi.Handle, fired abi.Fired) error {
	s, err := pdk.GetSession[state](t, handle)
	if err != nil {
		return err
	}
	k, left := s.State.Kernel, s.State.Deadline-t.Now().UnixMilli()
	if k == nil || !s.State.Running || left <= 0 {
		return rescue(t, handle, fired)
	}
	id, err := k.send(t, k.Shell, "execute_request", executeRequest{Silent: true})
	if err == nil {
		_, err = t.Subscribe(abi.SubscribeArgs{
			Handler: "rescue", Owner: handle, Carry: []abi.Handle{fired.Lock}, Timeout: left, Work: true,
			For: []abi.Condition{t.Socket(k.Shell).Has(id), t.Process(k.Proc).Exited()},
		}, handle)
	}
	return err
}

// rescue stops a cell that nobody follows any more, as after a crash. It has the
// session's lock before any request. The cell's output stays queued, and so
// reaches the next execute as late output.
func rescue(t *pdk.Task, handle abi.Handle, _ abi.Fired) error {
	s, err := pdk.GetSession[state](t, handle)
	if err != nil || s.State.Kernel == nil {
		return err
	}
	k := s.State.Kernel
	// Code runs in order, so an empty cell's reply shows that the kernel is free.
	id, err := k.send(t, k.Shell, "execute_request", executeRequest{Silent: true})
	free := func(deadline time.Time) error {
		_, err := k.awaitReply(t, id, deadline)
		return err
	}
	if err == nil {
		err = free(t.Now().Add(lull))
	}
	if errors.Is(err, errSilent) {
		err = k.stopCell(t, free)
	}
	if errors.Is(err, errSilent) {
		return retire(t, s, ignoredInterrupt())
	}
	return err
}
