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
	// orphanTime is how long a session outlives a client that was killed. It
	// leaves a client that has only lost its connection time to come back.
	orphanTime = 2 * outagePatience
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
	// User is empty for the sandbox's.
	User string
	Env  map[string]string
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
	// Hint says why, if a stop of the sandbox ended the command.
	Hint string `json:"hint"`
}

func newSessionID() string { return "cli-" + strings.ToLower(rand.Text()) }

// openJob makes the session. It does not retry, so a wrong URL fails at once.
func (c *Client) openJob(ctx context.Context) (*job, error) {
	j := &job{client: c, SessionID: newSessionID()}
	return j, c.call(ctx, "/v1/bash/sessions/create", struct {
		*job
		IdleTimeout float64 `json:"idle_timeout"`
	}{j, orphanTime.Seconds()}, nil)
}

func (j *job) start(ctx context.Context, command Command) error {
	var started commandState
	err := j.client.call(ctx, "/v1/bash/exec", struct {
		*job
		Command     string            `json:"command"`
		Dir         string            `json:"exec_dir,omitempty"`
		User        string            `json:"user,omitempty"`
		Env         map[string]string `json:"env,omitempty"`
		HardTimeout float64           `json:"hard_timeout,omitempty"`
		Async       bool              `json:"async_mode"`
		Lossless    bool              `json:"lossless"`
	}{j, command.Script, command.Dir, command.User, command.Env, command.Timeout.Seconds(), true, true}, &started)
	if transient(err) {
		// Sending it again could run it twice, but the session knows whether it began.
		found, findErr := j.find(ctx, 0)
		if findErr == nil && found == nil {
			found, findErr = j.find(ctx, startSeconds)
		}
		if findErr == nil && found != nil {
			started, err = *found, nil
		}
	}
	j.CommandID = started.CommandID
	return err
}

// find returns the session's command, or nil if it has none within so many seconds.
func (j *job) find(ctx context.Context, seconds int) (*commandState, error) {
	var found struct {
		Command *commandState `json:"command"`
	}
	err := persist(ctx, func() error {
		return j.client.call(ctx, "/v1/bash/output", struct {
			*job
			Wait        bool `json:"wait"`
			WaitTimeout int  `json:"wait_timeout"`
		}{j, true, seconds}, &found)
	})
	return found.Command, err
}

// signal makes a request of its own, which has an answer, so that it is not
// lost with a WebSocket.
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
