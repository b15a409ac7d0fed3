// Package command is what a command of the virtual shell is written against.
// The bundled commands use nothing that yours cannot.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/workspace"
)

// Command is a program of the virtual shell.
type Command struct {
	Name string
	// Help is what a first argument of --help prints. Without it, Run gets that argument.
	Help string
	// Run returns nil for exit code 0, an [Exit] for another, or an error to
	// print. It must return soon after [Call.Err] does.
	Run func(*Call) error
	// FailureCode is the exit code that goes with a printed error. Zero means 1.
	FailureCode int
}

// Exit is an exit code, as an error that prints nothing.
type Exit int

func (e Exit) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

// brokenPipe is the exit code of a process that SIGPIPE ends.
const brokenPipe = 128 + int(syscall.SIGPIPE)

// Call is one run of a command.
type Call struct {
	// Context ends when the command is killed, or its script passes a limit.
	Context context.Context
	// Args starts with the name by which the command was called.
	Args []string
	// Stdin may be shared with later commands. If it is an [io.Seeker], a
	// command that reads ahead can give back what it has not used.
	Stdin io.Reader
	// A write fails with [syscall.EPIPE] once the reader has gone.
	Stdout, Stderr io.Writer
	FS             workspace.FS
	// Dir is the working directory.
	Dir string
	// Env holds the exported variables, as KEY=value. It must not be changed.
	Env   []string
	Umask fs.FileMode
	// Budget is shared by all that the script runs.
	Budget *Budget
	// Exec runs another command or script as execvp would, and returns its exit
	// code. If there is none to run it returns [fs.ErrNotExist] or
	// [fs.ErrPermission], and prints nothing.
	Exec func(Child) (int, error)
	// CatchInterrupts makes SIGINT arrive on a channel from now on, instead of
	// ending the command. It is nil for a command that no shell has started.
	CatchInterrupts func() <-chan struct{}

	reserved int64
	status   int
}

// Child is what [Call.Exec] runs. A field that is nil or empty is inherited.
type Child struct {
	// Context must derive from the caller's.
	Context        context.Context
	Args           []string
	Env            []string
	Dir            string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Ignored are signals that it starts out ignoring.
	Ignored []syscall.Signal
	// Signals that arrive while it runs go to it and to all that it has started.
	Signals <-chan syscall.Signal
}

// Invoke runs the command, prints its error, and returns its exit code.
func (cmd *Command) Invoke(c *Call) int {
	defer func() { c.Release(c.reserved) }()
	var err error
	if cmd.Help != "" && len(c.Args) > 1 && c.Args[1] == "--help" {
		_, err = io.WriteString(c.Stdout, cmd.Help)
	} else {
		err = cmd.Run(c)
	}
	if code, ok := errors.AsType[Exit](err); ok {
		return int(code) & 0xff
	}
	switch {
	case err == nil:
		return c.status * max(cmd.FailureCode, 1)
	case errors.Is(err, syscall.EPIPE):
		return brokenPipe
	case c.Err() == nil: // otherwise the shell says why it was stopped
		c.Warnf("%s", Describe(err))
	}
	return max(cmd.FailureCode, 1)
}

// Err returns why the command must stop, or nil. It is cheap enough for a loop.
func (c *Call) Err() error {
	if c.Budget.Pace(); c.Context.Err() == nil {
		return nil
	}
	return context.Cause(c.Context)
}

// Warnf prints a line on stderr, after the command's name.
func (c *Call) Warnf(format string, args ...any) {
	name := c.Args[0][strings.LastIndexByte(c.Args[0], '/')+1:]
	_, _ = fmt.Fprintf(c.Stderr, "%s: %s\n", name, fmt.Sprintf(format, args...)) // there is nowhere else to say it
}

// Failf is [Call.Warnf] for a command that goes on, and fails in the end.
func (c *Call) Failf(format string, args ...any) {
	c.Warnf(format, args...)
	c.status = 1
}

// Getenv returns an exported variable, or "".
func (c *Call) Getenv(name string) string {
	for _, entry := range slices.Backward(c.Env) {
		if len(entry) > len(name) && entry[len(name)] == '=' && entry[:len(name)] == name {
			return entry[len(name)+1:]
		}
	}
	return ""
}

// Reserve counts n bytes that the command is about to hold against the memory
// limit, until [Call.Release] or the command's end.
func (c *Call) Reserve(n int64) error {
	if err := c.Budget.Reserve(n); err != nil {
		return err
	}
	c.reserved += n
	return nil
}

// Release gives back reserved bytes.
func (c *Call) Release(n int64) {
	c.reserved -= n
	c.Budget.Release(n)
}
