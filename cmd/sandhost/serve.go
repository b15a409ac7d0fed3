package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandhost/sandhost/host"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/plugins/bundle"
	"github.com/sandhost/sandhost/runtimes/local"
	"github.com/sandhost/sandhost/web"
)

// serverFlags adds the flags of a command that runs a server.
func serverFlags(flags *pflag.FlagSet, f *config.Flags, defaultAddress string) (watch *bool) {
	flags.StringVar(&f.Listen, "listen", "", "listen on `HOST:PORT` (default "+defaultAddress+")")
	flags.StringVar(&f.Workspace, "workspace", "", "run commands in `DIR` (default: workspace in the data directory)")
	flags.StringVar(&f.Isolation, "isolation", "", "confine commands at `LEVEL`: "+strings.Join(levels().Names(), ", ")+" (default "+levels().Default().Name+")")
	flags.StringVar(&f.LogLevel, "log-level", "", "log from `LEVEL`: debug, info, warn or error (default info)")
	flags.StringVar(&f.LogFormat, "log-format", "", "log as `FORMAT`: text or json (default text)")
	flags.BoolVar(&f.AllowRemoteWithoutAuth, "allow-remote-without-auth", false, "listen beyond loopback with no token, so that anyone who can reach the port can run commands")
	return flags.Bool("watch", false, "reload when the configuration or a plugin's files change")
}

func serveCommand() *cobra.Command {
	var watch *bool
	cmd, f := settingsCommand("serve", "Run the server", func(ctx context.Context, cfg *config.Config) error {
		return runServer(ctx, cfg, *watch, false, func(server *host.Server) error { return server.Serve(ctx) })
	})
	watch = serverFlags(cmd.Flags(), f, "127.0.0.1:8080")
	return cmd
}

// runServer starts a server that reloads on SIGHUP, and hands it to run.
func runServer(ctx context.Context, cfg *config.Config, watch, private bool, run func(*host.Server) error) error {
	log := newLogger(cfg.Server)
	defer enterScope(ctx, cfg, log)()
	// A confined process cannot see the server at all.
	if (cfg.Auth.Token != "" || cfg.Cluster.Secret != "") && cfg.Level().Unconfined {
		if err := local.HideMemory(); err != nil {
			return err
		}
	}
	host.LimitHeap()
	defer local.AdoptOrphans()()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	pages, err := web.New(web.Xterm())
	if err != nil {
		return err
	}
	server, err := host.Listen(host.Options{Config: cfg, Bundled: bundle.FS(), Pages: pages, Log: log, Version: version, Private: private})
	if err != nil {
		return err
	}
	go func() {
		for range hangups {
			_, _ = server.Reload() // it logs the outcome
		}
	}()
	if watch {
		go server.Watch(ctx)
	}
	return run(server)
}

// enterScope gets the program a cgroup of its own from systemd. The server works without one.
func enterScope(ctx context.Context, cfg *config.Config, log *slog.Logger) (release func()) {
	if !cfg.Sandbox.UseCgroup {
		return func() {}
	}
	release, err := local.EnterScope(ctx)
	if err != nil {
		log.Info("going on without a cgroup of its own", "cause", err)
	}
	return release
}

func newLogger(cfg config.Server) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(cfg.LogLevel)) // checked with the configuration
	opts := &slog.HandlerOptions{Level: level}
	if cfg.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, opts))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, opts))
}
