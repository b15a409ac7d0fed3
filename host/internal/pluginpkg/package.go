// Package pluginpkg reads plugins from folders and package files, writes those
// files, and moves them through OCI registries.
//
// A package is a plain tar of FORMAT, plugin.toml and plugin.wasm, with no times
// or owners. It is not compressed, so that its bytes depend on nothing but the two files.
package pluginpkg

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/sandhost/sandhost/host/config"
)

// The files of a plugin.
const (
	ManifestFile = "plugin.toml"
	ModuleFile   = "plugin.wasm"
)

const (
	formatFile   = "FORMAT"
	formatPrefix = "sandhost-plugin "
	formatText   = formatPrefix + "1\n"

	maxManifest = 1 << 20
	maxModule   = 256 << 20
	// maxPackage leaves room for the tar's headers.
	maxPackage = maxManifest + maxModule + 1<<20
)

// ErrNotPackage says that a file does not even begin as a package does.
var ErrNotPackage = errors.New(`it is not a plugin's package, which "sandhost plugin pack" makes`)

// Package is all that a server takes from a plugin's author.
type Package struct{ Manifest, Module []byte }

// write fails only if w does.
func (p Package) write(w io.Writer) error {
	archive := tar.NewWriter(w)
	names := []string{formatFile, ManifestFile, ModuleFile}
	for i, content := range [][]byte{[]byte(formatText), p.Manifest, p.Module} {
		header := &tar.Header{Typeflag: tar.TypeReg, Name: names[i], Size: int64(len(content)), Mode: 0o644, ModTime: time.Unix(0, 0), Format: tar.FormatUSTAR}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(content); err != nil {
			return err
		}
	}
	return archive.Close()
}

// Bytes returns the package file.
func (p Package) Bytes() []byte {
	var file bytes.Buffer
	_ = p.write(&file) // a buffer takes all
	return file.Bytes()
}

// Pin returns the SHA-256 of the package file, in hex. It is the same for a folder and its package.
func (p Package) Pin() string {
	sum := sha256.New()
	_ = p.write(sum) // a hash takes all
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// Decode reads a package file.
func Decode(r io.Reader) (p Package, err error) {
	archive := tar.NewReader(r)
	next := func(name string, limit int64) ([]byte, error) {
		header, err := archive.Next()
		switch {
		case err != nil:
			return nil, fmt.Errorf("the package is damaged or cut short before %s: %w", name, err)
		case header.Name != name || header.Typeflag != tar.TypeReg:
			return nil, fmt.Errorf("the package has %.100q in place of the file %s", header.Name, name)
		case header.Size > limit:
			return nil, fmt.Errorf("the package's %s is larger than %v", name, config.Size(limit))
		}
		content := make([]byte, header.Size)
		if _, err := io.ReadFull(archive, content); err != nil {
			return nil, fmt.Errorf("the package is damaged or cut short in %s: %w", name, err)
		}
		return content, nil
	}
	format, err := next(formatFile, 100)
	version, ours := strings.CutPrefix(string(format), formatPrefix)
	if err != nil || !ours {
		return p, ErrNotPackage
	} else if string(format) != formatText {
		return p, fmt.Errorf("the package has format %q, and this Sandhost reads format 1; upgrade it", strings.TrimSpace(version))
	}
	if p.Manifest, err = next(ManifestFile, maxManifest); err != nil {
		return p, err
	}
	if p.Module, err = next(ModuleFile, maxModule); err != nil {
		return p, err
	}
	if _, err := archive.Next(); !errors.Is(err, io.EOF) {
		return p, errors.New("the package is damaged, or has more than a manifest and a module")
	}
	return p, nil
}

// Open reads a plugin's folder, or a package file.
func Open(path string) (p Package, err error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return p, fmt.Errorf("%s does not exist; the path must be a plugin's folder or package", path)
	case err != nil:
		return p, err
	case info.IsDir():
		return openFolder(path)
	case !info.Mode().IsRegular():
		return p, fmt.Errorf("%s: %w", path, ErrNotPackage)
	}
	file, err := os.Open(path)
	if err != nil {
		return p, err
	}
	defer file.Close()
	if p, err = Decode(file); err != nil {
		return p, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

func openFolder(dir string) (p Package, err error) {
	folder := os.DirFS(dir)
	read := func(name string, limit int64, advice string) ([]byte, error) {
		info, err := fs.Stat(folder, name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("%s has no %s; %s", dir, name, advice)
		case err != nil:
			return nil, fmt.Errorf("%s: %w", dir, err)
		case !info.Mode().IsRegular() || info.Size() > limit:
			return nil, fmt.Errorf("%s/%s must be a file of at most %v", dir, name, config.Size(limit))
		}
		return fs.ReadFile(folder, name)
	}
	if p.Manifest, err = read(ManifestFile, maxManifest, "the path must be a plugin's folder or package"); err != nil {
		return p, err
	}
	p.Module, err = read(ModuleFile, maxModule, `run "sandhost plugin build" on it`)
	return p, err
}
