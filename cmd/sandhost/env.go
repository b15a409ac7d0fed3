package main

import (
	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/host"
	"github.com/sandhost/sandhost/plugins/bundle"
)

func envCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "env PLUGIN", Short: "Print the export lines that point a plugin's SDKs at a server", Args: exactly(1),
		Example: `  eval "$(sandhost env PLUGIN --url https://sandhost.example.com)"`,
	}
	markClient(cmd)
	server := remoteFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := server.connect(server.address())
		if err != nil {
			return err
		}
		// A bundled plugin's manifest is in this program, so its server need not run yet.
		variables, bundled := host.BundledEnv(bundle.FS(), args[0])
		if !bundled {
			if variables, err = c.PluginEnv(cmd.Context(), args[0]); err != nil {
				return err
			}
		}
		return c.PrintEnv(args[0], variables)
	}
	return cmd
}
