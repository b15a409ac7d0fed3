package config

import (
	"path/filepath"
	"slices"
)

// CheckPluginSource refuses a plugin's folder or package that a sandbox can have written.
// Compiling such a folder would run the sandbox's code as the operator, and
// packing or installing it would get it past the server's own refusal.
func (c *Config) CheckPluginSource(path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	folders := slices.Concat(c.recorded, c.ownFolders())
	for _, file := range []string{path, filepath.Join(path, "plugin.toml"), filepath.Join(path, "plugin.wasm")} {
		if err := refusal("the plugin", file, folders.Holding(file), "Read it, and copy it out of there"); err != nil {
			return err
		}
	}
	return nil
}

// CheckPluginSource is [Config.CheckPluginSource] for a command that reads no settings.
func CheckPluginSource(path string, environ []string) error {
	manifest, err := filepath.Abs(filepath.Join(path, "plugin.toml"))
	if err != nil {
		return err
	}
	// The records of the folder's owner count too, as those of a configuration's owner do.
	c := &Config{Environ: environ, Path: manifest, realPath: manifest}
	if err := c.readRecords(); err != nil {
		return err
	}
	return c.CheckPluginSource(path)
}

// Locate returns the absolute form of a path that is written in a configuration in dir.
func (c *Config) Locate(path, dir string) string { return c.absolute(path, dir) }
