package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/client"
	"github.com/sandhost/sandhost/host/config"
)

const usualURL = "http://127.0.0.1:8080"

// remote is the server that a command line names.
type remote struct {
	url, tokenFile string
	// route is one that its URL may end with.
	route string
	// replica is the server of a cluster that is to answer, if it matters.
	replica string
	// team is the one for which the operator acts, if any.
	team string
}

func remoteFlags(flags *pflag.FlagSet) *remote {
	r := &remote{}
	flags.StringVar(&r.url, "url", "", "use the server at `URL` (default $SANDBOX_BASE_URL, or "+usualURL+")")
	flags.StringVar(&r.tokenFile, "token-file", "", "read the token from `FILE` (default: the value of $AUTH_TOKEN, or of $SANDBOX_API_KEY)")
	return r
}

// withTeam adds --team. It refuses an empty name, which would do to the operator's things what was meant for a team's.
func (r *remote) withTeam(flags *pflag.FlagSet) *remote {
	flags.Func("team", "as the operator, act as the team with this `NAME`", func(name string) error {
		r.team = name
		return config.CheckName(name)
	})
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
	if c, err = client.New(address, token, client.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}); err == nil {
		c.Replica, c.Team = r.replica, r.team
	}
	return c, err
}

// sandboxFlag refuses an empty name, which would run in the default sandbox what was meant for another.
func sandboxFlag(flags *pflag.FlagSet) *string {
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

// inSandbox completes a command that works in one sandbox. It adds the flags that
// name the server and the sandbox, and exits with the code that run returns.
func inSandbox(cmd *cobra.Command, run func(ctx context.Context, c *client.Client, args []string) (int, error)) *cobra.Command {
	markClient(cmd)
	server, sandbox := remoteFlags(cmd.Flags()).withTeam(cmd.Flags()), sandboxFlag(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		address, err := server.sandboxAddress(*sandbox)
		if err != nil {
			return err
		}
		c, err := server.connect(address)
		if err != nil {
			return err
		}
		code, err := run(cmd.Context(), c, args)
		if err != nil {
			return err
		}
		return exitCode(code)
	}
	return cmd
}
