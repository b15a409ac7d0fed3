package repl

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// state is a session's record. One session has a process for each runtime that is used in it.
type state struct {
	Residents map[string]resident `json:"residents"`
	// Interrupts counts the calls of [Interrupt].
	Interrupts int `json:"interrupts"`
}

// resident is an interpreter's process, with what the next request needs to know of it.
type resident struct {
	Place place      `json:"place"`
	Proc  abi.Handle `json:"proc"`
	// Folder is "{dir}", which also holds the code's file.
	Folder string `json:"folder"`
	// Run is [REPL.Run] as it was when the process started, since a reload may change it.
	Run string `json:"run"`
	// Stdout and Stderr are the offsets up to which replies have covered the logs.
	Stdout int64 `json:"stdout"`
	Stderr int64 `json:"stderr"`
	// Busy is set while code runs. A request that finds it set follows one that crashed.
	Busy bool `json:"busy"`
	// Ended is a clause that says why the last process is gone.
	Ended string `json:"ended"`
}

// place is the working directory and the user with which a process starts.
type place struct {
	Dir  string `json:"dir"`
	User string `json:"user,omitempty"`
}

// saved is what outlasts a stop of the sandbox.
type saved struct {
	Format int              `json:"format"`
	Places map[string]place `json:"places"`
}

const savedFormat = 1

func (st *state) set(runtime string, r resident) {
	if st.Residents == nil {
		st.Residents = map[string]resident{}
	}
	st.Residents[runtime] = r
}

func (st *state) saved() json.RawMessage {
	value := saved{Format: savedFormat, Places: map[string]place{}}
	for runtime, r := range st.Residents {
		value.Places[runtime] = r.Place
	}
	data, _ := json.Marshal(value) // it has only strings and numbers
	return data
}

func (q *request) runInSession() error {
	if len(q.cell.Env) > 0 && q.repl.Line == nil && q.repl.Run != JSONRequests {
		return pdk.Invalid("env", "%s runs in one lasting process, which cannot be given variables for one execution; set them for the sandbox", q.Language)
	}
	if err := q.takeTurn(); err != nil {
		return err
	}
	if err := q.prepare(); err != nil {
		if q.SessionID == "" { // the client has no name by which to close it
			_ = q.session.Close()
		}
		return err
	}
	if err := q.commit(); err != nil {
		return err
	}
	if err := q.run(); err != nil {
		return err
	}
	if q.resident.Ended != "" {
		q.task.AddHint(fmt.Sprintf("%s The session's next request starts a new one.", sentence(q.resident.Ended)))
		// The task keeps the logs until its reply has been made of them.
		if err := q.task.Move(q.proc.Handle, ""); err != nil {
			return err
		}
		q.resident.Proc = ""
	}
	q.resident.Busy = false
	return q.store(abi.UpdateArgs{})
}

// takeTurn opens the session, and waits for the requests that came earlier.
func (q *request) takeTurn() (err error) {
	create := &abi.NewSession{Saved: new(state).saved(), Limit: cmp.Or(q.repl.Limits.MaxSessions, defaultMaxSessions), LimitKey: "max_sessions"}
	if q.Cell == nil {
		create.IdleTimeout = q.repl.Limits.IdleTimeout
	}
	if q.session, err = pdk.OpenSession(q.task, abi.OpenArgs{Name: q.SessionID, Create: create}, state{}); err != nil {
		return err
	}
	q.result.SessionID = q.session.Name
	if _, err := q.session.Lock("turn", q.timeout()); abi.CodeOf(err) == abi.CodeTimeout {
		return pdk.Fail(409, "the session %q was busy with earlier code for %d s, so nothing was run; interrupt it, or give a longer timeout", q.session.Name, q.Timeout)
	} else if err != nil {
		return err
	}
	// The session must be left in order even if the client goes.
	if err := q.task.Detach(); err != nil {
		return err
	}
	if lost := q.session.Lost; lost != nil {
		var was saved
		_ = json.Unmarshal(lost.Saved, &was) // the host may have kept nothing
		err = q.session.UpdateWith(abi.UpdateArgs{Recovered: true}, func(st *state) {
			ended := "the session was lost with its files, as " + lost.Reason
			if was.Format != savedFormat {
				was.Places = map[string]place{q.repl.Spawn.Runtime: {}}
			}
			for runtime, at := range was.Places {
				st.set(runtime, resident{Place: at, Ended: ended})
			}
		})
	}
	q.resident, q.interrupts = q.session.State.Residents[q.repl.Spawn.Runtime], q.session.State.Interrupts
	return err
}

