package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/client"
)

func imageBuildCommand(m manager) *cobra.Command {
	cmd := &cobra.Command{
		Use: "build DIR", Short: "Build an image from a Dockerfile, with a folder as its context", Args: exactly(1),
		Example: "  sandhost image build -t task .\n  sandhost image build -t task -f ci/Dockerfile --build-arg VERSION=2 .",
	}
	flags := cmd.Flags()
	in := client.Build{Args: map[string]string{}, Labels: labelFlag(flags)}
	addName := func(name string) error {
		if name == "" || strings.Contains(name, ",") {
			return errors.New("want NAME or NAME:TAG")
		}
		in.Names = append(in.Names, name)
		return nil
	}
	flags.FuncP("tag", "t", "call it `NAME` or NAME:TAG; may be repeated", addName)
	flags.Func("name", "call it `NAME`, as --tag does", addName)
	flags.StringVarP(&in.Dockerfile, "file", "f", "", "read the Dockerfile from `FILE`; - is stdin (default DIR/Dockerfile)")
	flags.Func("build-arg", "set the ARG `NAME=VALUE`, or NAME to the variable of that name; may be repeated", func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if !ok {
			value, ok = os.LookupEnv(name)
		}
		if name == "" || !utf8.ValidString(name+value) {
			return errors.New("want NAME=VALUE or NAME, in UTF-8")
		} else if ok {
			in.Args[name] = value
		}
		return nil
	})
	flags.StringVar(&in.Target, "target", "", "build the `STAGE` of this name (default: the last one)")
	flags.StringVar(&in.Platform, "platform", "", "fail unless the server builds for `PLATFORM`, such as linux/amd64")
	flags.BoolVar(&in.NoCache, "no-cache", false, "run every step again")
	flags.BoolVar(&in.Pull, "pull", false, "pull each image that the Dockerfile names again")
	flags.StringVar(&in.Network, "network", "default", "with the `MODE` none, give the steps no network")
	flags.StringVar(&in.Template, "template", "", "run the steps under the limits and network of the template `NAME`")
	return m.command(cmd, func(ctx context.Context, f client.Fleet, args []string) error {
		if in.Network != "default" && in.Network != "none" {
			return usagef("--network is default or none; for any other network, name a template with --template")
		}
		return f.BuildImage(ctx, args[0], in)
	})
}
