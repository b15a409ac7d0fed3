package main

import (
	"context"
	"errors"
	"flag"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/client"
)

func timeoutFlag(flags *flag.FlagSet, timeout *time.Duration, usage string) {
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

func envFlag(flags *flag.FlagSet) map[string]string {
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

func execRemote(ctx context.Context, flags *flag.FlagSet, args []string, connect connector) (int, error) {
	command := client.Command{Env: envFlag(flags)}
	var script *string
	flags.Func("c", "run `SCRIPT` in bash, with the arguments as $1 and onwards", func(text string) error {
		script = &text
		return nil
	})
	flags.StringVar(&command.Dir, "cwd", "", "run in the sandbox's `DIR` (default: the workspace)")
	timeoutFlag(flags, &command.Timeout, "kill the command after `DURATION`, and exit with 124 (default: never)")
	// Flags end at the command's first word, as the rest are the command's own.
	switch err := parseLeading(flags, args); {
	case err != nil:
		return 0, err
	case script != nil:
		command.Script = client.Script(*script, flags.Args()...)
	case flags.NArg() == 0:
		return 0, errors.New("exec needs a command, as in: sandhost exec -- ls -l, or sandhost exec -c 'ls | wc -l'")
	default:
		command.Script = client.Words(flags.Args()...)
	}
	c, err := connect()
	if err != nil {
		return 0, err
	}
	return c.Exec(ctx, command)
}

func runRemote(ctx context.Context, flags *flag.FlagSet, args []string, connect connector) (int, error) {
	var program client.Program
	flags.StringVar(&program.Language, "language", "", "run it as `LANGUAGE` (default: by its extension or shebang)")
	flags.StringVar(&program.Session, "session", "", "keep variables in the session `ID`, which is made if need be")
	flags.StringVar(&program.PlotDir, "plots", ".", "save images in the local `DIR`")
	timeoutFlag(flags, &program.Timeout, "stop it after `DURATION`, and exit with 124 (default: the most that the server allows)")
	found, err := parse(flags, args, 1)
	if err != nil {
		return 0, err
	}
	program.File = found[0]
	c, err := connect()
	if err != nil {
		return 0, err
	}
	return c.Run(ctx, program)
}

func attachRemote(ctx context.Context, flags *flag.FlagSet, args []string, connect connector) (int, error) {
	if err := parseLeading(flags, args); err != nil {
		return 0, err
	}
	session := flags.Arg(0)
	if _, err := parse(flags, flags.Args(), min(flags.NArg(), 1)); err != nil {
		return 0, err
	}
	c, err := connect()
	if err != nil {
		return 0, err
	}
	return c.Attach(ctx, session)
}

func copyRemote(ctx context.Context, flags *flag.FlagSet, args []string, connect connector) (int, error) {
	recursive := flags.Bool("r", false, "copy a folder and all that is in it")
	found, err := parse(flags, args, 2)
	if err != nil {
		return 0, err
	}
	c, err := connect()
	if err != nil {
		return 0, err
	}
	return 0, c.Copy(ctx, found[0], found[1], *recursive)
}

func printURL(ctx context.Context, flags *flag.FlagSet, args []string, connect connector) (int, error) {
	found, err := parse(flags, args, 1)
	if err != nil {
		return 0, err
	}
	c, err := connect()
	if err != nil {
		return 0, err
	}
	return 0, c.URL(ctx, found[0])
}
