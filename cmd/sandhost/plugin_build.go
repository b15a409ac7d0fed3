package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/scaffold"
	"github.com/sandhost/sandhost/host/config"
)

func pluginBuildCommand() *cobra.Command {
	return &cobra.Command{
		Use: "build DIR...", Short: "Compile a Go or Rust plugin to DIR/plugin.wasm", Args: atLeast(1),
		RunE: func(cmd *cobra.Command, dirs []string) error {
			return forEach(cmd, dirs, func(dir string) error { return buildPlugin(cmd.Context(), dir) })
		},
	}
}

func buildPlugin(ctx context.Context, dir string) error {
	// A build can run the folder's own code, such as a Rust build script.
	if err := config.CheckPluginSource(dir, os.Environ()); err != nil {
		return err
	}
	path, err := scaffold.Build(ctx, dir, os.Stderr)
	if err != nil {
		return err
	}
	module, err := os.Stat(path)
	if err != nil {
		return err
	}
	fmt.Printf("Built %s (%.1f MB)\n", path, float64(module.Size())/1e6)
	return nil
}
