package host

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/BurntSushi/toml"
	"github.com/google/renameio/v2"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/pluginpkg"
	"github.com/sandhost/sandhost/host/internal/tomlfile"
	"github.com/sandhost/sandhost/host/internal/writable"
)

// settingsFile is a configuration that is being edited. It may not exist yet.
type settingsFile struct {
	// dir is the folder from which its paths start, and target is path without symlinks.
	path, dir, target string
	text              string
	existed           bool
	// lock keeps other installs out until it is closed.
	lock *os.File
}

func openSettings(cfg *config.Config) (f settingsFile, err error) {
	if f.path, err = settingsPath(cfg); err != nil {
		return f, err
	}
	f.dir, f.target = filepath.Dir(f.path), writable.Resolve(f.path)
	if info, err := os.Stat(f.path); err == nil && !info.Mode().IsRegular() {
		return f, fmt.Errorf("%s is not a file; name the server's with --config", f.path)
	}
	if exposed := cfg.SandboxWritable(); exposed(f.path) || exposed(filepath.Join(f.dir, installFolder)) {
		return f, fmt.Errorf("refusing to install beside %s: a sandbox can write there, so a server would refuse the plugin. Name another file with --config", f.path)
	}
	if f.lock, err = os.Open(filepath.Dir(f.target)); err != nil {
		return f, err
	}
	var text []byte
	if err = syscall.Flock(int(f.lock.Fd()), syscall.LOCK_EX); err == nil {
		text, err = os.ReadFile(f.target)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		_ = f.lock.Close() // it was only read
		return f, err
	}
	f.text, f.existed = string(text), err == nil
	return f, nil
}

// settingsPath returns the file that a reload reads.
func settingsPath(cfg *config.Config) (string, error) {
	return filepath.Abs(cmp.Or(cfg.Path, config.DefaultFile))
}

func (f settingsFile) entry(name string) (pluginpkg.Entry, error) {
	var all struct{ Plugins map[string]pluginpkg.Entry }
	if _, err := toml.Decode(f.text, &all); err != nil {
		return pluginpkg.Entry{}, fmt.Errorf("%s cannot be edited; is it saved as UTF-8? (%w)", f.path, err)
	}
	return all.Plugins[name], nil
}

func (f settingsFile) withEntry(name string, entry pluginpkg.Entry) (string, error) {
	table := []string{"plugins", name}
	text, err := tomlfile.SetString(f.text, table, "path", entry.Path, "path")
	if err == nil {
		text, err = tomlfile.SetString(text, table, "sha256", entry.SHA256, "path")
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", f.path, err)
	}
	return text, nil
}

// restore puts back what was there when the file was opened, which may be no file.
func (f settingsFile) restore() error {
	if !f.existed {
		return os.Remove(f.target)
	}
	return f.write(f.text)
}

// write replaces the file in one step, and keeps its mode and owner: it may hold a token, for the server's user alone.
func (f settingsFile) write(text string) error {
	pending, err := renameio.NewPendingFile(f.target, renameio.WithTempDir(filepath.Dir(f.target)), renameio.WithPermissions(0o644), renameio.WithExistingPermissions())
	if err != nil {
		return fmt.Errorf("writing %s: %w", f.path, err)
	}
	defer pending.Cleanup() //nolint:errcheck // it only removes the temporary file
	if info, err := os.Stat(f.target); err == nil {
		owner := info.Sys().(*syscall.Stat_t)
		if err := pending.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
			return fmt.Errorf("keeping the owner of %s: %w", f.path, err)
		}
	}
	if _, err := pending.WriteString(text); err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}
