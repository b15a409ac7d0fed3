package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/host"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/runtimes/catalog"
)

func setupCommand() *cobra.Command {
	opts := catalog.SetupOptions{Progress: os.Stderr}
	cmd, _ := settingsCommand("setup", "Install ipykernel, what drives the browser, and the virtual shell's Python and JavaScript", func(ctx context.Context, cfg *config.Config) error {
		return host.Setup(ctx, cfg, opts)
	})
	flags := cmd.Flags()
	flags.Func("python", "set up Python `VERSION`; may be repeated (default: python3, and 3.10 to 3.12 where installed)", func(v string) error {
		opts.Versions = append(opts.Versions, strings.Split(v, ",")...)
		return nil
	})
	flags.Func("with", "also install the pip `PACKAGE`; may be repeated", func(p string) error {
		opts.Packages = append(opts.Packages, p)
		return nil
	})
	return cmd
}

func doctorCommand() *cobra.Command {
	cmd, _ := settingsCommand("doctor", "Say which runtimes were found, and how to fix the rest", doctor)
	return cmd
}

func doctor(ctx context.Context, cfg *config.Config) error {
	defer enterScope(ctx, cfg, newLogger(cfg.Server))()
	var missing []string
	for _, finding := range host.Doctor(ctx, cfg) {
		mark := "ok"
		if !finding.OK {
			mark, missing = "MISSING", append(missing, finding.Name)
		} else if finding.Absent {
			mark = "absent"
		}
		fmt.Printf("%-8s %-20s %s\n", mark, finding.Name, finding.Detail)
		if finding.Fix != "" {
			fmt.Printf("%29s -> %s\n", "", finding.Fix)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("missing: %s; what does not need these still works", strings.Join(missing, ", "))
	}
	return nil
}
