package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// timeoutExitCode is that of timeout(1).
const timeoutExitCode = 124

// failure is an exception, as driver/report.cjs describes it.
type failure struct {
	Name      string   `json:"ename"`
	Value     string   `json:"evalue"`
	Traceback []string `json:"traceback"`
}

func failuref(name, format string, args ...any) *failure {
	value := fmt.Sprintf(format, args...)
	return &failure{Name: name, Value: value, Traceback: []string{name + ": " + value}}
}

type plainText struct {
	Text string `json:"text/plain"`
}

type output struct {
	Type string     `json:"output_type"`
	Name string     `json:"name,omitempty"`
	Text *pdk.Text  `json:"text,omitempty"`
	Data *plainText `json:"data,omitempty"`
	*failure
}

// result answers both /v1/nodejs/execute and /v1/code/execute.
type result struct {
	abi.CodeResult[pdk.Text, output]
	ExecutionCount int `json:"execution_count,omitempty"`
	// LateStdout and LateStderr are what a session printed since its last reply.
	LateStdout *pdk.Text `json:"late_stdout,omitempty"`
	LateStderr *pdk.Text `json:"late_stderr,omitempty"`
}

// clip applies the max_output setting. It returns nil for no text.
func clip(text pdk.Text) *pdk.Text {
	if text.Empty() {
		return nil
	}
	return new(text.Cut(settings.MaxOutput))
}

// newResult describes a run that printed so much and has not failed.
func newResult(code string, stdout, stderr pdk.Text) *result {
	r := &result{}
	r.Language, r.Status, r.Code, r.Outputs = language, "ok", code, []output{}
	r.Stdout, r.Stderr = r.addStream("stdout", stdout), r.addStream("stderr", stderr)
	return r
}

func (r *result) addStream(name string, text pdk.Text) pdk.Text {
	clipped := clip(text)
	if clipped == nil {
		return text
	}
	r.Outputs = append(r.Outputs, output{Type: "stream", Name: name, Text: clipped})
	return *clipped
}

// fail marks the run as failed. The cause is nil where the exit code says it all.
func (r *result) fail(exitCode int, cause *failure) {
	r.Status, r.ExitCode = "error", exitCode
	if cause != nil {
		r.Outputs, r.Traceback = append(r.Outputs, output{Type: "error", failure: cause}), cause.Traceback
	}
}

func (r *result) timeOut(seconds int) {
	r.fail(timeoutExitCode, failuref("TimeoutError", "the code was still running after its timeout of %d s", seconds))
	r.Status = "timeout"
}

// ending returns, for the console, the value or the exception with which a cell has ended.
func (r *result) ending() []byte {
	if n := len(r.Outputs); n > 0 && r.Outputs[n-1].Data != nil {
		return []byte(r.Outputs[n-1].Data.Text + "\n")
	}
	if len(r.Traceback) > 0 {
		return []byte(strings.Join(r.Traceback, "\n") + "\n")
	}
	return nil
}

// howEnded completes the sentence "Node.js …" for a process that has ended.
func howEnded(p abi.Proc) string {
	how := fmt.Sprintf("exited with code %d", p.ExitCode)
	if p.Signal != "" {
		how = "was killed by " + p.Signal
	}
	if cause := cmp.Or(p.StopCause, p.Limit); cause != "" {
		how += " (" + cause + ")"
	}
	return how
}
