package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/scaffold"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/kits"
)

const stepsAfterNew = `
1. Build it:

   sandhost plugin build %[2]s

2. Add it to sandbox.toml in this folder:

   [plugins.%[1]s]
   path = %[3]s

3. Start a server that picks up each new build:

   sandhost serve --watch

To test it:

   sandhost plugin test %[2]s
`

const tryTheScaffold = `
It serves the language %[1]q of /v1/code/execute, and a route of its own:

   curl localhost:8080/v1/%[1]s/execute -d '{"code": "echo hi"}'
`

// newPlugin is what "plugin new" is asked to make.
type newPlugin struct{ dir, name, lang, from string }

func pluginNewCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "new DIR", Short: "Make a plugin in Go or Rust that works as it is", Args: exactly(1)}
	var p newPlugin
	cmd.Flags().StringVar(&p.name, "name", "", "call the plugin `NAME` (default: after its folder)")
	cmd.Flags().StringVar(&p.lang, "lang", scaffold.LangGo, "write it in `LANGUAGE`: go or rust")
	cmd.Flags().StringVar(&p.from, "from", "", "start from the source of the bundled `PLUGIN`: "+strings.Join(scaffold.Bundled(), ", "))
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if p.dir = args[0]; p.name == "" {
			if p.name, err = scaffold.NameFor(p.dir); err != nil {
				return err
			}
		}
		p.lang = strings.ToLower(p.lang)
		if cmd.Flags().Changed("from") {
			return p.copyBundled()
		}
		return p.makeScaffold()
	}
	return cmd
}

func (p newPlugin) makeScaffold() error {
	if err := scaffold.New(p.dir, p.name, p.lang); err != nil {
		return err
	}
	code := map[string]string{scaffold.LangGo: "main.go", scaffold.LangRust: "src/lib.rs"}[p.lang]
	fmt.Printf("Made the plugin %q in %s. Its code is in %s.\n", p.name, shellWord(p.path()), code)
	p.printSteps()
	fmt.Printf(tryTheScaffold, p.name)
	return nil
}

func (p newPlugin) copyBundled() error {
	if p.lang != scaffold.LangGo {
		return fmt.Errorf("the bundled plugins are written in Go, so --from cannot go with --lang %s", p.lang)
	}
	changes, err := scaffold.From(p.dir, p.name, p.from)
	if err != nil {
		return err
	}
	fmt.Printf("Made the plugin %q in %s, from the source of the bundled %s.\n", p.name, shellWord(p.path()), p.from)
	if p.name != p.from {
		fmt.Printf("It can run beside %s. For one that replaces it and keeps its routes, give --name %[1]s.\n", p.from)
	}
	for _, change := range changes {
		fmt.Println("  -", change)
	}
	p.printSteps()
	return nil
}

// path is the folder as sandbox.toml should name it.
func (p newPlugin) path() string {
	dir := filepath.Clean(p.dir)
	if dir != "." && filepath.IsLocal(dir) {
		return "./" + dir
	}
	return dir
}

func (p newPlugin) printSteps() {
	if slices.Contains(scaffold.Bundled(), p.name) {
		fmt.Printf("Under the name %q it replaces the bundled plugin, routes and all.\n", p.name)
	}
	tomlPath, _ := json.Marshal(p.path()) // a string always encodes, and is then a TOML string too
	fmt.Printf(stepsAfterNew, p.name, shellWord(p.path()), tomlPath)
}

func pluginABICommand() *cobra.Command {
	return &cobra.Command{
		Use: "abi", Short: "Print the plugin ABI as JSON, with a schema of each type", Args: exactly(0),
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Print(kits.Description())
			return err
		},
	}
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
