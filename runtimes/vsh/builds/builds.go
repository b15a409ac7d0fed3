// Package builds installs the WASI builds of CPython and QuickJS that give the virtual shell its languages.
//
//	python := builds.Copy{Build: builds.Python, Dir: dir}
//	if err := python.Install(ctx); err != nil { ... }
//	shell, err := vsh.New(vsh.Options{Python: python.Module()})
package builds

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh"
)

// Build is a release of an interpreter, as its makers publish it.
type Build struct {
	Name, Version, URL string
	// SHA256 is the hash of the file at URL.
	SHA256 string
	// names are words, one of which the module's name has in an archive with several modules.
	names []string
}

// The pinned builds.
var (
	Python = Build{
		Name: "CPython", Version: "3.12.0", names: []string{"python"},
		URL:    "https://github.com/vmware-labs/webassembly-language-runtimes/releases/download/python%2F3.12.0%2B20231211-040d5a6/python-3.12.0.wasm",
		SHA256: "e5dc5a398b07b54ea8fdb503bf68fb583d533f10ec3f930963e02b9505f7a763",
	}
	JavaScript = Build{
		Name: "QuickJS", Version: "0.17.0", names: []string{"qjs", "quickjs"},
		URL:    "https://github.com/quickjs-ng/quickjs/releases/download/v0.17.0/qjs-wasi-reactor.wasm",
		SHA256: "1a4e0bce82f2faed14f5e2620174e3daf33e161bad75ce955ceeaca1f7c82572",
	}
)

// ErrNotInstalled is the cause of the error of a module that [Copy.Install] has not fetched.
var ErrNotInstalled = errors.New("is not installed")

// Copy is a build in a folder of this machine.
type Copy struct {
	Build Build
	// Dir holds the copies of any number of builds. No sandbox may write to it.
	Dir string
	// Source takes the place of the makers' URL. It is a mirror's URL, to which the file's name is added if
	// it ends in a slash, or the path of a file or folder. A file is a module, or a zip or tar.gz archive with one.
	Source string
	// SHA256 takes the place of the pinned hash. Without it, a download must be the pinned build, and a local file may be any.
	SHA256 string
}

// What a copy's folder holds. Only a build with a separate standard library has libraryDir, and only a pinned one versionFile.
const (
	format                              = "1"
	moduleFile, libraryDir, versionFile = "module.wasm", "lib", "version"
)

// IsURL reports whether a [Copy.Source] is fetched over the network.
func IsURL(source string) bool {
	return strings.HasPrefix(source, "https://") || strings.HasPrefix(source, "http://")
}

// From returns the URL or path that [Copy.Install] reads.
func (c Copy) From() string {
	if IsURL(c.Source) && strings.HasSuffix(c.Source, "/") {
		return c.Source + path.Base(c.Build.URL)
	}
	return cmp.Or(c.Source, c.Build.URL)
}

// wantedHash returns the hash that the source must have, or "" if it may have any.
func (c Copy) wantedHash() string {
	if c.SHA256 == "" && IsURL(c.From()) {
		return c.Build.SHA256
	}
	return strings.ToLower(c.SHA256)
}

// folder is named after the hash that the copy must have, or else its path, so a change of either needs a new install.
func (c Copy) folder() string {
	identity := cmp.Or(c.wantedHash(), c.From())
	sum := sha256.Sum256([]byte(identity))
	return filepath.Join(c.Dir, format, fmt.Sprintf("%s-%x", strings.ToLower(c.Build.Name), sum[:8]))
}

func (c Copy) installed() bool {
	_, err := os.Stat(filepath.Join(c.folder(), moduleFile))
	return err == nil
}

// Check returns the version, if the copy is of the pinned build. It fails if [Copy.Module] would have nothing to run.
func (c Copy) Check() (version string, _ error) {
	if c.installed() {
		data, _ := os.ReadFile(filepath.Join(c.folder(), versionFile)) // another build has none
		return string(data), nil
	} else if IsURL(c.From()) {
		return "", fmt.Errorf("%s's WASI build %w", c.Build.Name, ErrNotInstalled)
	}
	if _, err := os.Stat(c.Source); err != nil {
		return "", fmt.Errorf("%s's WASI build %w: %w", c.Build.Name, ErrNotInstalled, err)
	}
	return "", nil
}

// Module returns the copy for [vsh.Options]. At its first use, it installs a local Source if need be; it never downloads.
func (c Copy) Module() *vsh.Module {
	return &vsh.Module{Name: c.Build.Name, Locate: func() (string, map[string]string, error) {
		_, err := c.Check()
		if err == nil && !c.installed() {
			err = c.Install(context.Background())
		}
		folders, library := map[string]string{}, filepath.Join(c.folder(), libraryDir)
		if _, missing := os.Stat(library); missing == nil {
			folders[vsh.PythonLibrary] = library
		}
		return filepath.Join(c.folder(), moduleFile), folders, err
	}}
}

// Install fetches the build, checks it and unpacks it, whole or not at all. It reads a
// local Source anew each time, and downloads only what is not there yet.
func (c Copy) Install(ctx context.Context) error {
	if c.installed() && IsURL(c.From()) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(c.folder()), 0o755); err != nil {
		return err
	}
	work, err := os.MkdirTemp(filepath.Dir(c.folder()), ".install-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	draft := filepath.Join(work, "draft")
	if err := c.assemble(ctx, work, draft); err != nil {
		return fmt.Errorf("%s: %w", Redact(c.From()), err)
	}
	return c.replace(draft, filepath.Join(work, "old"))
}

// assemble makes the copy's folder at draft.
func (c Copy) assemble(ctx context.Context, work, draft string) error {
	files, sum, err := c.open(ctx, work)
	if err != nil {
		return err
	}
	wanted := c.wantedHash()
	wrongHash := fmt.Errorf("its SHA-256 is %s, not %s", cmp.Or(sum, "unknown, as it is a folder"), wanted)
	verified := wanted == "" || sum == wanted
	module, library, err := c.Build.find(files)
	if err != nil && !verified {
		return wrongHash
	} else if err != nil {
		return err
	}
	if err := os.Mkdir(draft, 0o755); err != nil {
		return err
	}
	moduleSum, err := copyModule(files, module, filepath.Join(draft, moduleFile))
	switch {
	case !verified && moduleSum != wanted: // an archive may have packed the right module anew
		return wrongHash
	case err != nil:
		return err
	case moduleSum == c.Build.SHA256:
		return os.WriteFile(filepath.Join(draft, versionFile), []byte(c.Build.Version), 0o644)
	case c.libraryBesideSource() != "":
		return copyLibrary(os.DirFS(c.libraryBesideSource()), ".", filepath.Join(draft, libraryDir))
	case library == "":
		return nil
	case !verified && sum != "":
		return wrongHash // the module's hash says nothing of the library
	}
	return copyLibrary(files, library, filepath.Join(draft, libraryDir))
}

// replace puts draft in the copy's place, unless the same is there already, which a server may have open.
func (c Copy) replace(draft, old string) error {
	if sameFiles(os.DirFS(draft), os.DirFS(c.folder())) {
		return nil
	}
	if err := os.Rename(c.folder(), old); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(draft, c.folder()); err != nil && !c.installed() { // or another install has just won
		return err
	}
	return nil
}
