package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/client"
	"github.com/sandhost/sandhost/host"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/plugins/bundle"
)

func pluginPackCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "pack DIR", Short: "Make one reproducible file of a built plugin", Args: exactly(1)}
	output := cmd.Flags().StringP("output", "o", "", "write the package to `FILE` (default NAME-VERSION.tar)")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *output == "-" {
			return usagef("--output needs a file's name")
		}
		if err := config.CheckPluginSource(args[0], os.Environ()); err != nil {
			return err
		}
		p, err := host.OpenPackage(args[0])
		if err != nil {
			return err
		}
		file := cmp.Or(*output, p.Title()+".tar")
		if err := p.Save(file); err != nil {
			return err
		}
		fmt.Printf("Packed %s\n  sha256     %s (its pin)\n", file, p.Info.SHA256)
		return nil
	}
	return cmd
}

func pluginPushCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "push PATH REF", Short: "Store a package or a built plugin's folder in an OCI registry", Args: exactly(2),
		Example: "  sandhost plugin push hello-1.0.0.tar registry.example.com/team/hello:1.0.0",
	}
	f := configFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := config.Load(levels(), *f, os.Environ())
		if err != nil {
			return err
		}
		if err := cfg.CheckPluginSource(args[0]); err != nil {
			return err
		}
		p, err := host.OpenPackage(args[0])
		if err != nil {
			return err
		}
		byDigest, err := p.Push(cmd.Context(), cfg, args[1])
		if err != nil {
			return err
		}
		fmt.Printf("Pushed %s\n  digest     %s\n  sha256     %s (its pin)\n", args[1], byDigest, p.Info.SHA256)
		return nil
	}
	return cmd
}

func pluginInstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "install REF|PATH", Short: "Show a plugin's grants, and pin it in sandbox.toml",
		Example: "  sandhost plugin install registry.example.com/team/hello:1.0.0\n  sandhost plugin install hello-1.0.0.tar",
	}
	name := cmd.Flags().String("name", "", "install it as [plugins.`NAME`] (default: the name in its manifest)")
	pin := cmd.Flags().String("pin", "", "refuse the plugin unless its sha256 is `PIN`")
	return installerCommand(cmd, func(ctx context.Context, in host.Installer, source string) (done host.Installed, err error) {
		p, err := host.FetchPackage(ctx, in.Config, source)
		if err != nil {
			return done, err
		}
		if cmd.Flags().Changed("pin") && !strings.EqualFold(strings.TrimPrefix(*pin, "sha256:"), p.Info.SHA256) {
			return done, fmt.Errorf("--pin does not match: the pin of %s is %s", source, p.Info.SHA256)
		}
		in.Name = cmp.Or(*name, p.Info.Name)
		return in.Install(ctx, p)
	})
}

func pluginRollbackCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rollback NAME", Short: "Go back to the version that the last install replaced"}
	return installerCommand(cmd, func(ctx context.Context, in host.Installer, name string) (host.Installed, error) {
		in.Name = name
		return in.Rollback(ctx)
	})
}

var errDryRun = errors.New("this is a dry run")

// installerCommand completes a command that changes one plugin's entry.
func installerCommand(cmd *cobra.Command, change func(ctx context.Context, in host.Installer, arg string) (host.Installed, error)) *cobra.Command {
	flags := cmd.Flags()
	f := configFlags(flags)
	yes := flags.BoolP("yes", "y", false, "do not ask; off a terminal, needed to replace a bundled plugin, or a filter with what is not one")
	dryRun := flags.Bool("dry-run", false, "only show the plugin and its grants")
	noReload := flags.Bool("no-reload", false, "do not have the running server reload")
	cmd.Args = exactly(1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := config.Load(levels(), *f, os.Environ())
		if err != nil {
			return err
		}
		in := host.Installer{Options: host.Options{Config: cfg, Bundled: bundle.FS(), Log: newLogger(cfg.Server)}, Reload: !*noReload}
		in.Approve = func(p host.Proposal) error {
			printProposal(p)
			switch {
			case *dryRun:
				return errDryRun
			case *yes:
				return nil
			case term.IsTerminal(int(os.Stdin.Fd())):
				return confirm(cmd.Context())
			case p.Risk != "":
				return fmt.Errorf("nothing changed: %s; pass --yes if you mean that", p.Risk)
			}
			return nil
		}
		done, err := change(cmd.Context(), in, args[0])
		if errors.Is(err, errDryRun) {
			return nil
		} else if err == nil {
			printInstalled(done, in)
		}
		return err
	}
	return cmd
}

func printProposal(p host.Proposal) {
	printPlugin(p.Plugin)
	if old := p.Replaces; old != nil {
		printField("replaces", fmt.Sprintf("%s %s (%s)", old.Name, old.Version, old.Source))
		printField("changes", cmp.Or(p.GrantChanges, "no grant"))
		if len(p.RemovedRoutes) > 0 {
			printField("removes", p.RemovedRoutes...)
		}
	}
	if slices.ContainsFunc([][]string{p.Plugin.Grants.Spawn, p.Plugin.Grants.Call}, func(list []string) bool { return len(list) > 0 }) {
		fmt.Println("A plugin that may spawn a shell or an interpreter, or call one that may, can do all that the sandbox can.")
	}
	if p.Risk != "" {
		printField("take care", p.Risk)
	}
	if p.Disabled {
		fmt.Println("Its entry has enabled = false, so it stays off.")
	}
}

func confirm(ctx context.Context) error {
	fmt.Fprint(os.Stderr, "Go on? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("nothing changed")
}

func printInstalled(done host.Installed, in host.Installer) {
	if done.Unchanged {
		fmt.Println(done.File, "has this entry already")
	} else {
		fmt.Println("Wrote", done.File)
	}
	if done.Reloaded == nil {
		if in.Reload {
			fmt.Println("No server was found that runs on this file. If one does, check --data-dir.")
		}
		fmt.Println(`It takes effect at the server's next start, or with "sandhost reload".`)
		return
	}
	printWarnings(done.Reloaded.Warnings)
	fmt.Println("reloaded:", client.OneLine(done.Reloaded.Summary()))
}
