package catalog

import (
	"context"
	"path"

	"github.com/sandhost/sandhost/runtimes"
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
	// OwnSystem says that it has none of the host's programs. Its runtimes are then found on its PATH.
	OwnSystem bool
	// Prober asks those runtimes about themselves. If it is nil, they are not asked.
	Prober *Prober
	// Home is where its user's kernels are installed.
	Home string
	// NoSockets says that its programs cannot listen, so that none is a kernel.
	NoSockets bool
	// Missing is the advice for a program that such a sandbox lacks.
	Missing string
	// Interpreters returns those of a sandbox with its own system that its level provides. It may be nil.
	Interpreters func() []runtimes.Interpreter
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
