package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/host/internal/writable"
)

// A confined sandbox writes to its workspace, so the server takes no settings,
// plugins, keys or programs from there. The next server may have other flags,
// and so each one records its workspace where the others will look.

// recordFolder holds those records, in the state directory and in the data directory.
const recordFolder = "writable"

// The default state and data directories, under a home folder.
const (
	defaultState = ".local/state"
	defaultData  = ".local/share"
)

// The user database. Tests replace it, to keep out of real home folders.
var userByName, userByID = user.Lookup, user.LookupId

// recordsIn returns the folders for records in the given directories, without repeats.
func recordsIn(dirs ...string) (found []string) {
	for _, dir := range dirs {
		if records := filepath.Join(dir, recordFolder); filepath.IsAbs(dir) && !slices.Contains(found, records) {
			found = append(found, records)
		}
	}
	return found
}

// homes returns the home folders of the users whose sandboxes may have written the
// configuration: this one, the one behind sudo, and the owners of the file and its folder.
func (c *Config) homes() []string {
	homes := []string{c.Home(), c.Getenv("SUDO_HOME")}
	add := func(u *user.User, err error) {
		if err == nil {
			homes = append(homes, u.HomeDir)
		}
	}
	if name := c.Getenv("SUDO_USER"); name != "" {
		add(userByName(name))
	}
	if c.Path != "" {
		for _, path := range []string{c.Path, filepath.Dir(c.Path), c.realPath, filepath.Dir(c.realPath)} {
			if info, err := os.Lstat(path); err == nil {
				add(userByID(strconv.FormatUint(uint64(info.Sys().(*syscall.Stat_t).Uid), 10)))
			}
		}
	}
	return homes
}

func (c *Config) readRecords() (err error) {
	dirs := []string{
		c.standard("XDG_STATE_HOME", defaultState), c.standard("XDG_DATA_HOME", defaultData),
		c.Server.DataDir, c.absolute(c.Getenv("SANDHOST_DATA_DIR"), ""),
	}
	for _, home := range c.homes() {
		dirs = append(dirs, underHome(home, defaultState), underHome(home, defaultData))
	}
	c.recorded, err = writable.Read(recordsIn(dirs...)...)
	return err
}

// underHome returns our folder in one of a home folder's, or "" if there is no home folder.
func underHome(home, dir string) string {
	if home == "" {
		return ""
	}
	return filepath.Join(home, dir, "sandhost")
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
	for _, p := range c.Plugins {
		for _, value := range p.Config {
			if list, _ := value.([]any); len(list) > 0 { // a filter's strings to mask are such a list, under whichever key
				return true
			}
		}
	}
	return c.Auth.Token != "" || c.Cluster.Secret != "" || slices.ContainsFunc(secrets, func(s Secret) bool { return s.ValueEnv == "" })
}

// ownFolders returns the folders that this server's confined sandboxes can write to.
func (c *Config) ownFolders() (folders writable.Set) {
	if !c.Level().Unconfined && c.Sandbox.Workspace != "" {
		folders = append(folders, c.workspaceFolder())
	}
	for _, name := range []string{"sandboxes", "snapshots", "images", "private"} {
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
	folder, exposed, saved := c.workspaceFolder(), c.SandboxWritable(), false
	// The default place too, since the next command may have other XDG variables, or none.
	for _, dir := range recordsIn(c.standard("XDG_STATE_HOME", defaultState), underHome(c.Home(), defaultState)) {
		if exposed(dir) {
			continue
		}
		err := writable.Save(dir, folder)
		if errors.Is(err, writable.ErrFull) {
			return fmt.Errorf("recording the workspace: %w", err)
		}
		saved = saved || err == nil
	}
	// One record will do: a service often has no home that it can write to, and a
	// server must start on a full data disk, so that sandboxes can be deleted.
	if err := writable.Save(filepath.Join(c.Server.DataDir, recordFolder), folder); err != nil && !saved {
		return fmt.Errorf("recording the workspace: %w", err)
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
	// An implicit ./sandbox.toml must not escape this check by setting isolation none.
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
	// A mount's content is harmless, but a symlink in its path could expose any host folder.
	place := func(what, path string) {
		err = errors.Join(err, refusal(what, path, slices.Concat(c.recorded.Redirecting(path), own.Above(path)), advice))
	}
	contents("the data directory", c.Server.DataDir)
	contents("the cache directory", c.Server.CacheDir)
	contents("server.tls_cert", c.Server.TLSCert)
	contents("server.tls_key", c.Server.TLSKey)
	contents("the place of the keys", c.Auth.keysPath())
	contents("server.audit_log", c.Server.AuditLog)
	contents("sandbox.rootfs", c.Sandbox.RootFS)
	contents("sandbox.runsc", c.Sandbox.Runsc)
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
	contents("virtual.python_packages", c.Virtual.PythonPackages)
	if v := c.Virtual; !isURL(v.PythonSource) {
		contents("virtual.python_source", v.PythonSource)
	}
	if v := c.Virtual; !isURL(v.JavaScriptSource) {
		contents("virtual.javascript_source", v.JavaScriptSource)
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
			return fmt.Errorf("refusing %s at %s: it is inside, or reached through, the workspace %s, which this server's sandbox can write to. %s", what, path, f.Path, advice)
		}
		records = append(records, f.Record)
	}
	return fmt.Errorf("refusing %s at %s: it is inside, or reached through, the workspace %s, which an earlier sandbox could write to. %s. "+
		"To trust that folder again, stop its servers, check what is in it, and delete %s",
		what, path, holding[0].Path, advice, strings.Join(slices.Compact(slices.Sorted(slices.Values(records))), " and "))
}
