package main

import (
	"context"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/client"
)

// output holds the flags that choose how a result is printed.
type output struct{ json, quiet bool }

func outputFlags(flags *pflag.FlagSet, jsonUsage, quietUsage string) *output {
	o := &output{}
	flags.BoolVar(&o.json, "json", false, jsonUsage)
	flags.BoolVarP(&o.quiet, "quiet", "q", false, quietUsage)
	return o
}

func (o *output) format() (client.Format, error) {
	switch {
	case o.json && o.quiet:
		return 0, usagef("--quiet cannot go with --json")
	case o.json:
		return client.JSON, nil
	case o.quiet:
		return client.Quiet, nil
	}
	return client.Table, nil
}

// manager makes the commands of "sandhost sandbox" and "sandhost snapshot", and holds the flags that they share.
type manager struct {
	server *remote
	output *output
}

func newManager(group *cobra.Command) manager {
	flags := group.PersistentFlags()
	return manager{remoteFlags(flags).withTeam(flags), outputFlags(flags, "print the data of each of the server's replies, as a line of JSON", "print only ids")}
}

// command completes cmd, so that it connects to the server and then calls act.
func (m manager) command(cmd *cobra.Command, act func(ctx context.Context, f client.Fleet, args []string) error) *cobra.Command {
	markClient(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		format, err := m.output.format()
		if err != nil {
			return err
		}
		address, _ := client.SplitURL(m.server.address())
		c, err := m.server.connect(address)
		if err != nil {
			return err
		}
		return act(cmd.Context(), client.Fleet{Client: c, Format: format}, args)
	}
	return cmd
}

// each completes a command that takes one name or several.
func (m manager) each(cmd *cobra.Command, act func(client.Fleet, context.Context, string) error) *cobra.Command {
	cmd.Args = atLeast(1)
	return m.command(cmd, func(ctx context.Context, f client.Fleet, names []string) error {
		return forEach(cmd, names, func(name string) error { return act(f, ctx, name) })
	})
}

// list returns the command "list", which --label filters.
func (m manager) list(summary string, list func(client.Fleet, context.Context, client.Selector) error) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: summary, Args: exactly(0)}
	var selector client.Selector
	cmd.Flags().FuncP("label", "l", "list only those that fit `SELECTOR`: NAME, !NAME, NAME=VALUE or NAME!=VALUE; may be repeated, and all must hold", selector.Add)
	return m.command(cmd, func(ctx context.Context, f client.Fleet, _ []string) error { return list(f, ctx, selector) })
}

func labelFlag(flags *pflag.FlagSet) map[string]string {
	labels := map[string]string{}
	flags.FuncP("label", "l", "set the label `NAME=VALUE`; may be repeated", func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if !ok || name == "" || !utf8.ValidString(text) {
			return errors.New("want NAME=VALUE in UTF-8")
		}
		labels[name] = value
		return nil
	})
	return labels
}

func nameFlag(flags *pflag.FlagSet, name *string) {
	flags.StringVar(name, "name", "", "call it `NAME`, which works wherever its id does")
}
