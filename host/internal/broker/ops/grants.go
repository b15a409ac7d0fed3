package ops

import (
	"github.com/sandhost/sandhost/abi/rules"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/workspace"
)

// Every check of a grant is in this file. Package rules decides, for the fake host of unit tests too.

func maySpawn(p *broker.Plugin, family, name string) error {
	return p.Grants.CheckSpawn(p.Name, family, name)
}

func mayCall(p *broker.Plugin, plugin string) error { return p.Grants.CheckCall(p.Name, plugin) }

// mayUseFleet checks that the plugin has the grant, and that the task's caller may take the action.
func mayUseFleet(c *broker.Call, grant string, action principal.Action) error {
	if err := c.Plugin.Grants.CheckSandboxes(c.Plugin.Name, grant); err != nil {
		return err
	}
	return principal.Authorize(c.Caller, action, c.Broker.Fleet)
}

type access int

const (
	reading access = iota
	writing
)

// reach returns a filesystem that is confined to the granted folder that holds
// path, which must be free of symlinks. A grant to write includes reading,
// and a plugin's scratch folders need no grant.
func reach(c *broker.Call, path string, need access) (workspace.FS, error) {
	p, sb := c.Plugin, c.Scope.Sandbox
	if folder, files := c.Scope.ScratchOf(path); files != nil {
		if need == writing {
			// A command may have emptied /tmp. The write itself reports a failure.
			_ = files.MkdirAll(folder, 0o700)
		}
		return files.Within(folder), nil
	}
	folder, err := p.Grants.Folder(p.Name, rules.FileAccess{Path: path, Write: need == writing, Workspace: sb.Workspace, Home: sb.Home})
	if err != nil {
		return nil, err
	}
	if need == writing && folder != "/" {
		_ = c.Files().MkdirAll(folder, 0o755) // the write itself reports a failure
	}
	return c.Files().Within(folder), nil
}
