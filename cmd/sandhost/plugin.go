package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/client"
	"github.com/sandhost/sandhost/host"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/plugins/bundle"
)

func pluginCommand() *cobra.Command {
	return group("plugin", "List, make, build and test plugins", pluginListCommand(), pluginNewCommand(), pluginBuildCommand(), pluginTestCommand())
}

func pluginListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list [NAME...]", Aliases: []string{"ls"}, Short: "List the plugins with their versions, hashes, routes and grants"}
	f, output := configFlags(cmd.Flags()), outputFlags(cmd.Flags(), "print JSON", "print only names")
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		format, err := output.format()
		if err != nil {
			return err
		}
		cfg, err := config.Load(levels(), *f, os.Environ())
		if err != nil {
			return err
		}
		plugins, err := host.ListPlugins(cfg, bundle.FS())
		if err != nil {
			return err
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

func printPlugins(plugins []host.PluginInfo, format client.Format) error {
	if format == client.JSON {
		enc := json.NewEncoder(os.Stdout)
		enc.SetIndent("", "  ")
		return enc.Encode(plugins)
	}
	for i, p := range plugins {
		if format == client.Quiet {
			fmt.Println(p.Name)
			continue
		}
		var grants []string
		for i, list := range [][]string{p.Grants.Spawn, p.Grants.Read, p.Grants.Write, p.Grants.Call, p.Grants.Sandboxes} {
			if len(list) > 0 {
				grants = append(grants, []string{"spawn ", "read ", "write ", "call ", "sandboxes "}[i]+strings.Join(list, ", "))
			}
		}
		if i > 0 {
			fmt.Println()
		}
		fmt.Printf("%s %s (%s, ABI %d)\n", p.Name, p.Version, p.Source, p.ABI)
		fmt.Printf("  sha256     %s\n", p.SHA256)
		fmt.Printf("  grants     %s\n", cmp.Or(strings.Join(grants, "; "), "none"))
		fmt.Printf("  languages  %s\n", cmp.Or(strings.Join(p.Languages, ", "), "none"))
		fmt.Printf("  routes     %s\n", cmp.Or(strings.Join(p.Routes, "\n             "), "none"))
	}
	return nil
}
