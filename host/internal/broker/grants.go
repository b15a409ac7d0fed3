package broker

import (
	"strings"

	"github.com/sandhost/sandhost/abi/rules"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/workspace"
)

// Every check of a grant is in this file. Package rules decides, for the fake host of unit tests too.

func (g *generation) maySpawn(family, name string) error {
	return g.Grants.CheckSpawn(g.Name, family, name)
}

func (g *generation) mayCall(plugin string) error { return g.Grants.CheckCall(g.Name, plugin) }

// mayUseFleet checks that the plugin has the grant, and that the task's caller may take the action.
func (t *task) mayUseFleet(grant string, action principal.Action) error {
	g := t.generation
	if err := g.Grants.CheckSandboxes(g.Name, grant); err != nil {
		return err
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
	folder, err := g.Grants.Folder(g.Name, rules.FileAccess{Path: path, Write: need == writing, Workspace: sb.Workspace, Home: sb.Home})
	if err != nil {
		return nil, err
	}
	if need == writing && folder != "/" {
		_ = sb.FS.MkdirAll(folder, 0o755) // the write itself reports a failure
	}
	return sb.FS.Within(folder), nil
}
