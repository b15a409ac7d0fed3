package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/client"
)

func keyCommand() *cobra.Command {
	cmd := group("key", "Make, list and revoke teams' keys")
	flags := cmd.PersistentFlags()
	m := manager{remoteFlags(flags), outputFlags(flags, "print the data of each of the server's replies, as a line of JSON", "print only ids, or the new key")}
	cmd.AddCommand(
		keyCreateCommand(m),
		keyListCommand(m),
		m.each(&cobra.Command{Use: "revoke ID...", Aliases: []string{"delete", "rm"}, Short: "Revoke keys, and end their open requests"}, client.Fleet.RevokeKey),
	)
	return cmd
}

func keyCreateCommand(m manager) *cobra.Command {
	cmd := &cobra.Command{Use: "create TEAM", Short: "Make a key for a team, and print it once", Args: cobra.ArbitraryArgs}
	team := cmd.Flags().String("team", "", "another way to give `TEAM`")
	name := cmd.Flags().String("name", "", "note in `NAME` what the key is for")
	return m.command(cmd, func(ctx context.Context, f client.Fleet, args []string) error {
		if *team != "" {
			args = append(args, *team)
		}
		if len(args) != 1 {
			return usagef("name one team")
		}
		return f.CreateKey(ctx, args[0], *name)
	})
}

func keyListCommand(m manager) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the keys", Args: exactly(0)}
	team := cmd.Flags().String("team", "", "list only those of `TEAM`")
	return m.command(cmd, func(ctx context.Context, f client.Fleet, _ []string) error { return f.ListKeys(ctx, *team) })
}