// prepare finds or starts a process that waits for code, and saves the code. It stores
// nothing, so after a failure the next request finds the same process and late output.
func (q *request) prepare() error {
	r := &q.resident
	if err := q.findResident(); err != nil {
		return err
	}
	wanted, err := q.resolveUserAndDir(r.Place)
	switch {
	case err != nil:
		return err
	case r.Folder != "" && wanted.User != r.Place.User:
		return pdk.Invalid("user", "the session belongs to another user; use a new session")
	case r.Proc != "" && wanted.Dir != r.Place.Dir && !q.takesRequests():
		return pdk.Invalid("cwd", "the session's %s was started in %s; change directory in the code, or use a new session", q.Language, r.Place.Dir)
	}
	if r.Place = wanted; r.Proc == "" {
		if err := q.start(); err != nil {
			return err
		}
	}
	return q.prepareCode()
}

// commit gives the session what prepare has made, and marks its process as busy.
func (q *request) commit() error {
	r := &q.resident
	for _, handle := range q.newHandles {
		if err := q.task.Move(handle, q.session.Handle); err != nil {
			return err
		}
	}
	if q.exitedProc != "" { // the task keeps the logs for its reply
		if err := q.task.Move(q.exitedProc, ""); err != nil {
			return err
		}
	}
	if q.result.LateStdout != nil || q.result.LateStderr != nil {
		q.task.AddHint("The session printed more after its last request; see late_stdout and late_stderr.")
	}
	if r.Ended != "" {
		q.task.AddHint("This code ran in a new process, without what the last one held in memory: " + r.Ended + ".")
	}
	r.Ended, r.Busy = "", true
	var update abi.UpdateArgs
	if len(q.newHandles) > 0 {
		q.session.State.set(q.repl.Spawn.Runtime, *r)
		update.Saved = q.session.State.saved()
	}
	return q.store(update)
}

// findResident looks at the session's process, and drops one that cannot take code.
func (q *request) findResident() error {
	r := &q.resident
	if r.Proc == "" {
		return nil
	}
	q.proc = q.task.Process(r.Proc)
	switch err := q.proc.Refresh(); {
	case pdk.Gone(err):
		r.Proc, r.Ended = "", "the interpreter has ended"
		return nil
	case err != nil:
		return err
	case r.Busy:
		r.Proc, r.Ended = "", "an earlier request was cut short, so the interpreter was stopped"
		return q.task.Close(q.proc.Handle)
	}
	q.result.LateStdout, q.result.LateStderr = takeLate(q.proc.Stdout, &r.Stdout), takeLate(q.proc.Stderr, &r.Stderr)
	if !q.proc.Running {
		q.exitedProc = r.Proc
		r.Proc, r.Ended = "", q.whyEnded()
	}
	return nil
}

// takeLate returns what a log has beyond an offset, if anything, and moves the offset to its end.
func takeLate(log abi.Log, offset *int64) *pdk.Text {
	end := log.EndAs(abi.AsText)
	if end <= *offset {
		return nil
	}
	text := pdk.LogText(log.Handle, *offset, end, abi.AsText)
	*offset = end
	return &text
}

func (q *request) store(args abi.UpdateArgs) error {
	return q.session.UpdateWith(args, func(st *state) { st.set(q.repl.Spawn.Runtime, q.resident) })
}
