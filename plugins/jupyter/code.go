package main

import (
	"cmp"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	defaultTimeout = 30 // seconds
	// exitTimeout is what timeout(1) exits with.
	exitTimeout = 124
)

type codeResult struct {
	abi.CodeResult[pdk.Text, *output]
	LateOutputs []*output `json:"late_outputs,omitempty"`
	// ExecutionCount is only for a notebook's cell.
	ExecutionCount *int `json:"execution_count,omitempty"`
}

// runCode serves a language of /v1/code.
func runCode(t *pdk.Task, in abi.CodeRequest) (any, error) {
	once := !in.Stateful && in.SessionID == ""
	u, err := open(t, target{SessionID: in.SessionID, KernelName: in.Runtime, Cwd: in.Cwd, byLanguage: true, once: once, notebook: in.Cell}, once)
	if err != nil {
		return nil, err
	}
	defer u.leave()
	ran, err := u.execute(in.Code, pdk.Seconds(float64(cmp.Or(in.Timeout, defaultTimeout))))
	if err != nil {
		return nil, err
	}
	result := codeResult{LateOutputs: ran.LateOutputs}
	result.Language, result.Status, result.Code, result.Outputs = in.Language, ran.Status, in.Code, ran.Outputs
	if !once {
		result.SessionID = ran.SessionID
	}
	switch ran.Status {
	case statusError:
		result.ExitCode = 1
	case statusTimeout:
		result.ExitCode = exitTimeout
	}
	if in.Cell != nil && t.Streaming() {
		result.Code, result.Outputs, result.ExecutionCount = "", []*output{}, ran.ExecutionCount
		return nil, t.Reply(result)
	}
	for _, out := range ran.Outputs {
		switch {
		case out.Name == stdout:
			result.Stdout.Parts = append(result.Stdout.Parts, out.Text.Parts...)
		case out.Name == stderr:
			result.Stderr.Parts = append(result.Stderr.Parts, out.Text.Parts...)
		case len(out.Traceback) > 0:
			result.Traceback = make([]string, len(out.Traceback))
			for i, line := range out.Traceback {
				result.Traceback[i] = stripColors(line)
			}
			// A script's traceback is on its stderr, and clients look for it there.
			result.Stderr.Parts = append(result.Stderr.Parts, u.spool.put([]byte(strings.Join(result.Traceback, "\n")+"\n")))
		}
	}
	return nil, t.Reply(result)
}

// stripColors removes the ANSI control sequences with which kernels colour tracebacks.
func stripColors(text string) string {
	var plain strings.Builder
	for {
		before, sequence, _ := strings.Cut(text, "\x1b[")
		plain.WriteString(before)
		end := strings.IndexFunc(sequence, func(r rune) bool { return r >= '@' && r <= '~' })
		if end < 0 {
			return plain.String()
		}
		text = sequence[end+1:]
	}
}
