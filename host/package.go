package host

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/google/renameio/v2"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/pluginpkg"
)

// ErrNotPackage is among the errors of [OpenPackage] for a file of another kind.
var ErrNotPackage = pluginpkg.ErrNotPackage

// Package is a plugin's manifest and module, both checked.
type Package struct {
	// Info describes it as its manifest does.
	Info  PluginInfo
	files pluginpkg.Package
}

func newPackage(files pluginpkg.Package, source string) (*Package, error) {
	var p broker.Plugin
	if err := fillPlugin(&p, files, source, ""); err != nil {
		return nil, err
	}
	p.Name, p.Grants = p.Manifest.Name, p.Manifest.Grants
	return &Package{Info: describePlugin(p, source), files: files}, nil
}

// OpenPackage reads a plugin's folder or package file.
func OpenPackage(path string) (*Package, error) {
	files, err := pluginpkg.Open(path)
	if err != nil {
		return nil, err
	}
	return newPackage(files, path)
}

// FetchPackage reads source if there is such a file or folder, and otherwise pulls it from the registry that it names.
func FetchPackage(ctx context.Context, cfg *config.Config, source string) (*Package, error) {
	if _, err := os.Lstat(source); err == nil {
		if err := cfg.CheckPluginSource(source); err != nil {
			return nil, err
		}
		return OpenPackage(source)
	} else if !pluginpkg.IsReference(source) {
		return nil, fmt.Errorf(`%q is neither a file nor a name in a registry, such as "registry.example.com/team/hello:1.0"`, source)
	}
	files, err := pluginpkg.Pull(ctx, cfg, source)
	if err != nil {
		return nil, err
	}
	return newPackage(files, source)
}

// Files returns the plugin.toml and plugin.wasm.
func (p *Package) Files() (manifest, module []byte) { return p.files.Manifest, p.files.Module }

var notInFileName = regexp.MustCompile(`[^A-Za-z0-9._+-]`)

// Title is the plugin's name and version, fit for a file's name.
func (p *Package) Title() string {
	if p.Info.Version == "" {
		return p.Info.Name
	}
	return fmt.Sprintf("%s-%.40s", p.Info.Name, notInFileName.ReplaceAllString(p.Info.Version, "_"))
}

// Save writes the package file in one step, as a server may be watching it.
func (p *Package) Save(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file; name the file to write", path)
	}
	err := renameio.WriteFile(path, p.files.Bytes(), 0o644, renameio.WithTempDir(filepath.Dir(path)), renameio.IgnoreUmask())
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

// Push stores the package in a registry, and returns its name by digest.
func (p *Package) Push(ctx context.Context, cfg *config.Config, reference string) (string, error) {
	return pluginpkg.Push(ctx, cfg, p.files, reference)
}
