// Command sandhost is a self-hosted sandbox server for AI agents.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost"
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
)

const version = sandhost.Version

type command struct {
	name, arguments, summary string
	run                      func(ctx context.Context, flags *flag.FlagSet, args []string) error
}

func commands() []command {
	return slices.Concat([]command{
		{"serve", "", "run the server", serve},
		{"mcp", "", "serve the tools to an MCP client on stdin and stdout", serveMCP},
		{"init", "", "write a sandbox.toml that shows every key", initConfig},
		{"setup", "", "install ipykernel into private Python environments", setup},
		{"doctor", "", "say which runtimes were found, and how to fix the rest", doctor},
		{"check", "", "find what would fail a start or a reload, without a server", check},
		{"reload", "", "have the running server reload its plugins and runtimes", reload},
		{"drain", "", "have the running server take no new sandboxes", drain},
		{"health", "", "ask the running server whether it is up", health},
		{"exec", "-- CMD...", "run a command in the sandbox, with its streams and exit code", clientCommand(execRemote)},
		{"run", "FILE", "run a local file of code in the sandbox, and save its plots", clientCommand(runRemote)},
		{"attach", "[SESSION]", "open a terminal in the sandbox, or join one", clientCommand(attachRemote)},
		{"cp", "SRC DST", "copy files to or from the sandbox, whose side starts with \":\"", clientCommand(copyRemote)},
		{"url", "PORT|SERVICE", "print the URL of a port in the sandbox, or start a service and print its URL", clientCommand(printURL)},
		{"sh", "[FILE]", "run a script in the virtual shell, over a folder that it cannot change", virtualShell},
	}, fleetCommands(), []command{
		{"plugin test", "PATH", "check that a plugin's folder or .wasm file keeps to the ABI", testPlugin},
		{"plugin list", "", "list the plugins with their versions, hashes, routes and grants", listPlugins},
		{"plugin new", "DIR", "make a plugin in Go that works as it is", pluginNew},
		{"plugin build", "DIR", "compile a Go or Rust plugin to DIR/plugin.wasm", pluginBuild},
		{"completion", "SHELL", "print the completion script for bash, zsh or fish", printCompletion},
		{"version", "", "print the version", printVersion},
	})
}

// errUsage is a mistake on the command line that has been explained already.
var errUsage = errors.New("usage")

// exitCode ends the program with that code, and nothing more to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	var code exitCode
	switch err := run(ctx, os.Args[1:]); {
	case errors.As(err, &code):
		os.Exit(int(code))
	case err == nil, errors.Is(err, flag.ErrHelp):
	case errors.Is(err, errUsage):
		os.Exit(2)
	default:
		fmt.Fprintln(os.Stderr, "sandhost:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) > 0 && args[0] == "--version" {
		args[0] = "version"
	}
	if c, args, ok := findCommand(args); ok {
		flags := flag.NewFlagSet(c.name, flag.ContinueOnError)
		flags.Usage = func() {
			fmt.Fprintf(flags.Output(), "Usage: sandhost %s [flags] %s\n\nIt will %s.\n\n", c.name, c.arguments, c.summary)
			flags.PrintDefaults()
		}
		return c.run(ctx, flags, args)
	}
	if len(args) > 0 && args[0] == completeCommand {
		for _, line := range complete(args[1:]) {
			fmt.Println(line)
		}
		return nil
	}
	if len(args) > 0 && slices.Contains([]string{"help", "-h", "--help", "-help"}, args[0]) {
		usage(os.Stdout)
		return nil
	}
	if len(args) > 0 && strings.HasPrefix(args[0], "-") {
		// As after "docker run IMAGE", where arguments replace the default "serve".
		fmt.Fprintf(os.Stderr, "sandhost: a command goes before the flags, as in: serve %s\n", args[0])
		return errUsage
	}
	if len(args) > 0 {
		fmt.Fprintf(os.Stderr, "sandhost: there is no command %q\n\n", strings.Join(args[:min(2, len(args))], " "))
	}
	usage(os.Stderr)
	return errUsage
}

// findCommand returns the command that args start with, and the rest of them.
func findCommand(args []string) (c command, rest []string, ok bool) {
	for _, c := range commands() {
		if words := strings.Fields(c.name); len(args) >= len(words) && slices.Equal(args[:len(words)], words) {
			return c, args[len(words):], true
		}
	}
	return command{}, nil, false
}

func usage(w io.Writer) {
	fmt.Fprint(w, "Sandhost is a self-hosted sandbox server for AI agents.\n\nUsage: sandhost COMMAND [flags]\n\n")
	for _, c := range commands() {
		fmt.Fprintf(w, "  %-24s %s\n", c.name+" "+c.arguments, c.summary)
	}
	fmt.Fprint(w, "\nRun \"sandhost COMMAND --help\" for a command's flags.\n")
}

// parseLeading reads the flags before the first argument. A mistake has been printed when it returns.
func parseLeading(flags *flag.FlagSet, args []string) error {
	err := flags.Parse(args)
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		return errUsage
	}
	return err
}

// parse reads flags, before or after the given number of arguments, which it returns.
func parse(flags *flag.FlagSet, args []string, want int) ([]string, error) {
	var found []string
	for {
		if err := parseLeading(flags, args); err != nil {
			return nil, err
		}
		if flags.NArg() == 0 {
			break
		}
		found, args = append(found, flags.Arg(0)), flags.Args()[1:]
	}
	if len(found) != want {
		fmt.Fprintf(flags.Output(), "sandhost %s takes %d arguments, not %q\n", flags.Name(), want, found)
		flags.Usage()
		return nil, errUsage
	}
	return found, nil
}

// configFlags adds the flags that say which server a command is about.
func configFlags(flags *flag.FlagSet) *config.Flags {
	f := &config.Flags{}
	flags.StringVar(&f.File, "config", "", "read settings from `FILE` (default $SANDHOST_CONFIG, or ./sandbox.toml if it exists)")
	flags.StringVar(&f.DataDir, "data-dir", "", "keep data in `DIR` (default ~/.local/share/sandhost)")
	return f
}

// loadConfig parses a command line without arguments, and reads the settings.
func loadConfig(flags *flag.FlagSet, f *config.Flags, args []string) (*config.Config, error) {
	if _, err := parse(flags, args, 0); err != nil {
		return nil, err
	}
	return config.Load(*f, os.Environ())
}

func printVersion(_ context.Context, flags *flag.FlagSet, args []string) error {
	if _, err := parse(flags, args, 0); err != nil {
		return err
	}
	fmt.Printf("sandhost %s (plugin ABI %d, %s, %s/%s)\n", version, abi.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}
