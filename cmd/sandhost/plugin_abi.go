package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/kits"
)

func pluginABICommand() *cobra.Command {
	return &cobra.Command{
		Use: "abi", Short: "Print the plugin ABI as JSON, with a schema of each type", Args: exactly(0),
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Print(kits.Description())
			return err
		},
	}
}
