package repl

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// ending says why [execution.await] returned.
type ending int

const (
	finished    ending = iota + 1 // the marker came
	exited                        // the process ended without it
	timedOut                      // the deadline passed
	interrupted                   // a client asked for that, or a cell's caller has gone
)

const (
	// maxEvent bounds the output in one streamed event.
	maxEvent = 1 << 20
	// maxStatus bounds what is read of the marker's line, after the marker.
	maxStatus = 32
)

// execution follows the output of one file of code, up to its end marker.
type execution struct {
	*request
	marker string
	// markerAt is the marker's offset in stdout, or -1. The next search starts at searchFrom.
	markerAt, searchFrom int64
	stdout, stderr       span
	exitCode             int
}

// span is the part of a log that is the code's output. The bytes before the offset sent have been streamed.
type span struct {
	log            abi.Handle
	from, sent, to int64
}

func (s span) text() pdk.Text { return pdk.LogText(s.log, s.from, s.to, abi.AsText) }

// newMarker returns a word that needs no quoting in any language, and that no code can guess.
func newMarker() string { return "__end_" + pdk.Nonce() }

// newExecution follows output from where the last execution's output ended.
func (q *request) newExecution(marker string) *execution {
	out, errs := q.resident.Stdout, q.resident.Stderr
	return &execution{
		request: q, marker: marker, markerAt: -1, searchFrom: out,
		stdout: span{q.proc.Stdout.Handle, out, out, out}, stderr: span{q.proc.Stderr.Handle, errs, errs, errs},
	}
}

// saveCode writes the file that [request.send] has the interpreter run.
func (q *request) saveCode(code string) error {
	// An interpreter that reads a file may take a BOM or a carriage return for code.
	code = strings.ReplaceAll(strings.TrimPrefix(code, "\uFEFF"), "\r\n", "\n")
	if code != "" && !strings.HasSuffix(code, "\n") {
		code += "\n"
	}
	return q.task.WriteFile(q.file(), []byte(code))
}

// send tells the interpreter to run the saved code. Of with, it uses the folder and the variables.
func (q *request) send(with Request) (*execution, error) {
	e := q.newExecution(newMarker())
	fill := strings.NewReplacer("{file}", q.file(), "{marker}", e.marker, "{dir}", q.resident.Folder, "\r\n", "\n")
	command := strings.TrimRight(fill.Replace(q.resident.Run), "\n") + "\n"
	if q.takesRequests() {
		command = q.line(e.marker, with) + "\n"
	}
	if err := q.proc.Write([]byte(command)); err != nil && abi.CodeOf(err) != abi.CodeClosed { // await finds a process that has ended
		return nil, err
	}
	return e, nil
}

// await waits for the code to end, and streams its output meanwhile.
func (e *execution) await(deadline time.Time, interruptible bool) (ending, error) {
	// A client that disconnects interrupts a notebook's cell, and code that has no session. All other code runs to its end.
	needsClient := interruptible && e.task.Streaming() && (e.Cell != nil || e.session == nil)
	for clientGone := false; ; {
		ended, err := e.readNewOutput()
		switch {
		case err != nil || ended != 0:
			return ended, err
		case clientGone, interruptible && e.session != nil && e.session.State.Interrupts != e.interrupts:
			return interrupted, nil
		case e.task.Until(deadline) <= 0:
			return timedOut, nil
		}

		next := abi.Condition{When: abi.WhenMatch, Handle: e.stdout.log, Offset: e.searchFrom, Text: e.marker}
		if e.markerAt >= 0 {
			next.Offset, next.Text = e.markerAt, "\n"
		}
		var conditions []abi.Condition
		if needsClient {
			conditions = append(conditions, e.task.Disconnected())
		}
		if interruptible && e.session != nil {
			conditions = append(conditions, e.session.Changed())
		}
		conditions = append(conditions, next, e.proc.Exited())
		if e.task.Streaming() {
			for _, log := range []abi.Log{e.proc.Stdout, e.proc.Stderr} {
				conditions = append(conditions, abi.Condition{When: abi.WhenOutput, Handle: log.Handle, Offset: log.End, As: abi.AsRaw})
			}
		}
		fired, err := e.task.Wait(max(e.task.Until(deadline), time.Millisecond), conditions...)
		switch {
		case needsClient && (pdk.Gone(err) || err == nil && fired.Index == 0):
			clientGone = true // a closed session also gives pdk.Gone, which readNewOutput then returns
		case err != nil:
			return 0, err
		case fired.Index >= 0 && conditions[fired.Index].When == abi.WhenChanged:
			if err := e.session.Reload(); err != nil {
				return 0, err
			}
		}
	}
}

