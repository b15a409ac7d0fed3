package catalog

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/workspace"
)

// Finder is the runtimes as one sandbox has them. A [Catalog] is that of a
// sandbox that sees the host as it is.
type Finder interface {
	Path() string
	List(context.Context, Family) []Runtime
	Find(ctx context.Context, family Family, name string) (Runtime, error)
	LookPath(name string) string
}

// Guest describes a sandbox with a filesystem of its own.
type Guest struct {
	FS workspace.FS
	// Before goes at the start of its PATH, and Path replaces the rest.
	Before, Path string
	// OwnSystem says that it has none of the host's programs. Its runtimes are
	// then found by their names, and never probed.
	OwnSystem bool
	// NoSockets says that its programs cannot listen, so that none is a kernel.
	NoSockets bool
	// Missing is the advice for a program that such a sandbox lacks.
	Missing string
}

// For returns the runtimes of a guest.
func (c *Catalog) For(g Guest) Finder {
	if g.OwnSystem {
		return ownSystem{guest{c, g}}
	}
	return guest{c, g}
}

type guest struct {
	*Catalog
	Guest
}

func (g guest) Path() string {
	switch {
	case g.Guest.Path != "":
		return g.Before + g.Guest.Path
	case g.OwnSystem:
		return g.Before + fallbackPath
	}
	return g.Before + g.Catalog.Path()
}

func (g guest) LookPath(name string) string {
	for _, dir := range searchPath(g.Path(), "") {
		file := path.Join(dir, name)
		if info, err := g.FS.Stat(file); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return file
		}
	}
	return ""
}

type ownSystem struct{ guest }

func (s ownSystem) List(_ context.Context, family Family) []Runtime {
	var found []Runtime
	switch family {
	case Bash:
		found = []Runtime{{Name: "bash", Command: []string{"bash"}}}
	case Node:
		found = []Runtime{{Name: "node", Command: []string{"node"}}}
	case Python:
		found = []Runtime{{Name: "python3", Aliases: []string{"python", "3"}, Command: []string{"python3"}}}
	case Kernel:
		found = []Runtime{s.pythonKernel(python{name: "python3", isDefault: true, interpreter: interpreter{HasKernel: true}})}
	}
	for i := range found {
		found[i].Family, found[i].Default = family, true
	}
	found = merge(found, s.configuredIn(family))
	for i := range found {
		r := &found[i]
		if family == Custom && r.Language == "" {
			r.Language = strings.ToLower(r.Name)
		}
		if family == Kernel && s.NoSockets {
			r.Problem = "this sandbox can run no Jupyter kernel; " + s.Missing
			continue
		}
		for _, argv := range [][]string{r.Compile, r.Command} {
			if len(argv) == 0 || strings.ContainsAny(argv[0], "/{") {
				continue
			} else if file := s.LookPath(argv[0]); file != "" {
				argv[0] = file
			} else {
				r.Problem = fmt.Sprintf("this sandbox has no %s; %s", argv[0], s.Missing)
			}
		}
	}
	return slices.Clip(found)
}

func (s ownSystem) Find(ctx context.Context, family Family, name string) (Runtime, error) {
	idx := newIndex(family, s.List(ctx, family))
	if r := idx.lookup(name); usable(r) {
		return *r, nil
	} else if r == nil && family != Custom {
		return Runtime{}, fmt.Errorf("this sandbox has no %s runtime named %.100q; %s", family, name, s.Missing)
	}
	return Runtime{}, idx.explain(name)
}
