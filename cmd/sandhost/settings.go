package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandhost/sandhost/host/config"
)

// configFlags adds the flags that say which server a command is about.
func configFlags(flags *pflag.FlagSet) *config.Flags {
	f := &config.Flags{}
	flags.StringVar(&f.File, "config", "", "read settings from `FILE` (default $SANDHOST_CONFIG, or ./sandbox.toml if it exists)")
	flags.StringVar(&f.DataDir, "data-dir", "", "keep data in `DIR` (default ~/.local/share/sandhost)")
	return f
}

// settingsCommand returns a command without arguments that runs with the server's settings.
func settingsCommand(name, summary string, run func(context.Context, *config.Config) error) (*cobra.Command, *config.Flags) {
	cmd := &cobra.Command{Use: name, Short: summary, Args: exactly(0)}
	f := configFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := config.Load(levels(), *f, os.Environ())
		if err != nil {
			return err
		}
		return run(cmd.Context(), cfg)
	}
	return cmd, f
}
