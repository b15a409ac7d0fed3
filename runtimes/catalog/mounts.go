package catalog

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
)

// mountList is what [Catalog.Mounts] found for one layout.
type mountList struct {
	layout *layout
	mounts []runtimes.Mount
}

// Mounts returns what a confined sandbox must see of the host to run the
// runtimes and the toolchains on PATH: their code, and nothing else of a home folder. It
// starts no process, and looks again only if fresh or after a Setup.
func (c *Catalog) Mounts(fresh bool) []runtimes.Mount {
	l := c.currentLayout()
	if known := c.mounts.Load(); known != nil && known.layout == l && !fresh {
		return known.mounts
	}
	m := &mounter{Catalog: c, home: realPath(c.env.get("HOME"))}
	if c.root != "" {
		_ = os.MkdirAll(c.root, 0o755) // so that a later Setup shows; without it there is nothing to show
		m.folder(c.root)
		for minor, base := range l.bases {
			m.program(base)
			m.environment(filepath.Join(c.root, minor))
			m.environment(realPath(filepath.Join(c.root, minor)))
		}
	}
	if slices.Contains(l.dirs, join(c.pyenvRoot(), "shims")) && m.folder(c.pyenvRoot()) {
		// It would fail every pip install, by trying to write new shims.
		for _, hook := range glob(c.pyenvRoot(), "pyenv.d/exec/pip-rehash.bash") {
			m.add(runtimes.Mount{Path: hook, Text: "\n"})
		}
	}
	for _, dir := range c.serverPath {
		if workspace.Contains(m.home, realPath(dir)) {
			m.toolchain(dir)
		} else {
			m.folder(dir)
		}
		for _, name := range []string{"bash", "python3", "node", "npm"} {
			m.program(filepath.Join(dir, name))
		}
		for _, python := range glob(dir, "python3.*") {
			m.program(python)
		}
	}
	m.rustup()
	for _, node := range c.nodeCandidates(l, "") {
		m.program(node)
	}
	m.kernels(l)
	for _, r := range cloneAll(c.configured) {
		c.resolve(l, &r)
		m.command(r.Compile)
		m.command(r.Command)
	}
	for _, argv := range c.commands {
		m.command(append([]string{c.locate(l.dirs, argv[0])}, argv[1:]...))
	}
	c.mounts.Store(&mountList{l, m.found})
	return m.found
}

type mounter struct {
	*Catalog
	home         string
	found        []runtimes.Mount
	environments []string
}

func (m *mounter) add(mount runtimes.Mount) {
	if !slices.Contains(m.found, mount) {
		m.found = append(m.found, mount)
	}
}

// tooWide reports whether a folder holds more than an installation does.
func (m *mounter) tooWide(dir string) bool {
	dir = realPath(dir)
	return workspace.Contains(dir, m.home) || dir == m.home+"/.local" || slices.Contains([]string{"/tmp", "/var", "/var/tmp", "/run", "/dev", "/home", "/srv", "/mnt"}, dir)
}

// folder adds a folder or file, under its own name and its real one.
func (m *mounter) folder(name string) bool {
	if _, err := os.Stat(name); err != nil || m.untrusted(name) || m.tooWide(name) {
		return false
	}
	for _, name := range []string{realPath(name), name} {
		m.add(runtimes.Mount{Path: name, Source: name})
	}
	return true
}

// program adds the installation that a program belongs to, or else the program alone.
func (m *mounter) program(name string) {
	if !filepath.IsAbs(name) || !isExecutable(name) || m.untrusted(name) {
		return
	}
	target := realPath(name)
	if !m.installation(target) {
		m.folder(target)
	}
	if name != target && !m.installation(name) {
		m.add(runtimes.Mount{Path: name, Link: target})
	}
}

func (m *mounter) installation(program string) bool {
	bin := filepath.Dir(program)
	prefix := filepath.Dir(bin)
	installed := slices.ContainsFunc([]string{"lib", "share", "libexec", "conda-meta"}, func(name string) bool {
		_, err := os.Stat(filepath.Join(prefix, name))
		return err == nil
	})
	if filepath.Base(bin) != "bin" || !installed || !m.folder(prefix) {
		return false
	}
	m.environment(prefix)
	return true
}

// command adds a program, and the files that its arguments name.
func (m *mounter) command(argv []string) {
	for i, arg := range argv {
		if i == 0 {
			m.program(arg)
		} else if info, err := os.Stat(arg); err == nil && filepath.IsAbs(arg) && info.Mode().IsRegular() {
			// A script of an npm package needs the packages beside it.
			if project, _, inPackage := strings.Cut(arg, "/node_modules/"); inPackage {
				arg = project + "/node_modules"
			}
			m.folder(arg)
		}
	}
}

func (m *mounter) kernels(l *layout) {
	for _, dir := range m.jupyterDirs(nil) {
		for _, spec := range limit(glob(dir, "kernels/*/kernel.json")) {
			if m.folder(filepath.Dir(spec)) {
				m.command(m.readKernelspec(l, spec).Command)
			}
		}
	}
}

var (
	baseSetting     = regexp.MustCompile(`(?m)^home\s*=\s*(.*?)\s*$`)
	isolatedSetting = regexp.MustCompile(`(?mi)^(include-system-site-packages\s*=\s*)false`)
)

// environment makes pip work in a virtual environment that is read-only. There
// it installs for the user, but only if the environment is not isolated, and
// never over a package in site-packages. So the sandbox sees those packages in
// another folder, which comes after the user's on the path.
func (m *mounter) environment(prefix string) {
	settings, err := readFile(filepath.Join(prefix, "pyvenv.cfg"))
	if err != nil || slices.Contains(m.environments, prefix) {
		return
	}
	m.environments = append(m.environments, prefix)
	if base := baseSetting.FindSubmatch(settings); base != nil {
		m.program(filepath.Join(string(base[1]), "python3"))
	}
	if isolatedSetting.Match(settings) {
		m.add(runtimes.Mount{Path: filepath.Join(prefix, "pyvenv.cfg"), Text: isolatedSetting.ReplaceAllString(string(settings), "${1}true")})
	}
	for _, packages := range glob(prefix, "lib/python3*/site-packages") {
		lib := filepath.Dir(packages)
		moved := filepath.Join(lib, "base-packages")
		m.add(runtimes.Mount{Path: lib})
		m.add(runtimes.Mount{Path: moved, Source: packages})
		m.add(runtimes.Mount{Path: filepath.Join(packages, "sandhost.pth"), Text: fmt.Sprintf(
			"import site, sys; sys.flags.no_user_site or site.addsitedir(site.getusersitepackages()); site.addsitedir(%s)\n", strconv.QuoteToASCII(moved))})
	}
}

// untrusted reports whether a sandbox can change what is at a path.
func (c *Catalog) untrusted(name string) bool {
	if c.writable != nil && filepath.IsAbs(name) && c.writable(name) {
		return true
	}
	within := func(dir string) bool {
		return dir != "" && (workspace.Contains(dir, filepath.Clean(name)) || workspace.Contains(realPath(dir), realPath(name)))
	}
	return within(c.shared) && (c.root == "" || !strings.HasPrefix(name, c.root) && !strings.HasPrefix(name, realPath(c.root)))
}
