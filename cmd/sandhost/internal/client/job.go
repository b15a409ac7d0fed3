package client

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"time"
)

const (
	// pollSeconds is under the idle limit of common proxies.
	pollSeconds = 20
	// startSeconds is how long to look for a command whose start went unanswered.
	startSeconds = 2
	// closePatience bounds the wait for a server that may be gone.
	closePatience = 5 * time.Second
)

// Command is a script for bash in the sandbox.
type Command struct {
	Script string
	// Dir is empty for the workspace.
	Dir string
	Env map[string]string
	// Timeout is 0 for none.
	Timeout time.Duration
}

// job is one command in a bash session of its own. Its fields name both in requests.
type job struct {
	SessionID string `json:"session_id"`
	CommandID string `json:"command_id,omitempty"`

	client *Client
}

type commandState struct {
	CommandID string `json:"command_id"`
	Status    string `json:"status"`
	ExitCode  int    `json:"exit_code"`
}

func newSessionID() string { return "cli-" + strings.ToLower(rand.Text()) }

// openJob makes the session. It does not retry, so a wrong URL fails at once.
func (c *Client) openJob(ctx context.Context) (*job, error) {
	j := &job{client: c, SessionID: newSessionID()}
	return j, c.call(ctx, "/v1/bash/sessions/create", j, nil)
}

func (j *job) start(ctx context.Context, command Command) error {
	var started commandState
	err := j.client.call(ctx, "/v1/bash/exec", struct {
		*job
		Command     string            `json:"command"`
		Dir         string            `json:"exec_dir,omitempty"`
		Env         map[string]string `json:"env,omitempty"`
		HardTimeout float64           `json:"hard_timeout,omitempty"`
		Async       bool              `json:"async_mode"`
	}{j, command.Script, command.Dir, command.Env, command.Timeout.Seconds(), true}, &started)
	if transient(err) {
		// Sending it again could run it twice, but the session knows whether it began.
		n, pollErr := j.poll(ctx, 0, 0, 0)
		if pollErr == nil && n.Command == nil {
			n, pollErr = j.poll(ctx, 0, 0, startSeconds)
		}
		if pollErr == nil && n.Command != nil {
			started, err = *n.Command, nil
		}
	}
	j.CommandID = started.CommandID
	return err
}

// news is a stretch of a command's streams, with the offsets at which it ends.
type news struct {
	Stdout       []byte        `json:"stdout"`
	Stderr       []byte        `json:"stderr"`
	Offset       int64         `json:"offset"`
	StderrOffset int64         `json:"stderr_offset"`
	Command      *commandState `json:"command"`
}

func (j *job) poll(ctx context.Context, offset, stderrOffset int64, seconds int) (news, error) {
	var n news
	err := persist(ctx, func() error {
		return j.client.call(ctx, "/v1/bash/output", struct {
			*job
			Offset       int64  `json:"offset"`
			StderrOffset int64  `json:"stderr_offset"`
			Wait         bool   `json:"wait"`
			WaitTimeout  int    `json:"wait_timeout"`
			Encoding     string `json:"encoding"`
		}{j, offset, stderrOffset, true, seconds, "base64"}, &n)
	})
	if statusOf(err) == http.StatusNotFound {
		err = fmt.Errorf("the command's session was closed, or the server restarted: %w", err)
	}
	return n, err
}

// write sends the stretch of stdin that starts at offset.
func (j *job) write(ctx context.Context, data []byte, offset int64, last bool) error {
	return j.client.call(ctx, "/v1/bash/write", struct {
		*job
		Input    []byte `json:"input"`
		Encoding string `json:"encoding"`
		Offset   int64  `json:"offset"`
		Close    bool   `json:"close"`
	}{j, data, "base64", offset, last}, nil)
}

func (j *job) signal(ctx context.Context, name string) error {
	return persist(ctx, func() error {
		return j.client.call(ctx, "/v1/bash/kill", struct {
			*job
			Signal string `json:"signal"`
		}{j, name}, nil)
	})
}

// close ends the session and all that it runs, even if ctx has ended.
func (j *job) close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closePatience)
	defer cancel()
	err := persist(ctx, func() error {
		return j.client.call(ctx, "/v1/bash/sessions/"+j.SessionID+"/close", struct{}{}, nil)
	})
	if err != nil && statusOf(err) != http.StatusNotFound {
		return fmt.Errorf("bash session %s may still be running: %w", j.SessionID, err)
	}
	return nil
}
