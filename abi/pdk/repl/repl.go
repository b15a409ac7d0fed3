// Package repl makes an executor of an interpreter that reads commands from its
// stdin. It supplies the sessions, the end marker, timeouts, interrupts and streaming.
//
//	var sqlite = repl.REPL{Spawn: abi.SpawnArgs{Runtime: "sqlite3"}, Run: ".read '{file}'\n.print {marker}"}
//
//	func init() {
//		pdk.Route("execute", sqlite.Execute)
//		pdk.Route("interrupt", repl.Interrupt)
//		pdk.Route("close", repl.Close)
//	}
//
// A request's code goes into a file and never to stdin, so unfinished input is
// the interpreter's syntax error and cannot swallow the marker.
package repl

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// REPL describes an interpreter. It must flush its stdout after each command, and must not echo its input.
type REPL struct {
	// Spawn chooses the program, by Family, Runtime, Args and Env. In its command
	// line, "{dir}" is a private folder that lasts as long as the session.
	Spawn abi.SpawnArgs
	// Run is written to stdin for each request, with a newline. It must make the
	// interpreter run the code in "{file}" and then, even if that fails, print
	// "{marker}" and a newline to stdout. An exit code may stand between those
	// two. Without one, the code has failed if it wrote to stderr.
	// With [JSONRequests], the interpreter gets a [Request] instead.
	Run string
	// Line takes the place of Run for an interpreter that honours all of a
	// [Request], in a syntax of its own. It returns one line, without the newline.
	Line func(Request) string
	// Extension ends the name of the code's file, as in ".rb".
	Extension string
	Limits    Limits
}

// Limits bounds a plugin's sessions in one sandbox. To let operators set them,
// declare both keys in the manifest, and pass the Limits to [pdk.Settings].
type Limits struct {
	// MaxSessions defaults to 32.
	MaxSessions int `json:"max_sessions"`
	// IdleTimeout ends a session after so many milliseconds without use; 0 means never.
	IdleTimeout int64 `json:"idle_timeout"`
}

const defaultMaxSessions = 32

// Result is what [REPL.Execute] returns.
type Result struct {
	abi.CodeResult[pdk.Text, any]
	// LateStdout and LateStderr have what the session printed between its last request and this one.
	LateStdout *pdk.Text `json:"late_stdout,omitempty"`
	LateStderr *pdk.Text `json:"late_stderr,omitempty"`

	// values are the outputs that the interpreter wrote to [Request.Outputs].
	values []json.RawMessage
}

// TimeoutExitCode is the exit code of code that ran out of time, as timeout(1) gives it.
const TimeoutExitCode = 124

// SetOutputs fills in Outputs from Stdout and Stderr. For a streamed cell it
// empties the code and the output instead, since the events have carried the output.
func (r *Result) SetOutputs(t *pdk.Task, in abi.CodeRequest) {
	r.Outputs = []any{}
	if in.Cell != nil && t.Streaming() {
		r.Code, r.Stdout, r.Stderr, r.Traceback = "", pdk.Text{}, pdk.Text{}, nil
		return
	}
	for _, output := range pdk.StreamOutputs(r.Stdout, r.Stderr) {
		r.Outputs = append(r.Outputs, output)
	}
	for _, value := range r.values {
		r.Outputs = append(r.Outputs, value)
	}
	if len(r.Traceback) > 0 { // a script's traceback is on its stderr, and clients look for it there
		r.Stderr = appendText(r.Stderr, pdk.Literal(strings.Join(r.Traceback, "\n")+"\n"))
	}
}

// HintIfStopped tells the client why the host stopped a process, if it did.
func HintIfStopped(t *pdk.Task, p *pdk.Process) {
	if p.StopCause != "" {
		t.AddHint("The code was told to end, because " + p.StopCause + ".")
	}
}

// Execute is the handler of a language. A request that names a session, or asks
// for one, runs in that session's process. Any other gets a process of its own.
func (r *REPL) Execute(t *pdk.Task, in abi.CodeRequest) (Result, error) {
	if r.Line == nil && r.Run != JSONRequests && (!strings.Contains(r.Run, "{file}") || !strings.Contains(r.Run, "{marker}")) {
		return Result{}, pdk.Fail(500, "the REPL's Run must have {file} and {marker}")
	}
	if in.Timeout < 1 {
		return Result{}, pdk.Invalid("timeout", "must be at least 1")
	}
	in.Language = cmp.Or(in.Language, r.Spawn.Runtime)
	q := &request{CodeRequest: in, task: t, repl: r, cell: *cmp.Or(in.Cell, &abi.CellOptions{})}
	q.result.Language, q.result.Code = in.Language, in.Code
	run := q.runAlone
	if in.Stateful || in.SessionID != "" {
		run = q.runInSession
	}
	if err := run(); pdk.Gone(err) {
		return Result{}, pdk.Fail(409, "the session %q was closed during the request", q.result.SessionID)
	} else if err != nil {
		return Result{}, err
	}
	q.result.SetOutputs(t, in)
	return q.result, nil
}

// SessionRef is the input and the result of [Interrupt] and [Close].
type SessionRef struct {
	SessionID string `json:"session_id"`
}

// Interrupt is the handler of POST PATH/{session_id}/interrupt. It stops the
// code that the session is running, if there is any, as a timeout would.
func Interrupt(t *pdk.Task, in SessionRef) (SessionRef, error) {
	s, err := pdk.FindSession[state](t, in.SessionID)
	if err != nil {
		return in, err
	}
	// The request that has the turn sends the signal, so none can reach the next request's code.
	return in, s.Update(func(st *state) { st.Interrupts++ })
}

// Close is the handler of DELETE PATH/{session_id}. It ends the session and its processes.
func Close(t *pdk.Task, in SessionRef) (SessionRef, error) {
	return in, pdk.CloseSession(t, in.SessionID)
}
