package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/client"
)

func snapshotCommand() *cobra.Command {
	cmd := group("snapshot", "Take, list, move and delete snapshots of sandboxes' files")
	m := newManager(cmd)
	cmd.AddCommand(
		snapshotCreateCommand(m),
		m.list("List the snapshots", client.Fleet.ListSnapshots),
		m.each(&cobra.Command{Use: "get ID...", Aliases: []string{"inspect"}, Short: "Describe snapshots"}, client.Fleet.GetSnapshot),
		m.each(&cobra.Command{Use: "delete ID...", Aliases: []string{"rm"}, Short: "Delete snapshots"}, client.Fleet.DeleteSnapshot),
		snapshotExportCommand(m),
		snapshotImportCommand(m),
	)
	return cmd
}

func snapshotCreateCommand(m manager) *cobra.Command {
	cmd := &cobra.Command{Use: "create SANDBOX", Short: "Keep a sandbox's files as they are now, and its processes if they can be saved", Args: exactly(1)}
	in := client.NewSnapshot{Labels: labelFlag(cmd.Flags())}
	nameFlag(cmd.Flags(), &in.Name)
	filesOnlyFlag(cmd.Flags(), &in.Memory)
	cmd.Flags().StringVar(&in.Lifetime, "lifetime", "", "delete it after `DURATION`")
	return m.command(cmd, func(ctx context.Context, f client.Fleet, args []string) error { return f.Snapshot(ctx, args[0], in) })
}

func snapshotExportCommand(m manager) *cobra.Command {
	cmd := &cobra.Command{Use: "export ID FILE", Short: "Save a snapshot as a gzipped tar; FILE may be -", Args: exactly(2)}
	return m.command(cmd, func(ctx context.Context, f client.Fleet, args []string) error { return f.Export(ctx, args[0], args[1]) })
}

func snapshotImportCommand(m manager) *cobra.Command {
	cmd := &cobra.Command{Use: "import FILE", Short: "Make a snapshot of an archive; FILE may be -", Args: exactly(1)}
	var name string
	nameFlag(cmd.Flags(), &name)
	image := cmd.Flags().String("image", "", "lay the files over the image `REF`, in place of the one that the archive names")
	return m.command(cmd, func(ctx context.Context, f client.Fleet, args []string) error {
		return f.Import(ctx, args[0], name, *image)
	})
}
