// Package rules enforces what a plugin.toml declares: grants, the shape of a
// handler's input, and the types of settings.
//
// The server and the fake host of unit tests both call it, so they agree. Like
// the PDK it imports only the standard library, since "sandhost plugin new"
// copies it into a folder that must build without a network. No plugin's module
// links it.
package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

// Grants lists what a plugin may do. All else is denied.
type Grants struct {
	// Spawn holds names of runtimes or of their families, "family:runtime", or "*".
	Spawn []string `toml:"spawn" json:"spawn,omitempty"`
	// Read and Write hold folders: absolute, or starting with $WORKSPACE or $HOME.
	Read  []string `toml:"read" json:"read,omitempty"`
	Write []string `toml:"write" json:"write,omitempty"`
	// Call holds names of plugins, or "*".
	Call []string `toml:"call" json:"call,omitempty"`
	// Sandboxes holds any of [ReadSandboxes], [EnterSandboxes] and [ManageSandboxes].
	Sandboxes []string `toml:"sandboxes" json:"sandboxes,omitempty"`
}

// What a plugin may do with named sandboxes and snapshots.
const (
	ReadSandboxes   = "read"
	EnterSandboxes  = "enter"
	ManageSandboxes = "manage"
)

func denied(plugin, action, what string) error {
	return abi.Errorf(abi.CodeDenied, "plugin %q may not %s %q; that needs grants.%[2]s in its plugin.toml, not narrowed by sandbox.toml", plugin, action, what)
}

// CheckSpawn fails with [abi.CodeDenied] unless the plugin may start a runtime.
func (g Grants) CheckSpawn(plugin, family, runtime string) error {
	for _, grant := range g.Spawn {
		if grant == "*" || grant != "" && (grant == family || grant == runtime || grant == family+":"+runtime) {
			return nil
		}
	}
	return denied(plugin, "spawn", cmp.Or(runtime, family))
}

// CheckCall fails with [abi.CodeDenied] unless the plugin may call the plugin callee.
func (g Grants) CheckCall(plugin, callee string) error {
	if slices.Contains(g.Call, "*") || slices.Contains(g.Call, callee) {
		return nil
	}
	return denied(plugin, "call", callee)
}

// CheckSandboxes fails with [abi.CodeDenied] unless the plugin has that entry of [Grants.Sandboxes].
func (g Grants) CheckSandboxes(plugin, grant string) error {
	if slices.Contains(g.Sandboxes, grant) {
		return nil
	}
	return abi.Errorf(abi.CodeDenied, "plugin %q may not %s sandboxes; that needs %[2]q under grants.sandboxes in its plugin.toml, not narrowed by sandbox.toml", plugin, grant)
}

// FileAccess is a read or write that a plugin asks for.
type FileAccess struct {
	// Path is absolute, clean and free of symlinks.
	Path  string
	Write bool
	// Workspace and Home are the sandbox's values of $WORKSPACE and $HOME.
	Workspace, Home string
}

// Folder returns the granted folder that allows an access, or fails with
// [abi.CodeDenied]. A grant to write includes reading.
//
// It returns the widest such folder, so that a narrower one can itself be
// created. A granted folder's symlinks are not resolved, or a command could
// point the grant elsewhere.
func (g Grants) Folder(plugin string, access FileAccess) (string, error) {
	action, folders := "write", g.Write
	if !access.Write {
		action, folders = "read", slices.Concat(g.Write, g.Read)
	}
	widest := ""
	for _, folder := range folders {
		folder = strings.NewReplacer("$WORKSPACE", access.Workspace, "$HOME", access.Home).Replace(folder)
		holds := folder == "/" || access.Path == folder || strings.HasPrefix(access.Path, folder+"/")
		if holds && (widest == "" || len(folder) < len(widest)) {
			widest = folder
		}
	}
	if widest == "" {
		return "", denied(plugin, action, access.Path)
	}
	return widest, nil
}
