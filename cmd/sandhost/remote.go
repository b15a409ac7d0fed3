package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/client"
	"github.com/sandhost/sandhost/host/config"
)

const (
	usualURL = "http://127.0.0.1:8080"
	// exitInterrupted is how shells report SIGINT.
	exitInterrupted = 130
)

// remote is the server that a command line names.
type remote struct {
	url, tokenFile string
	// route is one that its URL may end with.
	route string
}

func remoteFlags(flags *flag.FlagSet) *remote {
	r := &remote{}
	flags.StringVar(&r.url, "url", "", "use the server at `URL` (default $SANDBOX_BASE_URL, or "+usualURL+")")
	flags.StringVar(&r.tokenFile, "token-file", "", "read the token from `FILE` (default: the value of $AUTH_TOKEN, or of $SANDBOX_API_KEY)")
	return r
}

func (r *remote) address() string { return cmp.Or(r.url, os.Getenv("SANDBOX_BASE_URL"), usualURL) }

func tokenFromEnvironment() string {
	return strings.TrimSpace(cmp.Or(os.Getenv("AUTH_TOKEN"), os.Getenv("SANDBOX_API_KEY")))
}

func (r *remote) connect(address string) (c *client.Client, err error) {
	token := tokenFromEnvironment()
	if r.tokenFile != "" {
		if err := config.CheckTokenFile(r.tokenFile, os.Environ()); err != nil {
			return nil, err
		}
		if token, err = client.ReadToken(r.tokenFile); err != nil {
			return nil, err
		}
	}
	return client.New(address, token, client.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr})
}

// sandboxFlag refuses an empty name, which would run in the default sandbox what was meant for another.
func sandboxFlag(flags *flag.FlagSet) *string {
	name := new(string)
	flags.Func("sandbox", "use the sandbox with this `ID` or name (default $SANDHOST_SANDBOX, or the URL's)", func(text string) error {
		*name = text
		return client.CheckName(text)
	})
	return name
}

// sandboxAddress returns the base URL of the sandbox that is chosen. Flags come before variables.
func (r *remote) sandboxAddress(flagged string) (string, error) {
	server, inAddress := client.SplitURL(strings.TrimSuffix(strings.TrimRight(r.address(), "/"), r.route))
	if r.url != "" {
		flagged = cmp.Or(flagged, inAddress)
	}
	name := cmp.Or(flagged, os.Getenv("SANDHOST_SANDBOX"), inAddress)
	if name == "" {
		return server, nil
	} else if err := client.CheckName(name); err != nil {
		return "", fmt.Errorf("choosing the sandbox: %w", err)
	}
	return server + "/sandboxes/" + name, nil
}

// connector makes a client, once the flags have been parsed.
type connector func() (*client.Client, error)

// clientCommand gives a command the flags that name a server and a sandbox.
func clientCommand(run func(context.Context, *flag.FlagSet, []string, connector) (int, error)) func(context.Context, *flag.FlagSet, []string) error {
	return func(ctx context.Context, flags *flag.FlagSet, args []string) error {
		server, sandbox := remoteFlags(flags), sandboxFlag(flags)
		code, err := run(ctx, flags, args, func() (*client.Client, error) {
			address, err := server.sandboxAddress(*sandbox)
			if err != nil {
				return nil, err
			}
			return server.connect(address)
		})
		return clientExit(ctx, code, err)
	}
}

// clientExit keeps the client's own failures apart from the exit codes of what it runs.
func clientExit(ctx context.Context, code int, err error) error {
	switch {
	case err == nil:
		return exitCode(code)
	case errors.Is(err, flag.ErrHelp):
		return err
	case ctx.Err() != nil && errors.Is(err, context.Cause(ctx)), errors.Is(err, context.Canceled):
		return exitCode(exitInterrupted)
	case !errors.Is(err, errUsage):
		fmt.Fprintln(os.Stderr, "sandhost:", client.OneLine(err.Error()))
	}
	return exitCode(client.ExitFailure)
}
