package repl

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/sandhost/sandhost/abi"
)

// JSONRequests is the [REPL.Run] of an interpreter that reads each [Request] as a line of JSON.
const JSONRequests = "{request}"

// Request tells an interpreter to run a file. It ends by printing the marker, an exit code and a newline to stdout.
type Request struct {
	Language string `json:"language"`
	File     string `json:"file"`
	Marker   string `json:"marker"`
	// Outputs is a file to which it may write Jupyter outputs before the marker, one JSON
	// object a line: the value of the last expression, or the error.
	Outputs string `json:"outputs"`
	// Cwd, unless it is empty, becomes the working directory first.
	Cwd string `json:"cwd,omitempty"`
	// Env is added to the environment while this code runs.
	Env map[string]string `json:"env,omitempty"`
	// Alone is set for a request without a session, whose process ends after the marker.
	Alone bool `json:"alone,omitempty"`
}

// takesRequests reports whether the process is given a [Request] each time.
func (q *request) takesRequests() bool { return q.repl.Line != nil || q.resident.Run == JSONRequests }

func (q *request) outputsFile() string { return q.resident.Folder + "/outputs" }

// line completes a request, and returns it as the interpreter reads it.
func (q *request) line(marker string, r Request) string {
	r.Language, r.File, r.Marker, r.Outputs = q.Language, q.file(), marker, q.outputsFile()
	r.Alone = !q.Stateful && q.SessionID == ""
	if q.repl.Line != nil {
		return q.repl.Line(r)
	}
	line, _ := json.Marshal(r) // its fields cannot fail
	return string(line)
}

// addValues moves what the interpreter has written to [Request.Outputs] into the result.
func (q *request) addValues() {
	data, err := q.task.ReadFile(q.outputsFile())
	if abi.CodeOf(err) == abi.CodeNotFound || err == nil && len(data) == 0 {
		return
	}
	if emptied := q.task.WriteFile(q.outputsFile(), nil); err == nil {
		err = emptied // or the next request would get them again
	}
	if err != nil {
		q.task.AddHint(fmt.Sprintf("The code's value or error is left out: %v.", err))
		return
	}
	for line := range bytes.Lines(bytes.ToValidUTF8(data, []byte("\uFFFD"))) {
		var output struct {
			Type      string   `json:"output_type"`
			Traceback []string `json:"traceback"`
		}
		if json.Unmarshal(line, &output) != nil || output.Type == "" {
			q.task.AddHint("The interpreter wrote something other than Jupyter outputs; the rest is left out.")
			return
		}
		value := json.RawMessage(bytes.TrimSpace(line))
		q.result.values, q.result.Traceback = append(q.result.values, value), append(q.result.Traceback, output.Traceback...)
		q.task.Output(value)
	}
}
