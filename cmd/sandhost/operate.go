package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/sandhost/sandhost/host"
	"github.com/sandhost/sandhost/plugins/bundle"
)

func printWarnings(warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(os.Stderr, "warning:", warning)
	}
}

func check(_ context.Context, flags *flag.FlagSet, args []string) error {
	cfg, err := loadConfig(flags, configFlags(flags), args)
	if err != nil {
		return err
	}
	warnings, err := host.Check(host.Options{Config: cfg, Bundled: bundle.FS(), Log: newLogger(cfg.Server)})
	if printWarnings(warnings); err == nil {
		fmt.Printf("ok: %s, and every plugin starts\n", cmp.Or(cfg.Path, "the default settings"))
	}
	return err
}

func reload(ctx context.Context, flags *flag.FlagSet, args []string) error {
	cfg, err := loadConfig(flags, configFlags(flags), args)
	if err != nil {
		return err
	}
	changes, err := host.RequestReload(ctx, cfg)
	if err != nil {
		return fmt.Errorf("nothing changed: %w", err)
	}
	printWarnings(changes.Warnings)
	fmt.Println("reloaded:", changes.Summary())
	return nil
}

func listPlugins(_ context.Context, flags *flag.FlagSet, args []string) error {
	asJSON := flags.Bool("json", false, "print JSON")
	cfg, err := loadConfig(flags, configFlags(flags), args)
	if err != nil {
		return err
	}
	plugins, err := host.ListPlugins(cfg, bundle.FS())
	if err != nil {
		return err
	}
	if *asJSON {
		enc := json.NewEncoder(os.Stdout)
		enc.SetIndent("", "  ")
		return enc.Encode(plugins)
	}
	for i, p := range plugins {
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
