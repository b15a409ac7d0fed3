package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/client"
)

func timeoutFlag(flags *pflag.FlagSet, timeout *time.Duration, usage string) {
	flags.Func("timeout", usage, func(text string) (err error) {
		if *timeout, err = time.ParseDuration(text); err != nil {
			*timeout, err = time.ParseDuration(text + "s")
		}
		if err != nil || *timeout < 0 {
			return errors.New("want a duration like 90s or 5m")
		}
		return nil
	})
}

func envFlag(flags *pflag.FlagSet) map[string]string {
	env := map[string]string{}
	flags.Func("env", "set `NAME=VALUE`, or pass on the local NAME; may be repeated", func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if !ok {
			value, ok = os.LookupEnv(name)
		}
		if !ok || name == "" || !utf8.ValidString(name+value) {
			return errors.New("want NAME=VALUE in UTF-8, or the name of a variable that is set")
		}
		env[name] = value
		return nil
	})
	return env
}

func execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "exec [flags] -- CMD [ARG...]", Short: "Run a command in the sandbox, with its streams and exit code",
		Example: "  sandhost exec -- ls -l\n  sandhost exec --sandbox build -c 'make | tail'",
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false) // flags after the command's first word are its own
	command := client.Command{Env: envFlag(flags)}
	script := flags.StringP("command", "c", "", "run `SCRIPT` in bash, with the arguments as $1 and onwards")
	flags.StringVar(&command.Dir, "cwd", "", "run in the sandbox's `DIR` (default: the workspace)")
	flags.StringVarP(&command.User, "user", "u", "", "run as `USER`[:GROUP] of the sandbox's image (default: the image's user)")
	timeoutFlag(flags, &command.Timeout, "kill the command after `DURATION`, and exit with 124 (default: never)")
	return inSandbox(cmd, func(ctx context.Context, c *client.Client, args []string) (int, error) {
		switch {
		case flags.Changed("command"):
			command.Script = client.Script(*script, args...)
		case len(args) == 0:
			return 0, errors.New("exec needs a command, as in: sandhost exec -- ls -l, or sandhost exec -c 'ls | wc -l'")
		default:
			command.Script = client.Words(args...)
		}
		return c.Exec(ctx, command)
	})
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "run FILE", Short: "Run a local file of code in the sandbox, and save its plots", Args: exactly(1)}
	var program client.Program
	flags := cmd.Flags()
	flags.StringVar(&program.Language, "language", "", "run it as `LANGUAGE` (default: by its extension or shebang)")
	flags.StringVar(&program.Session, "session", "", "keep variables in the session `ID`, which is made if need be")
	flags.StringVar(&program.PlotDir, "plots", ".", "save images in the local `DIR`")
	timeoutFlag(flags, &program.Timeout, "stop it after `DURATION`, and exit with 124 (default: the most that the server allows)")
	return inSandbox(cmd, func(ctx context.Context, c *client.Client, args []string) (int, error) {
		program.File = args[0]
		return c.Run(ctx, program)
	})
}

func attachCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "attach [SESSION]", Short: "Open a terminal in the sandbox, or join one", Args: between(0, 1)}
	return inSandbox(cmd, func(ctx context.Context, c *client.Client, _ []string) (int, error) {
		return c.Attach(ctx, cmd.Flags().Arg(0))
	})
}

func copyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "cp SRC DST", Short: `Copy files to or from the sandbox, whose side starts with ":"`, Args: exactly(2),
		Example: "  sandhost cp data.csv :\n  sandhost cp -r :results ./out",
	}
	recursive := cmd.Flags().BoolP("recursive", "r", false, "copy a folder and all that is in it")
	return inSandbox(cmd, func(ctx context.Context, c *client.Client, args []string) (int, error) {
		return 0, c.Copy(ctx, args[0], args[1], *recursive)
	})
}

func urlCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "url PORT|SERVICE", Short: "Print the URL of a port in the sandbox, or start a service and print its URL", Args: exactly(1)}
	return inSandbox(cmd, func(ctx context.Context, c *client.Client, args []string) (int, error) {
		return 0, c.URL(ctx, args[0])
	})
}
