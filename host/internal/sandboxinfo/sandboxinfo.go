// Package sandboxinfo describes a sandbox to its clients: the data of
// GET /v1/sandbox and of /v1/sandbox/packages.
//
// What differs between sandboxes (ports, packages, the time zone) is read by a
// program run inside the sandbox, never from the host.
package sandboxinfo

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/catalog"
)

// Source is the sandbox to describe.
type Source struct {
	Catalog                        catalog.Finder
	Home, Workspace, User, Version string
	Level                          runtimes.Level
	// Run runs a program inside the sandbox.
	Run func(ctx context.Context, argv []string) (stdout []byte, err error)
}

// Context describes the sandbox. What cannot be found out is left empty.
func (s Source) Context(ctx context.Context) Context {
	d := Detail{Runtime: Runtimes{Python: []Interpreter{}, NodeJS: []Interpreter{}}, Utils: []ToolCategory{}}
	var wg sync.WaitGroup
	wg.Go(func() { d.Runtime.Python = s.interpreters(ctx, catalog.Python) })
	wg.Go(func() { d.Runtime.NodeJS = s.interpreters(ctx, catalog.Node) })
	d.Utils = s.tools()
	d.System = s.system(ctx)
	wg.Wait()
	return Context{Data: s.summary(ctx, d), HomeDir: s.Home, Workspace: s.Workspace, Version: s.Version, Detail: d}
}

// levelsOwn returns the interpreter that an emulated level has in a family's place. Its Command is the bare program.
func (s Source) levelsOwn(ctx context.Context, family catalog.Family) (_ catalog.Runtime, found bool) {
	if !s.Level.Emulated {
		return catalog.Runtime{}, false
	}
	for _, r := range s.Catalog.List(ctx, catalog.Custom) {
		if r.StandsFor == family && r.Problem == "" {
			r.Command = r.Command[:1]
			return r, true
		}
	}
	return catalog.Runtime{}, false
}

func (s Source) interpreters(ctx context.Context, family catalog.Family) []Interpreter {
	if r, found := s.levelsOwn(ctx, family); found {
		return []Interpreter{{Version: r.Version, Bin: r.Command[0], Aliases: append([]string{r.Language}, r.Aliases...)}}
	}
	found := []Interpreter{}
	for _, r := range s.Catalog.List(ctx, family) {
		if r.Problem == "" {
			found = append(found, Interpreter{Version: r.Version, Bin: r.Command[0], Aliases: append([]string{r.Name}, r.Aliases...)})
		}
	}
	return found
}

func (s Source) summary(ctx context.Context, d Detail) string {
	var text strings.Builder
	line := func(label string, values ...string) {
		if value := strings.Join(values, ", "); value != "" {
			text.WriteString(label + ": " + value + "\n")
		}
	}
	versions := func(found []Interpreter) []string {
		var all []string
		for _, in := range found {
			all = append(all, fmt.Sprintf("%s (%s)", cmp.Or(in.Version, "unknown version"), in.Aliases[0]))
		}
		return all
	}
	line("Sandbox", strings.TrimSpace("Sandhost "+s.Version))
	line("Isolation", s.Level.Name)
	if s.Level.Emulated {
		line("Shell", "emulated, without the host's programs")
	}
	line("System", strings.TrimSpace(d.System.OS+" "+d.System.OSVersion), d.System.Arch)
	line("User", s.User)
	line("Home", s.Home)
	line("Working directory", s.Workspace)
	line("Time zone", d.System.Timezone)
	line("Ports in use", d.System.OccupiedPorts...)
	line("Python", versions(d.Runtime.Python)...)
	line("Node.js", versions(d.Runtime.NodeJS)...)
	for _, family := range []catalog.Family{catalog.Python, catalog.Node} {
		if r, found := s.levelsOwn(ctx, family); found {
			line("About "+r.Command[0], r.Description)
		}
	}
	for _, category := range d.Utils {
		var names []string
		for _, tool := range category.Tools {
			names = append(names, tool.Name)
		}
		line("Tools ("+category.Category+")", names...)
	}
	return text.String()
}
