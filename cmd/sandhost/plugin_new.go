package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/scaffold"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/plugins/bundle"
)

const stepsAfterNew = `Made the plugin %[1]q in %[2]s. Its code is in main.go.

1. Build it:

   sandhost plugin build %[2]s

2. Add it to sandbox.toml in this folder:

   [plugins.%[1]s]
   path = %[3]s

3. Start a server that picks up each new build, and try it:

   sandhost serve --watch
   curl localhost:8080/v1/%[1]s/execute -d '{"code": "echo hi"}'

It also serves the language %[1]q of /v1/code/execute. To test it:

   sandhost plugin test %[2]s
`

func pluginNewCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "new DIR", Short: "Make a plugin in Go that works as it is", Args: exactly(1)}
	name := cmd.Flags().String("name", "", "call the plugin `NAME` (default: after its folder)")
	cmd.RunE = func(_ *cobra.Command, args []string) error { return newPlugin(args[0], *name) }
	return cmd
}

func newPlugin(dir, name string) (err error) {
	if name == "" {
		if name, err = scaffold.NameFor(dir); err != nil {
			return err
		}
	}
	if err := scaffold.New(dir, name); err != nil {
		return err
	}
	if dir = filepath.Clean(dir); dir != "." && filepath.IsLocal(dir) {
		dir = "./" + dir
	}
	tomlPath, err := json.Marshal(dir) // a JSON string is a TOML string too
	if err != nil {
		return err
	}
	fmt.Printf(stepsAfterNew, name, shellWord(dir), tomlPath)
	if _, err := fs.Stat(bundle.FS(), name); err == nil {
		fmt.Printf("\nUnder the name %q it replaces the bundled plugin, whose routes then go.\n", name)
	}
	return nil
}

// shellWord quotes text where a shell would not take it as one word.
func shellWord(text string) string {
	if regexp.MustCompile(`^[\w./+-]+$`).MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func pluginBuildCommand() *cobra.Command {
	return &cobra.Command{
		Use: "build DIR...", Short: "Compile a Go or Rust plugin to DIR/plugin.wasm", Args: atLeast(1),
		RunE: func(cmd *cobra.Command, dirs []string) error {
			return forEach(cmd, dirs, func(dir string) error { return buildPlugin(cmd.Context(), dir) })
		},
	}
}

func buildPlugin(ctx context.Context, dir string) error {
	// A build can run the folder's own code, such as a Rust build script.
	if err := config.CheckPluginSource(dir, os.Environ()); err != nil {
		return err
	}
	path, err := scaffold.Build(ctx, dir, os.Stderr)
	if err != nil {
		return err
	}
	module, err := os.Stat(path)
	if err != nil {
		return err
	}
	fmt.Printf("Built %s (%.1f MB)\n", path, float64(module.Size())/1e6)
	return nil
}
