package catalog

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
)

// maxPrograms bounds those that are shown one by one from a folder on PATH.
const maxPrograms = 128

// codeFolders are where a toolchain or version manager keeps its programs, beside
// its folder on PATH. Its settings and credentials lie next to them, and are not shown.
var codeFolders = []string{"bin", "lib", "lib64", "libexec", "include", "share", "versions", "version", "installs", "pyvenv.cfg"}

// toolchain adds what the programs in a PATH folder under the server's home need to run.
func (m *mounter) toolchain(dir string) {
	prefix := filepath.Dir(dir)
	switch base := filepath.Base(dir); {
	case dir == join(m.pyenvRoot(), "shims"), dir == join(m.pyenvRoot(), "bin"): // shown whole, if it is in use
	case m.tooWide(dir):
	case base != "bin" && base != "shims" || m.tooWide(prefix), m.inProject(prefix), m.inProject(filepath.Dir(realPath(dir))):
		m.loosePrograms(dir)
	case m.folder(dir):
		m.codeBeside(prefix)
		m.linkedPrograms(dir)
	}
}

// inProject reports whether dir is in a checkout of the user's. A toolchain or a version manager may
// be installed with git too. A home folder that is a checkout says nothing of the folders in it.
func (m *mounter) inProject(dir string) bool {
	for at := dir; at != m.home && workspace.Contains(m.home, at); at = filepath.Dir(at) {
		if isGoOrJava(at) || holds(at, "shims") || at != dir && (holds(at, "nvm.sh") || holds(at, "versions")) {
			return false
		} else if holds(at, ".git") {
			// An installation inside a checkout, such as a virtual environment, has its libraries beside it.
			return at == dir || !holds(dir, "pyvenv.cfg") && !holds(dir, "lib")
		}
	}
	return false
}

func isGoOrJava(dir string) bool {
	return holds(dir, "pkg/tool") && holds(dir, "VERSION") || holds(dir, "release") && holds(dir, "lib/modules")
}

func holds(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

// codeBeside adds the parts of an installation that hold its code.
func (m *mounter) codeBeside(prefix string) {
	switch {
	case isGoOrJava(prefix): // they need all of theirs
		m.folder(prefix)
	case !m.inProject(realPath(prefix)):
		for _, name := range codeFolders {
			m.folder(filepath.Join(prefix, name))
		}
	}
}

// linkedPrograms adds the targets of a folder's symlinks, with their installations.
func (m *mounter) linkedPrograms(dir string) {
	for _, name := range m.programsIn(dir) {
		if target := realPath(name); filepath.Dir(target) != realPath(dir) {
			m.linkTarget(target)
		}
	}
}

func (m *mounter) linkTarget(target string) {
	if !workspace.Contains(m.home, target) {
		return // it is the system's, or not the user's to show
	}
	if prefix := filepath.Dir(filepath.Dir(target)); filepath.Base(filepath.Dir(target)) == "bin" && !m.tooWide(prefix) {
		m.codeBeside(prefix)
	}
	m.folder(target)
}

// loosePrograms adds, one by one, the compiled and the installed programs of a folder such as
// ~/bin or ~/.local/bin. The user's own scripts there may hold secrets, and stay hidden.
func (m *mounter) loosePrograms(dir string) {
	for _, name := range m.programsIn(dir) {
		target := realPath(name)
		if filepath.Dir(target) == realPath(dir) {
			if isCompiled(name) {
				m.add(runtimes.Mount{Path: name, Source: target})
			}
		} else if prefix := filepath.Dir(filepath.Dir(target)); isCompiled(target) ||
			filepath.Base(filepath.Dir(target)) == "bin" && !m.tooWide(prefix) && !m.inProject(prefix) {
			m.linkTarget(target)
			m.add(runtimes.Mount{Path: name, Link: target})
		}
	}
}

func (m *mounter) programsIn(dir string) []string {
	names := slices.DeleteFunc(glob(dir, "*"), func(name string) bool { return !isExecutable(name) || m.untrusted(name) })
	return names[:min(len(names), maxPrograms)]
}

func isCompiled(program string) bool {
	f, err := os.Open(program)
	if err != nil {
		return false
	}
	defer f.Close()
	var magic [4]byte
	_, err = io.ReadFull(f, magic[:])
	return err == nil && bytes.Equal(magic[:], []byte("\x7fELF"))
}

// rustupHome returns where the rustup on the server's PATH has its toolchains, or "".
func (c *Catalog) rustupHome() string {
	dir := c.env.dir("RUSTUP_HOME", ".rustup")
	if _, err := os.Stat(join(dir, "toolchains")); err != nil || c.untrusted(dir) || c.locate(c.serverPath, "rustup") == "" {
		return ""
	}
	return dir
}

// rustup adds the toolchains that cargo and rustc stand for.
func (m *mounter) rustup() {
	for _, name := range []string{"toolchains", "settings.toml"} {
		if dir := m.rustupHome(); dir != "" {
			m.folder(filepath.Join(dir, name))
		}
	}
}

// ToolchainEnv returns the variables by which the toolchains of [Catalog.Mounts]
// find their files in a sandbox, whose home folder is not the server's.
func (c *Catalog) ToolchainEnv() map[string]string {
	if dir := c.rustupHome(); dir != "" {
		return map[string]string{"RUSTUP_HOME": dir}
	}
	return nil
}
