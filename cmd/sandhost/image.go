package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/client"
)

func imageCommand() *cobra.Command {
	cmd := group("image", "Pull, import, export, build, list and remove the images that sandboxes start from")
	m := newManager(cmd)
	cmd.PersistentFlags().StringVar(&m.server.replica, "replica", "", "ask the replica with this `NUMBER`, as each has its own images")
	cmd.AddCommand(
		m.each(&cobra.Command{
			Use: "pull NAME...", Short: "Fetch images from their registries", Example: "  sandhost image pull python:3.12",
		}, client.Fleet.PullImage),
		imageImportCommand(m),
		m.command(&cobra.Command{Use: "export NAME FILE", Short: `Save an image as an archive that "image import" takes; FILE may be -`, Args: exactly(2)},
			func(ctx context.Context, f client.Fleet, args []string) error {
				return f.ExportImage(ctx, args[0], args[1])
			}),
		imageBuildCommand(m),
		m.list("List the images", client.Fleet.ListImages),
		m.each(&cobra.Command{Use: "get NAME...", Aliases: []string{"inspect"}, Short: "Describe images, by name or id"}, client.Fleet.GetImage),
		m.each(&cobra.Command{Use: "rm NAME...", Aliases: []string{"delete"}, Short: "Remove names, or by an id all names of an image"}, client.Fleet.DeleteImage),
		m.command(&cobra.Command{Use: "prune", Short: "Empty the cache of builds", Args: exactly(0)},
			func(ctx context.Context, f client.Fleet, _ []string) error { return f.PruneImages(ctx) }),
	)
	return cmd
}

func imageImportCommand(m manager) *cobra.Command {
	cmd := &cobra.Command{
		Use: "import FILE [NAME]", Short: `Store a "docker save" or OCI archive, or a tar of a system; FILE may be -`, Args: between(1, 2),
		Example: "  docker save python:3.12 | sandhost image import -\n  sandhost image import rootfs.tar.gz --name debian",
	}
	name := cmd.Flags().String("name", "", "call it `NAME` or NAME:TAG (default: its name in the archive)")
	return m.command(cmd, func(ctx context.Context, f client.Fleet, args []string) error {
		if len(args) == 2 && *name != "" {
			return usagef("give the name once: after the file, or as --name")
		} else if len(args) == 2 {
			*name = args[1]
		}
		return f.ImportImage(ctx, args[0], *name)
	})
}
