package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/client"
)

const (
	exitFailure = 1
	exitUsage   = 2
	// exitInterrupted is how shells report SIGINT.
	exitInterrupted = 130
)

// exitCode ends the program with that code, and nothing more to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// clientAnnotation marks a command that uses a server over HTTP. Its own failures
// exit with [client.ExitFailure], apart from the codes of the programs that it runs.
const clientAnnotation = "client"

func markClient(cmd *cobra.Command)    { cmd.Annotations = map[string]string{clientAnnotation: "true"} }
func isClient(cmd *cobra.Command) bool { return cmd.Annotations[clientAnnotation] != "" }

// finish reports a command's error, and returns the program's exit code.
func finish(ctx context.Context, cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if isClient(cmd) && (errors.Is(err, context.Canceled) || ctx.Err() != nil && errors.Is(err, context.Cause(ctx))) {
		return exitInterrupted
	}
	code := exitFailure
	if errors.As(err, new(usageError)) {
		code, err = exitUsage, fmt.Errorf(`%w; see "%s --help"`, err, cmd.CommandPath())
	}
	if isClient(cmd) {
		code = client.ExitFailure
	}
	printError(cmd, err)
	return code
}

func printError(cmd *cobra.Command, err error) {
	text := err.Error()
	if isClient(cmd) {
		text = client.OneLine(text) // a server may have chosen it
	}
	cmd.PrintErrln("sandhost:", text)
}

// forEach acts on each name in turn. Among several, a failure is reported, the
// rest still get their turn, and the exit code is 1. An interrupt stops them all.
func forEach(cmd *cobra.Command, names []string, act func(name string) error) (outcome error) {
	if len(names) == 1 {
		return act(names[0])
	}
	for _, name := range names {
		err := act(name)
		if cause := context.Cause(cmd.Context()); cause != nil {
			return cause
		}
		if err != nil {
			printError(cmd, fmt.Errorf("%s: %w", name, err))
			outcome = exitCode(exitFailure)
		}
	}
	return outcome
}