// stopProcess ends the interpreter, and reads what it prints as it ends.
func (e *execution) stopProcess() error {
	if err := e.proc.Stop(); err != nil {
		return err
	}
	if err := e.proc.Wait(0); err != nil {
		return err
	}
	_, err := e.readNewOutput()
	return err
}

// readNewOutput extends the spans and streams what is new. It returns 0 if the code is still running.
func (e *execution) readNewOutput() (ended ending, err error) {
	if err := e.proc.Refresh(); err != nil {
		return 0, err
	}
	status, lineEnd, err := e.findMarker()
	if err != nil {
		return 0, err
	}
	switch {
	case lineEnd > 0:
		// The host takes in stderr before stdout, so by now it has all that came before the marker.
		if err := e.proc.Refresh(); err != nil {
			return 0, err
		}
		ended, e.stdout.to = finished, e.markerAt
		e.exitCode = exitCodeOf(status, e.proc.Stderr.End > e.stderr.from)
	case e.markerAt >= 0:
		e.stdout.to = e.markerAt
	case e.proc.Running:
		if e.stdout.to, err = e.settledEnd(); err != nil {
			return 0, err
		}
	default:
		e.stdout.to = e.proc.Stdout.End
	}
	if ended == 0 && !e.proc.Running {
		ended, e.exitCode = exited, e.proc.ExitCode
	}
	e.stderr.to = e.proc.Stderr.End
	if ended == 0 {
		e.stderr.to = max(e.stderr.from, e.proc.Stderr.EndAs(abi.AsText))
	}
	e.resident.Stdout = max(e.stdout.to, lineEnd)
	if ended == finished {
		e.resident.Stderr = e.stderr.to
	}
	if e.task.Streaming() {
		e.stream("stderr", &e.stderr, e.proc.Stderr.Start)
		e.stream("stdout", &e.stdout, e.proc.Stdout.Start)
	}
	return ended, nil
}

// exitCodeOf reads the text after the marker. With none, code that wrote to stderr has failed.
func exitCodeOf(status string, wroteStderr bool) int {
	if status == "" && !wroteStderr {
		return 0
	}
	if code, err := strconv.Atoi(status); err == nil {
		return code
	}
	return 1
}

// findMarker returns the rest of the marker's line and the offset after that line, or 0 if it is not whole yet.
func (e *execution) findMarker() (status string, lineEnd int64, _ error) {
	log, size := e.proc.Stdout, int64(len(e.marker))
	find := func(text string, from int64) (int64, error) {
		if from >= log.End {
			return -1, nil
		}
		found, err := pdk.Do(e.task, abi.LogFind, abi.FindArgs{Log: log.Handle, From: from, To: log.End, Any: []string{text}})
		if err != nil || found.Index < 0 {
			return -1, err
		}
		return found.Offset, nil
	}
	var err error
	if e.markerAt < 0 {
		if e.markerAt, err = find(e.marker, e.searchFrom); e.markerAt < 0 {
			e.searchFrom = max(e.searchFrom, log.End-size)
			return "", 0, err
		}
	}
	newline, err := find("\n", e.markerAt)
	if newline < 0 {
		return "", 0, err
	}
	rest, err := e.task.ReadLog(log.Handle, e.markerAt+size, min(newline, e.markerAt+size+maxStatus))
	return string(bytes.TrimSpace(rest)), newline + 1, err
}

// settledEnd is the end of stdout, less any last bytes that may be the start of the marker or of a character.
func (e *execution) settledEnd() (int64, error) {
	log := e.proc.Stdout
	if log.End == e.stdout.to {
		return log.End, nil
	}
	tail, err := e.task.ReadLog(log.Handle, max(e.stdout.to, log.End-int64(len(e.marker))), log.End)
	for !strings.HasPrefix(e.marker, string(tail)) {
		tail = tail[1:]
	}
	return max(e.stdout.to, min(log.End-int64(len(tail)), log.EndAs(abi.AsText))), err
}

// stream sends what is new in a span. The log has dropped the bytes before start.
func (e *execution) stream(name string, s *span, start int64) {
	for s.sent < s.to {
		to := min(s.to, max(s.sent, start)+maxEvent)
		e.task.Output(pdk.StreamOutput{Type: "stream", Name: name, Text: pdk.LogText(s.log, s.sent, to, abi.AsText)})
		s.sent = to
	}
}
