package main

import (
	"context"
	"errors"
	"math"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/client"
)

// maxChanges is the most that a server lists.
const maxChanges = 10_000

func sandboxCommand() *cobra.Command {
	cmd := group("sandbox", "Create, list, stop and delete a server's sandboxes")
	cmd.Example = "  sandhost sandbox create --name build --label job=42\n  sandhost sandbox rm $(sandhost sandbox ls -q --label job=42)"
	m := newManager(cmd)
	cmd.AddCommand(
		sandboxCreateCommand(m),
		m.list("List the named sandboxes", client.Fleet.List),
		m.each(&cobra.Command{Use: "get ID...", Aliases: []string{"inspect"}, Short: "Describe sandboxes, without waking them"}, client.Fleet.Get),
		sandboxExtendCommand(m),
		m.each(&cobra.Command{Use: "pause ID...", Short: "Halt sandboxes and keep their memory, until their next request"}, client.Fleet.Pause),
		m.each(&cobra.Command{Use: "stop ID...", Short: "End sandboxes' processes, and keep their files"}, client.Fleet.Stop),
		m.each(&cobra.Command{Use: "delete ID...", Aliases: []string{"rm"}, Short: "Delete sandboxes and their files"}, client.Fleet.Delete),
		sandboxForkCommand(m),
		sandboxRollbackCommand(m),
		sandboxChangesCommand(m),
	)
	return cmd
}

// newSandboxFlags adds the flags that creating and forking share.
func newSandboxFlags(flags *pflag.FlagSet) *client.NewSandbox {
	in := &client.NewSandbox{Env: envFlag(flags), Labels: labelFlag(flags)}
	nameFlag(flags, &in.Name)
	filesOnlyFlag(flags, &in.Memory)
	flags.StringVar(&in.Template, "template", "", "start from the server's [templates.`NAME`]")
	flags.StringVar(&in.Limits.Memory, "memory", "", "limit its memory to `SIZE`, such as 512MiB")
	flags.StringVar(&in.Limits.Disk, "disk", "", "limit its files to `SIZE`")
	flags.Func("cpu", "limit it to so many `CORES`", func(text string) error {
		cores, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(cores) || math.IsInf(cores, 0) {
			return errors.New("want a number")
		}
		in.Limits.CPU = &cores
		return nil
	})
	flags.Func("processes", "limit it to `N` processes and threads", func(text string) error {
		count, err := strconv.Atoi(text)
		if err != nil {
			return errors.New("want a whole number")
		}
		in.Limits.Processes = &count
		return nil
	})
	flags.StringVar(&in.Network.Mode, "network", "", "give it the network `MODE`: none, allow or public")
	flags.Func("allow", "let it reach `HOST`, such as *.example.com; may be repeated", func(host string) error {
		in.Network.Allow = append(in.Network.Allow, host)
		return nil
	})
	flags.Func("deny", "keep it from `HOST`, such as *.example.com or 192.0.2.0/24; may be repeated", func(host string) error {
		in.Network.Deny = append(in.Network.Deny, host)
		return nil
	})
	flags.StringVar(&in.Lifetime, "lifetime", "", "have it expire after `DURATION`")
	flags.StringVar(&in.OnExpiry, "on-expiry", "", "then take the `ACTION` delete, which is the default, stop or pause")
	flags.StringVar(&in.IdleStop, "idle-stop", "", "stop or pause it after `DURATION` without work or requests; 0 for never")
	return in
}

func sandboxCreateCommand(m manager) *cobra.Command {
	cmd := &cobra.Command{Use: "create", Short: "Create a sandbox, and print its id, base URL and token", Args: exactly(0)}
	in := newSandboxFlags(cmd.Flags())
	cmd.Flags().StringVar(&in.Image, "image", "", "give it the system of the image `REF`, which is pulled if it is not stored")
	cmd.Flags().StringVar(&in.Snapshot, "snapshot", "", "start with the files of the snapshot `ID`")
	cmd.Flags().StringVar(&in.Workspace, "workspace", "", "have its workspace at `DIR` (default: its image's WORKDIR, or /workspace)")
	return m.command(cmd, func(ctx context.Context, f client.Fleet, _ []string) error { return f.Create(ctx, *in) })
}

func sandboxForkCommand(m manager) *cobra.Command {
	cmd := &cobra.Command{Use: "fork ID", Short: "Create a sandbox with another's files and settings, and its processes if they can be saved", Args: exactly(1)}
	in := newSandboxFlags(cmd.Flags())
	return m.command(cmd, func(ctx context.Context, f client.Fleet, args []string) error { return f.Fork(ctx, args[0], *in) })
}

func sandboxRollbackCommand(m manager) *cobra.Command {
	cmd := &cobra.Command{Use: "rollback ID SNAPSHOT", Short: "Replace a sandbox's files and processes with a snapshot's", Args: exactly(2)}
	var in client.Rollback
	filesOnlyFlag(cmd.Flags(), &in.Memory)
	return m.command(cmd, func(ctx context.Context, f client.Fleet, args []string) error {
		in.Snapshot = args[1]
		return f.Rollback(ctx, args[0], in)
	})
}

// filesOnlyFlag adds the flag for a request's "memory", as --memory is a limit.
func filesOnlyFlag(flags *pflag.FlagSet, memory **bool) {
	flags.BoolFunc("files-only", "leave out running processes and their memory", func(text string) error {
		filesOnly, err := strconv.ParseBool(text)
		*memory = nil
		if filesOnly {
			*memory = new(false)
		}
		return err
	})
}

func sandboxExtendCommand(m manager) *cobra.Command {
	cmd := &cobra.Command{Use: "extend ID... TIME", Short: "Add to sandboxes' lifetimes", Args: atLeast(2)}
	return m.command(cmd, func(ctx context.Context, f client.Fleet, args []string) error {
		names, lifetime := args[:len(args)-1], args[len(args)-1]
		return forEach(cmd, names, func(name string) error { return f.Extend(ctx, name, lifetime) })
	})
}

func sandboxChangesCommand(m manager) *cobra.Command {
	cmd := &cobra.Command{Use: "changes ID", Short: "List the files that differ from a snapshot", Args: exactly(1)}
	since := cmd.Flags().String("since", "", "compare with the snapshot `ID` (default: its latest, or the one that it was made from)")
	limit := cmd.Flags().Int("limit", maxChanges, "list at most `N` changes")
	return m.command(cmd, func(ctx context.Context, f client.Fleet, args []string) error {
		return f.Changes(ctx, args[0], *since, *limit)
	})
}
