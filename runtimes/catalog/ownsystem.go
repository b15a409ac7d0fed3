package catalog

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/workspace"
)

// ownSystem finds the runtimes of a sandbox that has none of the host's programs. It
// looks anew each time, so what the sandbox has just installed is found at once.
type ownSystem struct{ guest }

func (s ownSystem) List(ctx context.Context, family Family) []Runtime {
	found := s.builtIn(ctx, family)
	for i := range found {
		found[i].Family, found[i].Default = family, i == 0
	}
	found = merge(found, s.configuredIn(family))
	switch family {
	case Custom:
		found = append(found, s.interpreters()...) // last, so that an entry of sandbox.toml can take a language
	case Kernel:
		found = uniqueBy(append(found, s.kernelspecs(ctx)...), func(r Runtime) string { return strings.ToLower(r.Name) })
	}
	for i := range found {
		r := &found[i]
		if family == Custom && r.Language == "" {
			r.Language = strings.ToLower(r.Name)
		}
		if family == Kernel && s.NoSockets {
			r.Problem = "this sandbox can run no Jupyter kernel; " + s.Missing + s.otherWay(Python)
			continue
		} else if family == Node && s.NoSockets && (s.provides(Node) || s.LookPath(r.Command[0]) == "") {
			r.Problem = "this sandbox has no Node.js; " + s.Missing + s.otherWay(Node)
			continue
		}
		for _, argv := range [][]string{r.Compile, r.Command} {
			if len(argv) == 0 || strings.ContainsAny(argv[0], "/{") {
				continue
			} else if file := s.LookPath(argv[0]); file != "" {
				argv[0] = file
			} else {
				r.Problem = fmt.Sprintf("this sandbox has no %s; %s", argv[0], s.advice(argv[0]))
			}
		}
	}
	return slices.Clip(found)
}

func (s ownSystem) Find(ctx context.Context, family Family, name string) (Runtime, error) {
	idx := newIndex(family, s.List(ctx, family))
	r := idx.lookup(name)
	if !usable(r) && family != Bash && s.Prober.forget() { // the same program may answer otherwise now, as pyenv's does
		idx = newIndex(family, s.List(ctx, family))
		r = idx.lookup(name)
	}
	if usable(r) {
		return *r, nil
	} else if r == nil && family != Custom {
		return Runtime{}, fmt.Errorf("this sandbox has no %s runtime named %.100q; %s", family, name, s.Missing)
	}
	return Runtime{}, idx.explain(name)
}

// builtIn returns the runtimes of a family that need no configuration, the default one first.
func (s ownSystem) builtIn(ctx context.Context, family Family) []Runtime {
	switch family {
	case Bash:
		shells := []Runtime{{Name: "bash", Command: []string{"bash"}}}
		if s.LookPath("bash") == "" && s.LookPath("sh") != "" {
			shells = append(shells, Runtime{Name: "sh", Language: "bash", Command: []string{"sh"}})
		}
		return shells
	case Node:
		r := Runtime{Name: "node", Command: []string{"node"}, Version: s.nodeVersion(ctx)}
		if major, _, ok := strings.Cut(r.Version, "."); ok {
			r.Aliases = []string{"node" + major, major, "v" + major, r.Version, "v" + r.Version}
		}
		return []Runtime{r}
	case Python:
		in := s.python(ctx)
		return []Runtime{{Name: "python3", Aliases: pythonAliases(in), Version: in.Version, Command: []string{"python3"}}}
	case Kernel:
		in := s.python(ctx)
		r := s.pythonKernel(python{name: "python3", isDefault: true, interpreter: interpreter{Version: in.Version, Minor: in.Minor, HasKernel: true}})
		if r.Aliases = pythonAliases(in); in.Version != "" && !s.hasModule(in, "ipykernel_launcher.py") {
			r.Problem = "this sandbox's Python has no ipykernel; " + s.kernelAdvice(in)
		}
		return []Runtime{r}
	}
	return nil
}

func pythonAliases(in interpreter) []string {
	if in.Minor == "" {
		return []string{"python", "3"}
	}
	return []string{"python", "3", "python" + in.Minor, in.Minor}
}

// hasModule reports whether a file or folder is on a Python's search path.
func (s ownSystem) hasModule(in interpreter, name string) bool {
	return slices.ContainsFunc(in.Path, func(dir string) bool {
		_, err := s.FS.Stat(path.Join(dir, name))
		return err == nil
	})
}

// kernelspecs returns the kernels that are installed in Jupyter's data folders.
func (s ownSystem) kernelspecs(ctx context.Context) (kernels []Runtime) {
	dirs := []string{s.Home + "/.local", cmp.Or(s.python(ctx).Prefix, "/usr"), "/usr/local", "/usr"}
	for _, prefix := range uniqueBy(dirs, path.Clean) {
		dir, err := s.FS.OpenFile(prefix+"/share/jupyter/kernels", os.O_RDONLY, 0)
		if err != nil {
			continue
		}
		entries, _ := dir.ReadDir(maxFound) // what cannot be listed holds no kernel
		_ = dir.Close()
		for _, entry := range entries {
			folder := path.Join(prefix, "share/jupyter/kernels", entry.Name())
			kernels = append(kernels, kernelOf(folder+"/kernel.json", s.readFile, func(argv []string, _ string) []string {
				fill := strings.NewReplacer("{resource_dir}", folder, "{prefix}", prefix)
				for i := range argv {
					argv[i] = fill.Replace(argv[i])
				}
				return argv
			}))
		}
	}
	slices.SortStableFunc(kernels, func(a, b Runtime) int { return strings.Compare(a.Name, b.Name) })
	return kernels
}

// readFile reads the first maxOutput bytes of a file of the sandbox.
func (s ownSystem) readFile(name string) ([]byte, error) {
	f, _, err := workspace.OpenRegular(s.FS, name, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxOutput))
}
