package config

import (
	"cmp"
	"path/filepath"
)

// BrowserTools returns the folder of the npm packages with which the browser plugin drives Chromium.
func (c *Config) BrowserTools() string {
	return cmp.Or(c.absolute(c.Getenv("SANDHOST_BROWSER_TOOLS"), ""), filepath.Join(c.Server.DataDir, "browser"))
}
