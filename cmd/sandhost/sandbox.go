package main

import (
	"context"
	"errors"
	"flag"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/client"
)

// maxChanges is the most that a server lists.
const maxChanges = 10_000

// fleetAction acts on a server with a command's arguments.
type fleetAction func(ctx context.Context, f client.Fleet, args []string) error

// fleetCommand makes a command about a server's sandboxes or snapshots, with the
// flags that prepare adds. It takes one argument for each word of arguments.
func fleetCommand(name, arguments, summary string, prepare func(*flag.FlagSet) fleetAction) command {
	return command{name, arguments, summary, func(ctx context.Context, flags *flag.FlagSet, args []string) error {
		server, act := remoteFlags(flags), prepare(flags)
		asJSON := flags.Bool("json", false, "print the data of the server's reply, as JSON")
		found, err := parse(flags, args, len(strings.Fields(arguments)))
		if err != nil {
			return clientExit(ctx, 0, err)
		}
		address, _ := client.SplitURL(server.address())
		c, err := server.connect(address)
		if err == nil {
			err = act(ctx, client.Fleet{Client: c, JSON: *asJSON}, found)
		}
		return clientExit(ctx, 0, err)
	}}
}

func fleetCommands() []command {
	plain := func(act fleetAction) func(*flag.FlagSet) fleetAction {
		return func(*flag.FlagSet) fleetAction { return act }
	}
	all := func(do func(client.Fleet, context.Context) error) func(*flag.FlagSet) fleetAction {
		return plain(func(ctx context.Context, f client.Fleet, _ []string) error { return do(f, ctx) })
	}
	one := func(do func(client.Fleet, context.Context, string) error) func(*flag.FlagSet) fleetAction {
		return plain(func(ctx context.Context, f client.Fleet, args []string) error { return do(f, ctx, args[0]) })
	}
	two := func(do func(client.Fleet, context.Context, string, string) error) func(*flag.FlagSet) fleetAction {
		return plain(func(ctx context.Context, f client.Fleet, args []string) error { return do(f, ctx, args[0], args[1]) })
	}
	return []command{
		fleetCommand("sandbox create", "", "create a sandbox, and print its id, base URL and token", createSandbox),
		fleetCommand("sandbox list", "", "list the named sandboxes", all(client.Fleet.List)),
		fleetCommand("sandbox get", "ID", "describe a sandbox, without waking it", one(client.Fleet.Get)),
		fleetCommand("sandbox extend", "ID TIME", "add to a sandbox's lifetime", two(client.Fleet.Extend)),
		fleetCommand("sandbox stop", "ID", "end a sandbox's processes, and keep its files", one(client.Fleet.Stop)),
		fleetCommand("sandbox delete", "ID", "delete a sandbox and its files", one(client.Fleet.Delete)),
		fleetCommand("sandbox fork", "ID", "create a sandbox with another's files and settings", forkSandbox),
		fleetCommand("sandbox changes", "ID", "list the files that differ from a snapshot", listChanges),
		fleetCommand("snapshot create", "SANDBOX", "keep a sandbox's files as they are now", createSnapshot),
		fleetCommand("snapshot list", "", "list the snapshots", all(client.Fleet.ListSnapshots)),
		fleetCommand("snapshot delete", "ID", "delete a snapshot", one(client.Fleet.DeleteSnapshot)),
		fleetCommand("snapshot export", "ID FILE", "save a snapshot as a gzipped tar; FILE may be -", two(client.Fleet.Export)),
		fleetCommand("snapshot import", "FILE", "make a snapshot of an archive; FILE may be -", importSnapshot),
	}
}

func labelFlag(flags *flag.FlagSet) map[string]string {
	labels := map[string]string{}
	flags.Func("label", "keep `NAME=VALUE` with it; may be repeated", func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if !ok || name == "" || !utf8.ValidString(text) {
			return errors.New("want NAME=VALUE in UTF-8")
		}
		labels[name] = value
		return nil
	})
	return labels
}

// newSandboxFlags adds the flags that creating and forking share.
func newSandboxFlags(flags *flag.FlagSet) *client.NewSandbox {
	in := &client.NewSandbox{Env: envFlag(flags), Labels: labelFlag(flags)}
	flags.StringVar(&in.Name, "name", "", "call it `NAME`, which works wherever its id does")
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
	flags.StringVar(&in.Lifetime, "lifetime", "", "have it expire after `DURATION`")
	flags.StringVar(&in.OnExpiry, "on-expiry", "", "then take the `ACTION` delete, which is the default, or stop")
	flags.StringVar(&in.IdleStop, "idle-stop", "", "stop it after `DURATION` without work or requests; 0 for never")
	return in
}

func createSandbox(flags *flag.FlagSet) fleetAction {
	in := newSandboxFlags(flags)
	flags.StringVar(&in.Snapshot, "snapshot", "", "start with the files of the snapshot `ID`")
	flags.StringVar(&in.Workspace, "workspace", "", "have its workspace at `DIR` (default /workspace)")
	return func(ctx context.Context, f client.Fleet, _ []string) error { return f.Create(ctx, *in) }
}

func forkSandbox(flags *flag.FlagSet) fleetAction {
	in := newSandboxFlags(flags)
	return func(ctx context.Context, f client.Fleet, args []string) error { return f.Fork(ctx, args[0], *in) }
}

func listChanges(flags *flag.FlagSet) fleetAction {
	since := flags.String("since", "", "compare with the snapshot `ID` (default: its latest, or the one that it was made from)")
	limit := flags.Int("limit", maxChanges, "list at most `N` changes")
	return func(ctx context.Context, f client.Fleet, args []string) error {
		return f.Changes(ctx, args[0], *since, *limit)
	}
}

func createSnapshot(flags *flag.FlagSet) fleetAction {
	in := &client.NewSnapshot{Labels: labelFlag(flags)}
	flags.StringVar(&in.Name, "name", "", "call it `NAME`, which works wherever its id does")
	return func(ctx context.Context, f client.Fleet, args []string) error { return f.Snapshot(ctx, args[0], *in) }
}

func importSnapshot(flags *flag.FlagSet) fleetAction {
	name := flags.String("name", "", "call it `NAME`, which works wherever its id does")
	return func(ctx context.Context, f client.Fleet, args []string) error { return f.Import(ctx, args[0], *name) }
}
