package catalog

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"os"
	"path/filepath"

	"github.com/sandhost/sandhost/runtimes"
)

// browserStamp is a copy of the lock file, written once its packages are installed.
const browserStamp = "installed.json"

var (
	//go:embed browser/package.json
	browserPackage []byte
	//go:embed browser/package-lock.json
	browserLock []byte
)

// BrowserMounts shows [Options.BrowserTools] to a confined sandbox. It is JavaScript alone, so it suits any image.
func (c *Catalog) BrowserMounts() []runtimes.Mount {
	folder := c.browser
	if !filepath.IsAbs(folder) || c.untrusted(folder) {
		return nil
	}
	return []runtimes.Mount{{Path: runtimes.Scratch + "/browser", Source: folder}}
}

// installBrowserTools installs the pinned packages. A failure is only told, since all else works without them.
func (s *setup) installBrowserTools(ctx context.Context) {
	folder, npm := s.browser, s.locate(s.serverPath, "npm")
	if stamp, _ := os.ReadFile(filepath.Join(folder, browserStamp)); bytes.Equal(stamp, browserLock) {
		s.say("browser: %s already has playwright-core", folder)
		return
	} else if npm == "" {
		s.say("browser: skipped, as npm is not on PATH")
		return
	}
	s.say("browser: installing playwright-core in %s", folder)
	err := cmp.Or(writeFile(filepath.Join(folder, "package.json"), string(browserPackage), 0o644),
		writeFile(filepath.Join(folder, "package-lock.json"), string(browserLock), 0o644))
	if err == nil {
		err = s.step(ctx, s.toolEnv, npm, "ci", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund")
	}
	if err == nil {
		err = writeFile(filepath.Join(folder, browserStamp), string(browserLock), 0o644)
	}
	if err != nil {
		s.say("browser: not set up, so /v1/browser will not work: %v", err)
	}
}
