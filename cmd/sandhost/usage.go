package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"
)

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func exactly(count int) cobra.PositionalArgs { return between(count, count) }
func atLeast(count int) cobra.PositionalArgs { return between(count, math.MaxInt) }

// between checks the number of arguments. Its error quotes them from the command's Use line.
func between(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		_, wanted, takesAny := strings.Cut(cmd.Use, " ")
		switch {
		case least <= len(args) && len(args) <= most:
			return nil
		case !takesAny:
			return usagef("%s takes no arguments, not %q", cmd.Name(), args)
		case len(args) == 0:
			return usagef("%s needs %s", cmd.Name(), wanted)
		}
		return usagef("%s takes %s, not %q", cmd.Name(), wanted, args)
	}
}

// group returns a command that only holds others. Left to itself, Cobra would
// answer a missing or misspelt subcommand with help and exit code 0.
func group(name, summary string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: summary, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2, DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				cmd.PrintErr(cmd.UsageString())
				return exitCode(exitUsage)
			}
			_, typed, _ := strings.Cut(cmd.CommandPath()+" "+args[0], " ")
			if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
				return usagef("there is no command %q (did you mean %s?)", typed, strings.Join(similar, " or "))
			}
			return usagef("there is no command %q", typed)
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}
