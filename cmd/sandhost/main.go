// Command sandhost is a self-hosted sandbox server for AI agents.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost"
	"github.com/sandhost/sandhost/abi"
)

const version = sandhost.Version

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	os.Exit(run(ctx, rootCommand(), os.Args[1:]))
}

// run runs a command line, and returns its exit code.
func run(ctx context.Context, root *cobra.Command, args []string) int {
	if len(args) > 0 && strings.HasPrefix(args[0], "-") && !slices.Contains([]string{"-h", "--help", "--version"}, args[0]) {
		// As after "docker run IMAGE", where arguments replace the default "serve".
		root.PrintErrln("sandhost: a command goes before the flags, as in: serve", args[0])
		return exitUsage
	}
	if word := singleDashFlag(root, args); word != "" {
		root.PrintErrf("sandhost: a long flag has two dashes: write -%s\n", word)
		return exitUsage
	}
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	return finish(ctx, cmd, err)
}

// singleDashFlag returns a word such as -lifetime=1h, which the parser would
// take for the short flag -l with the value "ifetime=1h".
func singleDashFlag(root *cobra.Command, args []string) string {
	cmd, words, err := root.Find(args)
	if err != nil {
		return ""
	}
	// After these commands' first argument, the words are a command's or a script's own.
	passesWords := slices.Contains([]string{"exec", "sh"}, cmd.Name())
	for i := 0; i < len(words) && words[i] != "--"; i++ {
		name, _, hasValue := strings.Cut(strings.TrimLeft(words[i], "-"), "=")
		flag := cmd.Flag(name)
		switch isFlag := strings.HasPrefix(words[i], "-"); {
		case !isFlag && passesWords:
			return ""
		case !isFlag:
			continue
		case flag != nil && !strings.HasPrefix(words[i], "--"):
			return words[i]
		case len(name) == 1:
			flag = cmd.Flags().ShorthandLookup(name)
		}
		if flag != nil && flag.NoOptDefVal == "" && !hasValue {
			i++ // its value
		}
	}
	return ""
}

func rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := group("sandhost", "Sandhost is a self-hosted sandbox server for AI agents")
	root.SilenceErrors, root.SilenceUsage = true, true // finish reports errors
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	root.Version = version
	root.Flags().Bool("version", false, "print the version")
	root.SetVersionTemplate(versionLine())

	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
		}
		root.AddCommand(commands...)
	}
	section("Run a server:", serveCommand(), mcpCommand(), initCommand(), setupCommand(), doctorCommand(),
		checkCommand(), reloadCommand(), drainCommand(), healthCommand())
	section("Work in a sandbox:", execCommand(), runCommand(), attachCommand(), copyCommand(), urlCommand(), shCommand())
	section("Manage:", sandboxCommand(), snapshotCommand(), imageCommand(), pluginCommand(), keyCommand(), holdCommand(), envCommand())
	root.AddCommand(completionCommand(), versionCommand())
	addCompletions(root)
	return root
}

func versionLine() string {
	return fmt.Sprintf("sandhost %s (plugin ABI %d, %s, %s/%s)\n", version, abi.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: exactly(0),
		Run: func(*cobra.Command, []string) { fmt.Print(versionLine()) },
	}
}
