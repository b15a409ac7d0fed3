package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/client"
)

func holdCommand() *cobra.Command {
	cmd := group("hold", "List, approve and reject the commands that filters hold")
	flags := cmd.PersistentFlags()
	m := manager{remoteFlags(flags), outputFlags(flags, "print the data of each of the server's replies, as a line of JSON", "print only ids")}
	reject := &cobra.Command{Use: "reject ID...", Short: "Refuse held commands"}
	reason := reject.Flags().String("reason", "", "tell the command's client `TEXT`")
	cmd.AddCommand(
		m.command(&cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the held commands, oldest first", Args: exactly(0)},
			func(ctx context.Context, f client.Fleet, _ []string) error { return f.ListHolds(ctx) }),
		m.each(&cobra.Command{Use: "approve ID...", Short: "Let held commands run"}, client.Fleet.ApproveHold),
		m.each(reject, func(f client.Fleet, ctx context.Context, id string) error { return f.RejectHold(ctx, id, *reason) }),
	)
	return cmd
}
