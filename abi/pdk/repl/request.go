package repl

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	// startTime is how long a new process may take to print its first marker.
	startTime = 30 * time.Second
	// interruptGrace is how long interrupted code may go on before its process is stopped.
	interruptGrace = 3 * time.Second

	// interruptExitCode is what a shell gives for SIGINT.
	interruptExitCode = 130
)

// request is one call of [REPL.Execute].
type request struct {
	abi.CodeRequest
	cell abi.CellOptions
	task *pdk.Task
	repl *REPL

	// session is nil for a request that has its own process.
	session *pdk.Session[state]
	// interrupts is [state.Interrupts] as it was when the request's turn came.
	interrupts int
	resident   resident
	proc       *pdk.Process
	// newHandles are the process and the folder that this request has made. The task
	// owns them until [request.commit], so a request that fails earlier leaves neither.
	newHandles []abi.Handle
	// exitedProc is the session's last process, if that ended between requests.
	exitedProc abi.Handle
	result     Result
}

func (q *request) timeout() time.Duration { return pdk.Seconds(float64(q.Timeout)) }

func (q *request) file() string { return q.resident.Folder + "/main" + q.repl.Extension }

func (q *request) runAlone() (err error) {
	if q.resident.Place, err = q.resolveUserAndDir(place{}); err != nil {
		return err
	}
	if err := q.start(); err != nil {
		return err
	}
	if err := q.prepareCode(); err != nil {
		return err
	}
	return q.run()
}

// resolveUserAndDir takes on the request's user and checks its cwd. Both default to those of earlier.
func (q *request) resolveUserAndDir(earlier place) (at place, err error) {
	if at.User = cmp.Or(q.cell.User, earlier.User); at.User != "" {
		if _, err := q.task.ActAs("user", at.User); err != nil {
			return at, err
		}
	}
	at.Dir = earlier.Dir
	if q.Cwd != "" || at.Dir == "" {
		at.Dir, err = q.task.Dir("cwd", q.Cwd)
	}
	if abi.CodeOf(err) == abi.CodeDenied { // a plugin needs no grant to read the folder in which it spawns
		return place{Dir: q.Cwd, User: at.User}, nil
	}
	return at, err
}

// start spawns the interpreter and has it run an empty file, which skips its banner and shows that it answers.
func (q *request) start() (err error) {
	r := &q.resident
	if r.Folder == "" {
		scratch, err := q.task.Scratch("")
		if err != nil {
			return err
		}
		r.Folder = scratch.Path
		q.newHandles = append(q.newHandles, scratch.Handle)
	}
	args := q.repl.Spawn
	args.Dir, args.OpenStdin, args.Resident, args.Label = r.Place.Dir, true, true, q.Language
	args.Vars, args.Env, args.Args = map[string]string{"dir": r.Folder}, map[string]string{}, nil
	maps.Copy(args.Vars, q.repl.Spawn.Vars)
	maps.Copy(args.Env, q.repl.Spawn.Env)
	if r.Run = q.repl.Run; !q.takesRequests() {
		maps.Copy(args.Env, q.cell.Env)
	}
	for _, arg := range q.repl.Spawn.Args {
		args.Args = append(args.Args, strings.ReplaceAll(arg, "{dir}", r.Folder))
	}
	if q.proc, err = q.task.Spawn(args, nil); err != nil {
		return err
	}
	r.Proc, r.Stdout, r.Stderr = q.proc.Handle, 0, 0
	q.newHandles = append(q.newHandles, r.Proc)

	_, ended, err := q.probe()
	switch {
	case err != nil:
		return err
	case ended == exited:
		return pdk.Fail(503, "%s could not start: %s%s", q.Language, q.whyEnded(), q.lastWords())
	case ended == timedOut:
		return pdk.Fail(503, "%s printed no end marker within %v of its start; it must print {marker} and a newline, and flush its stdout%s", q.Language, startTime, q.lastWords())
	}
	if strings.Contains(q.tail(q.proc.Stdout, 0), q.file()) {
		return pdk.Fail(503, "%s echoes its input, which would mix with the code's output; start it with a flag that turns that off", q.Language)
	}
	return nil
}

// probe runs an empty file, to see that the interpreter takes commands.
func (q *request) probe() (*execution, ending, error) {
	if err := q.saveCode(""); err != nil {
		return nil, 0, err
	}
	e, err := q.send(Request{})
	if err != nil {
		return nil, 0, err
	}
	ended, err := e.await(q.task.Now().Add(startTime), false)
	return e, ended, err
}

// prepareCode does all that can fail before the interpreter is told to run the request's code.
func (q *request) prepareCode() error {
	if err := q.saveCode(q.Code); err != nil {
		return err
	}
	return q.task.BeginEvents()
}

