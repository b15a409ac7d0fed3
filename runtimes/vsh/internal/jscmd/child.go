package jscmd

import (
	"bytes"
	"context"
	"slices"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

// runCommand runs a command of the shell for child_process. The reply's body
// is its stdout and then its stderr, each of at most q.Size bytes.
func (h *host) runCommand(c *command.Call, q *request) (reply, error) {
	if len(q.Stdio) != 3 || q.Size < 0 {
		return reply{}, syscall.EINVAL
	}
	stdout, stderr := &capture{budget: c.Budget, limit: q.Size}, &capture{budget: c.Budget, limit: q.Size}
	defer stdout.release()
	defer stderr.release()
	child := command.Child{Context: c.Context, Args: q.Args, Env: q.Env, Dir: q.Dir}
	if q.Stdio[0] != "inherit" || h.program.Session {
		child.Stdin = bytes.NewReader(q.body)
	}
	if q.Stdio[1] != "inherit" {
		child.Stdout = stdout
	}
	if q.Stdio[2] != "inherit" {
		child.Stderr = stderr
	}
	if q.Timeout > 0 {
		ctx, cancel := context.WithTimeout(c.Context, time.Duration(q.Timeout)*time.Millisecond)
		defer cancel()
		child.Context = ctx
	}
	status, err := c.Exec(child)
	if err != nil {
		return reply{}, err
	}
	result := map[string]any{"status": status, "split": len(stdout.data)}
	if stdout.full || stderr.full {
		result["stopped"] = "ENOBUFS"
	} else if child.Context.Err() != nil {
		result["stopped"] = "ETIMEDOUT"
	}
	if err := c.Reserve(int64(len(stdout.data) + len(stderr.data))); err != nil {
		return reply{}, err
	}
	return reply{Value: result, body: slices.Concat(stdout.data, stderr.data)}, nil
}
