package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/internal/writable"
)

// A confined sandbox writes to its workspace, so the server takes no settings,
// plugins, keys or programs from there. The next server may have other flags,
// and so each one records its workspace where the others will look.

// recordFolder holds those records, in the state directory and in the data directory.
const recordFolder = "writable"

// recordDirs returns the places for records that this configuration knows of.
// The first two are written to. The first is "" without a home folder.
func (c *Config) recordDirs() []string {
	dirs := []string{
		c.standard("XDG_STATE_HOME", ".local/state"), c.Server.DataDir,
		c.standard("XDG_DATA_HOME", ".local/share"), c.absolute(c.Getenv("SANDHOST_DATA_DIR"), ""),
	}
	for i, dir := range dirs {
		if dir != "" {
			dirs[i] = filepath.Join(dir, recordFolder)
		}
	}
	return dirs
}

func (c *Config) readRecords() (err error) {
	dirs := slices.DeleteFunc(c.recordDirs(), func(dir string) bool { return dir == "" })
	c.recorded, err = writable.Read(slices.Compact(slices.Sorted(slices.Values(dirs)))...)
	return err
}

// workspaceFolder describes the workspace. A file that the operator has named may be
// in it: if no sandbox has had the folder yet, the operator wrote what it now holds.
func (c *Config) workspaceFolder() writable.Folder {
	f := writable.NewFolder(c.Sandbox.Workspace, c.Server.DataDir, c.Server.CacheDir)
	if c.fileNamed && !c.fileHasSecret && len(writable.Set{f}.Holding(c.Path)) > 0 {
		f.Pinned = map[string]string{c.Path: c.fileSum}
	}
	return f
}

// hasSecret must be called while c holds only what the file said. Such a file is never
// pinned, as the mask over it goes when an editor replaces it.
func (c *Config) hasSecret() bool {
	secrets := slices.Clone(c.Sandbox.Network.Secrets)
	for _, t := range c.Templates {
		secrets = append(secrets, t.Network.Secrets...)
	}
	return c.Auth.Token != "" || c.Cluster.Secret != "" || slices.ContainsFunc(secrets, func(s Secret) bool { return s.ValueEnv == "" })
}

// ownFolders returns the folders that this server's confined sandboxes can write to.
func (c *Config) ownFolders() (folders writable.Set) {
	if !c.Level().Unconfined && c.Sandbox.Workspace != "" {
		folders = append(folders, c.workspaceFolder())
	}
	for _, name := range []string{"sandboxes", "snapshots", "private"} {
		if c.Server.DataDir != "" {
			folders = append(folders, writable.NewFolder(filepath.Join(c.Server.DataDir, name)))
		}
	}
	return folders
}

// SandboxWritable returns a function that reports whether a confined sandbox, of
// this server or an earlier one, can have changed what is at an absolute path.
func (c *Config) SandboxWritable() func(path string) bool {
	folders := slices.Concat(c.recorded, c.ownFolders())
	return func(path string) bool { return len(folders.Holding(path)) > 0 }
}

// RecordWorkspace tells later servers that a confined sandbox has had the workspace.
// It must be called before that sandbox runs anything.
func (c *Config) RecordWorkspace() error {
	if c.Level().Unconfined {
		return nil
	}
	folder, dirs, exposed := c.workspaceFolder(), c.recordDirs(), c.SandboxWritable()
	inState := errors.New("there is no state directory")
	if state := dirs[0]; state != "" && !exposed(state) {
		inState = writable.Save(state, folder)
	}
	// One record will do: a service often has no home that it can write to, and a
	// server must start on a full data disk, so that sandboxes can be deleted.
	inData := writable.Save(dirs[1], folder)
	if errors.Is(inState, writable.ErrFull) {
		return fmt.Errorf("recording the workspace: %w", inState)
	} else if inData != nil && inState != nil {
		return fmt.Errorf("recording the workspace: %w", inData)
	}
	return nil
}

// CheckTrust refuses settings that have the server rely on a file which a sandbox can have written.
// [Load] has done so already; this is for a Config that was changed afterwards.
func (c *Config) CheckTrust() error {
	if err := c.readRecords(); err != nil {
		return err
	}
	own := c.ownFolders()
	// A file that nobody has named must not clear itself by switching the isolation off.
	given := cmp.Or(c.flags.Workspace, c.Getenv("WORKSPACE")) != ""
	if level, _ := c.levels.Find(cmp.Or(c.flags.Isolation, strings.TrimSpace(c.Getenv("SANDHOST_ISOLATION")))); given && !level.Unconfined {
		if err := c.checkFile(slices.Concat(c.recorded, writable.Set{c.workspaceFolder()})); err != nil {
			return err
		}
	}
	return c.checkPaths(own)
}

