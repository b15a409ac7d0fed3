package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/client"
	"github.com/sandhost/sandhost/host"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/plugins/bundle"
)

func pluginCommand() *cobra.Command {
	return group("plugin", "List, make, build, test and ship plugins",
		pluginListCommand(), pluginNewCommand(), pluginBuildCommand(), pluginTestCommand(), pluginABICommand(),
		pluginPackCommand(), pluginPushCommand(), pluginInstallCommand(), pluginRollbackCommand())
}

func pluginListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list [NAME...]", Aliases: []string{"ls"}, Short: "List the plugins that the server is running, with their pins, grants and handlers"}
	f, output := configFlags(cmd.Flags()), outputFlags(cmd.Flags(), "print JSON", "print only names")
	server := remoteFlags(cmd.Flags())
	offline := cmd.Flags().Bool("settings", false, "list what the settings turn on, and ask no server")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		format, err := output.format()
		if err != nil {
			return err
		}
		var plugins []host.PluginInfo
		running, local := true, *offline || f.File != "" || f.DataDir != ""
		switch {
		case server.url != "" && *offline:
			return usagef("--settings cannot go with --url")
		case server.url != "" || os.Getenv("SANDBOX_BASE_URL") != "" && !local:
			plugins, err = remotePlugins(cmd.Context(), server)
		default:
			plugins, running, err = localPlugins(cmd.Context(), *f, *offline)
		}
		if err != nil {
			return err
		}
		if !running && !*offline && format == client.Table {
			cmd.PrintErrln("No server is running with these settings and this data directory. It would have:")
		}
		if len(names) == 0 {
			return printPlugins(plugins, format)
		}
		named := []host.PluginInfo{}
		missing := forEach(cmd, names, func(name string) error {
			i := slices.IndexFunc(plugins, func(p host.PluginInfo) bool { return p.Name == name })
			if i < 0 {
				return fmt.Errorf("the settings turn on no plugin %q", name)
			}
			named = append(named, plugins[i])
			return nil
		})
		return cmp.Or(printPlugins(named, format), missing)
	}
	return cmd
}

func remotePlugins(ctx context.Context, server *remote) ([]host.PluginInfo, error) {
	address, _ := client.SplitURL(server.address())
	c, err := server.connect(address)
	if err != nil {
		return nil, err
	}
	var running host.RunningPlugins
	err = c.Plugins(ctx, &running)
	return running.Plugins, err
}

// localPlugins returns those of the server that runs with these settings, or if there is none, of the settings.
func localPlugins(ctx context.Context, f config.Flags, offline bool) (plugins []host.PluginInfo, running bool, _ error) {
	cfg, err := config.Load(levels(), f, os.Environ())
	if !offline {
		if plugins, running = askLocalServer(ctx, f, cfg); running {
			return plugins, true, nil
		}
	}
	if err != nil {
		return nil, false, err
	}
	plugins, err = host.ListPlugins(cfg, bundle.FS())
	return plugins, false, err
}

// askLocalServer also finds a server whose file has been broken since it was read. Then cfg is nil.
func askLocalServer(ctx context.Context, f config.Flags, cfg *config.Config) (_ []host.PluginInfo, running bool) {
	file, err := filepath.Abs(cmp.Or(f.File, os.Getenv("SANDHOST_CONFIG"), config.DefaultFile))
	switch {
	case cfg != nil:
		file = cfg.Path
	case err == nil:
		f.File = os.DevNull
		cfg, err = config.Load(levels(), f, os.Environ())
	}
	if err != nil {
		return nil, false
	}
	server, err := host.RequestPlugins(ctx, cfg)
	return server.Plugins, err == nil && (file == "" || server.Reads(file))
}

func printPlugins(plugins []host.PluginInfo, format client.Format) error {
	if format == client.JSON {
		enc := json.NewEncoder(os.Stdout)
		enc.SetIndent("", "  ")
		return enc.Encode(plugins)
	}
	for i, p := range plugins {
		if format == client.Quiet {
			fmt.Println(client.OneLine(p.Name))
			continue
		}
		if i > 0 {
			fmt.Println()
		}
		printPlugin(p)
	}
	return nil
}

func printPlugin(p host.PluginInfo) {
	var grants, handlers []string
	for _, list := range config.GrantLists(&p.Grants) {
		if len(*list.Entries) > 0 {
			grants = append(grants, list.Key+" "+strings.Join(*list.Entries, ", "))
		}
	}
	for _, h := range p.Handlers {
		handlers = append(handlers, h.Name+", for "+h.Serves)
	}
	fmt.Println(client.OneLine(fmt.Sprintf("%s %s (%s, ABI %d)", p.Name, p.Version, p.Source, p.ABI)))
	printField("sha256", p.SHA256)
	printField("module", p.ModuleSHA256)
	printField("grants", strings.Join(grants, "; "))
	if p.Filter {
		printField("filter", "can see and change other plugins' requests")
	}
	printField("languages", strings.Join(p.Languages, ", "))
	printField("routes", p.Routes...)
	printField("handlers", handlers...)
}

// printField prints a line for each value. A plugin's author chose them, so none may move the cursor and hide a grant.
func printField(name string, values ...string) {
	lines := make([]string, len(values))
	for i, value := range values {
		lines[i] = client.OneLine(value)
	}
	fmt.Printf("  %-10s %s\n", name, cmp.Or(strings.Join(lines, "\n             "), "none"))
}
