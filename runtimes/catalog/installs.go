package catalog

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
)

// oldestOffPath is the oldest Python worth offering to set up. An older one is
// listed only if it is on PATH.
const oldestOffPath = "3.8"

// usualMinors are the versions that clients ask for by name, and so the ones
// that Setup handles unasked.
func usualMinors() []string { return []string{"3.10", "3.11", "3.12"} }

// installedPythons maps minor versions to their interpreters, the best first:
// the one on PATH, then those of version managers. It starts no process.
func (c *Catalog) installedPythons(pathDirs []string) map[string][]string {
	installed := make(map[string][]string)
	add := func(minor, path string) {
		if isExecutable(path) && !c.untrusted(path) && !slices.Contains(installed[minor], path) {
			installed[minor] = limit(append(installed[minor], path))
		}
	}
	for _, dir := range pathDirs {
		for _, path := range glob(dir, "python3.*") {
			if m := pythonCommand.FindStringSubmatch(filepath.Base(path)); m != nil {
				add(m[1], c.locate(pathDirs, m[0]))
			}
		}
	}

	const each = "*/bin/python3.*"
	uv := cmp.Or(c.env.get("UV_PYTHON_INSTALL_DIR"), join(c.env.dir("XDG_DATA_HOME", ".local/share"), "uv/python"))
	paths := slices.Concat(glob(join(c.pyenvRoot(), "versions"), each), glob(uv, each))
	for _, root := range c.condaRoots() {
		paths = slices.Concat(paths, glob(root, "bin/python3.*"), glob(root, "envs/"+each))
	}
	for _, path := range paths {
		if m := pythonCommand.FindStringSubmatch(filepath.Base(path)); m != nil && compareVersions(m[1], oldestOffPath) >= 0 {
			add(m[1], path)
		}
	}
	return installed
}

func (c *Catalog) condaRoots() []string {
	roots := []string{c.env.get("CONDA_PREFIX"), c.env.get("MAMBA_ROOT_PREFIX"), join(c.systemDir, "opt/conda")}
	if exe := c.env.get("CONDA_EXE"); exe != "" {
		roots = append(roots, filepath.Dir(filepath.Dir(exe)))
	}
	for _, name := range []string{".conda", "miniconda3", "miniforge3", "mambaforge", "anaconda3", "micromamba", ".local/share/mamba"} {
		roots = append(roots, join(c.env.get("HOME"), name))
	}
	return roots
}

func sortedMinors(installed map[string][]string) []string {
	return limit(slices.SortedFunc(maps.Keys(installed), compareVersions))
}

// setupHint is the command that sets up a version. An empty minor means the default.
func setupHint(minor string) string {
	if minor == "" || slices.Contains(usualMinors(), minor) {
		return "run `sandhost setup`"
	}
	return "run `sandhost setup --python " + minor + "`"
}

func installPythonHint(minor string) string {
	if minor == "" {
		return "install Python 3 (apt-get install python3 python3-venv, or brew install python)"
	}
	return "install it (uv python install " + minor + ", pyenv install " + minor + ", or your system's python" + minor + " package)"
}
