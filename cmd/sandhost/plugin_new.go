package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/cmd/sandhost/internal/scaffold"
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
		p.dir = args[0]
		namedAfterFolder := p.name == ""
		if namedAfterFolder {
			if p.name, err = scaffold.NameFor(p.dir); err != nil {
				return err
			}
		}
		p.lang = strings.ToLower(p.lang)
		if cmd.Flags().Changed("from") {
			return p.copyBundled(namedAfterFolder)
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

func (p newPlugin) copyBundled(namedAfterFolder bool) error {
	if p.lang != scaffold.LangGo {
		return fmt.Errorf("the bundled plugins are written in Go, so --from cannot go with --lang %s", p.lang)
	}
	if namedAfterFolder && p.name != p.from && slices.Contains(scaffold.Bundled(), p.name) {
		return fmt.Errorf("named after its folder, the copy would replace the bundled plugin %q; give another name with --name, or --name %[1]s if you mean that", p.name)
	}
	changes, err := scaffold.From(p.dir, p.name, p.from)
	if err != nil {
		return err
	}
	fmt.Printf("Made the plugin %q in %s, from the source of the bundled %s.\n", p.name, shellWord(p.path()), p.from)
	if p.name != p.from && scaffold.CanRunBeside(p.from) {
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

var plainShellWord = regexp.MustCompile(`^[\w./+-]+$`)

// shellWord quotes text where a shell would not take it as one word.
func shellWord(text string) string {
	if plainShellWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
