package main

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/host"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/plugins/bundle"
)

func printWarnings(warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(os.Stderr, "warning:", warning)
	}
}

func checkCommand() *cobra.Command {
	cmd, _ := settingsCommand("check", "Find what would fail a start or a reload, without a server", check)
	return cmd
}

func check(_ context.Context, cfg *config.Config) error {
	warnings, err := host.Check(host.Options{Config: cfg, Bundled: bundle.FS(), Log: newLogger(cfg.Server)})
	if printWarnings(warnings); err == nil {
		fmt.Printf("ok: %s, and every plugin starts\n", cmp.Or(cfg.Path, "the default settings"))
	}
	return err
}

func reloadCommand() *cobra.Command {
	cmd, _ := settingsCommand("reload", "Have the running server reload its plugins and runtimes", reload)
	return cmd
}

func reload(ctx context.Context, cfg *config.Config) error {
	changes, err := host.RequestReload(ctx, cfg)
	if err != nil {
		return fmt.Errorf("nothing changed: %w", err)
	}
	printWarnings(changes.Warnings)
	fmt.Println("reloaded:", changes.Summary())
	return nil
}
