package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/workspace"
)

// Every check of a grant is in this file.

func (g *generation) denied(action, what, list string) error {
	return abi.Errorf(abi.CodeDenied, "plugin %q may not %s %q; that needs grants.%s in its plugin.toml, not narrowed by sandbox.toml", g.Name, action, what, list)
}

func (g *generation) maySpawn(family, name string) error {
	for _, grant := range g.Grants.Spawn {
		if grant == "*" || grant != "" && (grant == family || grant == name || grant == family+":"+name) {
			return nil
		}
	}
	return g.denied("spawn", cmp.Or(name, family), "spawn")
}

func (g *generation) mayCall(plugin string) error {
	if slices.Contains(g.Grants.Call, "*") || slices.Contains(g.Grants.Call, plugin) {
		return nil
	}
	return g.denied("call", plugin, "call")
}

// mayUseFleet checks that the plugin has the grant, and that the task's caller may take the action.
func (t *task) mayUseFleet(grant string, action principal.Action) error {
	g := t.generation
	if !slices.Contains(g.Grants.Sandboxes, grant) {
		return abi.Errorf(abi.CodeDenied, "plugin %q may not %s sandboxes; that needs %[2]q under grants.sandboxes in its plugin.toml, not narrowed by sandbox.toml", g.Name, grant)
	}
	return principal.Authorize(t.caller, action, g.broker.Fleet)
}

type access int

const (
	reading access = iota
	writing
)

// reach returns a filesystem that is confined to the granted folder that holds
// path, which must be free of symlinks. Leave to write includes leave to read,
// and a plugin's scratch folders need no grant.
func (t *task) reach(path string, need access) (workspace.FS, error) {
	s, g := t.scope, t.generation
	sb := s.sandbox
	if rest, ok := strings.CutPrefix(path, sb.Scratch+"/"); ok {
		name, _, _ := strings.Cut(rest, "/")
		s.mu.Lock()
		_, own := s.scratches[sb.Scratch+"/"+name]
		s.mu.Unlock()
		if own {
			if need == writing {
				// A command may have emptied /tmp. The write itself reports a failure.
				_ = sb.FS.MkdirAll(sb.Scratch+"/"+name, 0o700)
			}
			return sb.FS.Within(sb.Scratch + "/" + name), nil
		}
	}
	folders := g.Grants.Write
	if need == reading {
		folders = slices.Concat(folders, g.Grants.Read)
	}
	// The widest folder is used, so that a narrower one can itself be created.
	// A granted folder is not resolved, or a command could point it elsewhere.
	widest := ""
	for _, folder := range folders {
		folder = strings.NewReplacer("$WORKSPACE", sb.Workspace, "$HOME", sb.Home).Replace(folder)
		if workspace.Contains(folder, path) && (widest == "" || len(folder) < len(widest)) {
			widest = folder
		}
	}
	switch {
	case widest != "":
		if need == writing && widest != "/" {
			_ = sb.FS.MkdirAll(widest, 0o755) // the write itself reports a failure
		}
		return sb.FS.Within(widest), nil
	case need == writing:
		return nil, g.denied("write", path, "write")
	}
	return nil, g.denied("read", path, "read")
}
