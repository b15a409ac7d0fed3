package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandhost/sandhost/host"
	"github.com/sandhost/sandhost/host/config"
)

// anyPort keeps a private server clear of one that is already running.
const anyPort = "127.0.0.1:0"

func mcpCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "mcp", Short: "Serve the tools to an MCP client on stdin and stdout", Args: exactly(0)}
	flags := cmd.Flags()
	f := configFlags(flags)
	watch := serverFlags(flags, f, "a free port of 127.0.0.1")
	url := flags.String("url", "", "relay to the server at `URL` with $AUTH_TOKEN, instead of running one (default $SANDBOX_BASE_URL)")
	sandbox := sandboxFlag(flags)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		relayTo, err := relayURL(flags, *url, *sandbox)
		if err != nil {
			return err
		}
		// A write to a client that has gone must fail, not end the program before it has cleaned up.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		if relayTo != "" {
			return relayMCP(cmd.Context(), f, relayTo)
		}
		return serveMCP(cmd.Context(), f, *watch)
	}
	return cmd
}

// relayURL returns the MCP endpoint of the running server that flags or variables name, or "" if they name none.
func relayURL(flags *pflag.FlagSet, url, sandbox string) (string, error) {
	var ownServer string // a flag that only a server of our own can heed
	flags.Visit(func(given *pflag.Flag) {
		if !slices.Contains([]string{"url", "sandbox", "log-level", "log-format"}, given.Name) {
			ownServer = given.Name
		}
	})
	switch {
	case ownServer != "" && url != "":
		return "", fmt.Errorf("--%s is for a server of its own, and --url names a running one; pass only one of them", ownServer)
	case ownServer != "" && sandbox != "":
		return "", fmt.Errorf("--%s is for a server of its own, and --sandbox is for a running one; pass only one of them", ownServer)
	case ownServer == "" && cmp.Or(url, sandbox, os.Getenv("SANDBOX_BASE_URL"), os.Getenv("SANDHOST_SANDBOX")) != "":
		address, err := (&remote{url: url, route: "/mcp"}).sandboxAddress(sandbox)
		return address + "/mcp", err
	}
	return "", nil
}

func relayMCP(ctx context.Context, f *config.Flags, url string) error {
	// The relay has no use for a server's settings, and none of them may stop it. With this home, it reads no file.
	logging := []string{"SANDHOST_LOG_LEVEL=" + os.Getenv("SANDHOST_LOG_LEVEL"), "SANDHOST_LOG_FORMAT=" + os.Getenv("SANDHOST_LOG_FORMAT"), "HOME=" + os.DevNull}
	cfg, err := config.Load(levels(), config.Flags{File: os.DevNull, LogLevel: f.LogLevel, LogFormat: f.LogFormat}, logging)
	if err != nil {
		return err
	}
	opts := host.RelayOptions{URL: url, Token: tokenFromEnvironment(), Log: newLogger(cfg.Server), Version: version}
	return host.RelayMCP(ctx, opts, os.Stdin, os.Stdout)
}

// serveMCP runs a server of its own.
func serveMCP(ctx context.Context, f *config.Flags, watch bool) error {
	unasked := f.Listen == ""
	f.Listen = cmp.Or(f.Listen, anyPort)
	cfg, err := config.Load(levels(), *f, os.Environ())
	if err == nil && unasked && !cfg.Auth.Enabled() {
		// Nobody expects a stdio server to open a port, so this one admits nobody.
		cfg, err = config.Load(levels(), *f, append(os.Environ(), "AUTH_TOKEN="+rand.Text()))
	}
	if err != nil {
		return err
	}
	return runServer(ctx, cfg, watch, unasked, func(server *host.Server) error {
		return server.ServeMCP(ctx, os.Stdin, os.Stdout)
	})
}
