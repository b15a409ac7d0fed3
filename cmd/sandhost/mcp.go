package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/sandhost/sandhost/host"
	"github.com/sandhost/sandhost/host/config"
)

// anyPort keeps a private server clear of one that is already running.
const anyPort = "127.0.0.1:0"

func serveMCP(ctx context.Context, flags *flag.FlagSet, args []string) error {
	f, watch := serverFlags(flags, "a free port of 127.0.0.1")
	url := flags.String("url", "", "relay to the server at `URL` with $AUTH_TOKEN, instead of running one (default $SANDBOX_BASE_URL)")
	sandbox := sandboxFlag(flags)
	if _, err := parse(flags, args, 0); err != nil {
		return err
	}
	var ownServer string // a flag that only a server of our own can heed
	flags.Visit(func(given *flag.Flag) {
		if !slices.Contains([]string{"url", "sandbox", "log-level", "log-format"}, given.Name) {
			ownServer = given.Name
		}
	})
	switch {
	case ownServer != "" && *url != "":
		return fmt.Errorf("--%s is for a server of its own, and --url names a running one; pass only one of them", ownServer)
	case ownServer != "" && *sandbox != "":
		return fmt.Errorf("--%s is for a server of its own, and --sandbox is for a running one; pass only one of them", ownServer)
	case ownServer == "" && cmp.Or(*url, *sandbox, os.Getenv("SANDBOX_BASE_URL"), os.Getenv("SANDHOST_SANDBOX")) != "":
		address, err := (&remote{url: *url, route: "/mcp"}).sandboxAddress(*sandbox)
		if err != nil {
			return err
		}
		*url = address + "/mcp"
	}
	// A write to a client that has gone must fail, not end the program before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	if *url != "" {
		// The relay has no use for a server's settings, and none of them may stop it. With this home, it reads no file.
		logging := []string{"SANDHOST_LOG_LEVEL=" + os.Getenv("SANDHOST_LOG_LEVEL"), "SANDHOST_LOG_FORMAT=" + os.Getenv("SANDHOST_LOG_FORMAT"), "HOME=" + os.DevNull}
		cfg, err := config.Load(config.Flags{File: os.DevNull, LogLevel: f.LogLevel, LogFormat: f.LogFormat}, logging)
		if err != nil {
			return err
		}
		opts := host.RelayOptions{URL: *url, Token: tokenFromEnvironment(), Log: newLogger(cfg.Server), Version: version}
		return host.RelayMCP(ctx, opts, os.Stdin, os.Stdout)
	}
	unasked := f.Listen == ""
	f.Listen = cmp.Or(f.Listen, anyPort)
	cfg, err := config.Load(*f, os.Environ())
	if err == nil && unasked && !cfg.Auth.Enabled() {
		// Nobody expects a stdio server to open a port, so this one admits nobody.
		cfg, err = config.Load(*f, append(os.Environ(), "AUTH_TOKEN="+rand.Text()))
	}
	if err != nil {
		return err
	}
	return runServer(ctx, cfg, *watch, unasked, func(server *host.Server) error {
		return server.ServeMCP(ctx, os.Stdin, os.Stdout)
	})
}