// run runs the saved code in a process that waits for it, and fills in the result.
func (q *request) run() error {
	with := Request{Env: q.cell.Env}
	if q.Cwd != "" {
		with.Cwd = q.resident.Place.Dir
	}
	e, err := q.send(with)
	if err != nil {
		return err
	}
	activity := q.task.BeginActivity(abi.NewActivity{
		Label: q.Code, Kind: "cell", Proc: q.proc.Handle,
		Stdout: &abi.ActivityOutput{Log: e.stdout.log, From: e.stdout.from, Until: e.marker},
		Stderr: &abi.ActivityOutput{Log: e.stderr.log, From: e.stderr.from},
	})
	deadline := q.task.Now().Add(q.timeout())
	ended, err := e.await(deadline, true)
	if err != nil {
		return err
	}
	if ended == timedOut || ended == interrupted {
		err = q.interrupt(e)
	} else {
		q.addOutput(e)
	}
	q.result.ExitCode = e.exitCode
	if ended == finished && q.session == nil {
		ended, err = q.finishAlone(deadline)
	}
	if err != nil {
		return err
	}

	q.result.Status = "error"
	outcome := abi.OutcomeError
	switch {
	case ended == timedOut:
		q.result.Status, q.result.ExitCode, outcome = "timeout", TimeoutExitCode, abi.OutcomeTimeout
	case ended == interrupted:
		q.result.ExitCode, outcome = interruptExitCode, abi.OutcomeKilled
		q.task.AddHint("The code was interrupted.")
	case q.result.ExitCode == 0:
		q.result.Status, outcome = "ok", abi.OutcomeOK
	}
	activity.End(outcome, &q.result.ExitCode, nil)
	// A process that ended after its marker stays in the session, so that the next request reports its last output.
	if ended != finished && !q.proc.Running {
		q.resident.Ended = cmp.Or(q.resident.Ended, q.whyEnded())
	}
	HintIfStopped(q.task, q.proc)
	return nil
}

// addOutput appends an execution's output to the result.
func (q *request) addOutput(e *execution) {
	q.result.Stdout = appendText(q.result.Stdout, e.stdout.text())
	q.result.Stderr = appendText(q.result.Stderr, e.stderr.text())
	if e.markerAt >= 0 && q.takesRequests() {
		q.addValues()
	}
}

func appendText(text, more pdk.Text) pdk.Text {
	more.Parts = slices.Concat(text.Parts, more.Parts)
	return more
}

// interrupt sends SIGINT, and stops the process unless it then takes commands again.
// It adds the execution's output to the result, and all that is printed meanwhile.
func (q *request) interrupt(e *execution) error {
	if err := q.proc.Signal("SIGINT", abi.TargetForeground); pdk.Gone(err) { // any other failure ends in the stop below
		return err
	}
	waited := interruptGrace
	ended, err := e.await(q.task.Now().Add(waited), false)
	if err == nil && ended == finished {
		q.addOutput(e)
		// The signal may have come just after the code ended, and be fatal to an idle interpreter.
		e, ended, err = q.probe()
		waited = startTime
	}
	if err != nil {
		return err
	}
	switch ended {
	case exited:
		q.resident.Ended = "the interpreter exited when it was interrupted"
	case timedOut:
		q.resident.Ended = fmt.Sprintf("the interpreter was stopped, as it went on for %v after an interrupt", waited)
		err = e.stopProcess()
	}
	q.addOutput(e)
	return err
}

// finishAlone lets a process with no session exit by itself, so that it flushes its files and runs its exit hooks.
func (q *request) finishAlone(deadline time.Time) (ending, error) {
	if _, err := pdk.Do(q.task, abi.ProcWrite, abi.WriteArgs{Proc: q.proc.Handle, Close: true}); err != nil && abi.CodeOf(err) != abi.CodeClosed {
		return 0, err
	}
	e := q.newExecution(newMarker()) // the process is never given this marker, so await lasts until it exits
	ended, err := e.await(q.task.Now().Add(max(q.task.Until(deadline), interruptGrace)), true)
	q.addOutput(e)
	q.result.ExitCode = cmp.Or(q.result.ExitCode, e.exitCode)
	return ended, err
}

func (q *request) whyEnded() string {
	switch p := q.proc.Proc; {
	case p.Limit != "":
		return "the interpreter was ended by a limit (" + strings.TrimSuffix(p.Limit, ".") + ")"
	case p.StopCause != "":
		return "the interpreter ended, as " + p.StopCause
	case p.Signal != "":
		return "the interpreter was killed by " + p.Signal
	}
	return fmt.Sprintf("the interpreter exited with code %d", q.proc.ExitCode)
}

// lastWords quotes the end of the stderr that no reply has had, to follow a clause.
func (q *request) lastWords() string {
	if text := strings.TrimSpace(q.tail(q.proc.Stderr, q.resident.Stderr)); text != "" {
		return fmt.Sprintf("; its stderr ends %q", text)
	}
	return ""
}

// tail returns the last bytes of a log, from an offset at the earliest.
func (q *request) tail(log abi.Log, from int64) string {
	const most = 2 << 10
	data, _ := q.task.ReadLog(log.Handle, min(max(from, log.End-most), log.End), log.End) // it only adds to a message
	return string(data)
}

func sentence(clause string) string { return strings.ToUpper(clause[:1]) + clause[1:] + "." }
