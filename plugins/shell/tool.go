package main

import (
	"cmp"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

// toolSession is the session of the MCP tool. Its name is fixed, so that a
// client without an MCP session keeps its state too, and a person can join it.
const toolSession = "mcp"

func init() { pdk.Route("tool", runTool) }

type toolInput struct {
	Cmd        string  `json:"cmd"`
	Cwd        string  `json:"cwd"`
	NewSession bool    `json:"new_session"`
	Timeout    float64 `json:"timeout"`
	Truncate   bool    `json:"truncate"`
}

// toolResult leaves out what a model would only read twice.
type toolResult struct {
	SessionID string   `json:"session_id"`
	Status    string   `json:"status"`
	Output    pdk.Text `json:"output"`
	ExitCode  *int     `json:"exit_code"`
}

// runTool is exec for a caller that has no way to wait, write or kill. So it
// leaves no command running: a timeout or a cancellation stops it.
func runTool(t *pdk.Task, in toolInput) (*toolResult, error) {
	if in.Cwd != "" {
		if _, err := t.Dir("cwd", in.Cwd); err != nil {
			return nil, err
		}
	}
	dir, err := absolute(t, in.Cwd)
	if err != nil {
		return nil, err
	}
	name := toolSession
	if in.NewSession {
		name = ""
	}
	s, err := openSession(t, name, state{NoChange: defaultNoChange}, in.NewSession)
	if err != nil {
		return nil, err
	}
	r, err := runToEnd(t, s, execInput{Command: in.Cmd, ExecDir: dir, HardTimeout: in.Timeout, Truncate: in.Truncate})
	if err != nil {
		return nil, closedMeanwhile(s, err)
	}
	if r.Status == hardTimeout {
		t.AddHint(`The command was stopped at its timeout. Give it a longer one, or end it with "&" to run it in the background.`)
	}
	return &toolResult{SessionID: r.SessionID, Status: r.Status, Output: r.Output, ExitCode: r.ExitCode}, nil
}

func runToEnd(t *pdk.Task, s *session, in execInput) (*result, error) {
	lock, shell, _, err := takeTurn(t, s, in)
	if err != nil {
		return nil, err
	}
	if lock, err = start(t, s, shell, lock, in); err != nil {
		return nil, err
	}
	seq := s.State.Last.Seq
	c, status, err := awaitOwn(t, s, lock, time.Time{}, 0)
	if abi.CodeOf(err) == abi.CodeCancelled {
		_, _, killErr := pdk.Exchange(t, abi.LogAppend, abi.HandleArgs{Handle: s.Stderr}, []byte(killRequest(seq)))
		return nil, cmp.Or(killErr, err)
	}
	if pdk.Gone(err) {
		return cutShort(t, s, in), nil
	} else if err != nil {
		return nil, err
	}
	return execResult(t, s, c, status, in.Truncate)
}