// checkFile refuses the configuration file if one of the folders holds it, unless it is as it was pinned.
func (c *Config) checkFile(folders writable.Set) error {
	if c.Path == "" {
		return nil
	}
	holding := slices.DeleteFunc(slices.Concat(folders.Holding(c.Path), folders.Holding(c.realPath)), func(f writable.Folder) bool {
		return c.fileNamed && f.Pinned[c.Path] == c.fileSum
	})
	return refusal("the configuration", c.Path, holding, "Read it, move it out of there and name it with --config; --config "+os.DevNull+" starts without it")
}

// checkPaths checks every path of the settings against the recorded folders, and own, which sandboxes can write to now.
func (c *Config) checkPaths(own writable.Set) (err error) {
	all := slices.Concat(c.recorded, own)
	if err := c.checkFile(all); err != nil {
		return err // the rest is only what that file says
	}
	const advice = "Keep it elsewhere"
	contents := func(what string, paths ...string) {
		for _, path := range paths {
			if path == "" {
				continue
			} else if failed := refusal(what, path, all.Holding(path), advice); failed != nil {
				err = errors.Join(err, failed)
				return
			}
		}
	}
	// Only sandboxes read what is in these, but a symlink in their place would show any folder of the host.
	place := func(what, path string) {
		err = errors.Join(err, refusal(what, path, slices.Concat(c.recorded.Redirecting(path), own.Above(path)), advice))
	}
	contents("the data directory", c.Server.DataDir)
	contents("the cache directory", c.Server.CacheDir)
	contents("server.tls_cert", c.Server.TLSCert)
	contents("server.tls_key", c.Server.TLSKey)
	contents("server.audit_log", c.Server.AuditLog)
	contents("sandbox.rootfs", c.Sandbox.RootFS)
	err = errors.Join(err, refusal("the workspace", c.Sandbox.Workspace, all.Redirecting(c.Sandbox.Workspace), "Give its real path"))
	for _, mount := range c.Sandbox.Mounts {
		place("an entry of sandbox.mounts", mount)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Templates)) {
		contents("templates."+name+".rootfs", c.Templates[name].RootFS)
		for _, mount := range c.Templates[name].Mounts {
			place("an entry of templates."+name+".mounts", mount)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Plugins)) {
		if p := c.Plugins[name]; p.Path != "" && (p.Enabled == nil || *p.Enabled) {
			contents("the plugin "+name, p.Path, filepath.Join(p.Path, "plugin.toml"), filepath.Join(p.Path, "plugin.wasm"))
		}
	}
	// A WASI module itself is pinned by its sha256.
	for _, name := range slices.Sorted(maps.Keys(c.Virtual.Modules)) {
		for _, folder := range slices.Sorted(maps.Values(c.Virtual.Modules[name].Folders)) {
			place("a folder of virtual.modules."+name, folder)
		}
	}
	return err
}

// CheckProgram refuses a server whose own binary its sandbox could replace.
func (c *Config) CheckProgram(path string) error {
	return refusal("the server's program", path, c.ownFolders().Holding(path), "Install it elsewhere, or choose another workspace")
}

// CheckTokenFile refuses a client's token file that a sandbox can have written, or pointed at another file.
func CheckTokenFile(path string, environ []string) error {
	c := &Config{Environ: environ}
	if err := c.readRecords(); err != nil {
		return err
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	return refusal("the token file", path, c.recorded.Holding(path), "Keep it elsewhere")
}

// refusal explains why a path is not used, or returns nil if no folder holds it.
func refusal(what, path string, holding writable.Set, advice string) error {
	if len(holding) == 0 {
		return nil
	}
	var records []string
	for _, f := range holding {
		if f.Record == "" {
			return fmt.Errorf("refusing %s, %s: it is in the workspace %s or reached through it, where a sandbox can write. %s", what, path, f.Path, advice)
		}
		records = append(records, f.Record)
	}
	return fmt.Errorf("refusing %s, %s: it is in the workspace %s or reached through it, where a sandbox could write. %s. "+
		"To trust that folder again, stop its servers, check what is in it, and delete %s",
		what, path, holding[0].Path, advice, strings.Join(slices.Compact(slices.Sorted(slices.Values(records))), " and "))
}
