package catalog

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// pip runs on the host, in the root directory. This file keeps what a sandbox
// can write out of its reach, and keeps the user's relative paths working.

// pipPathVariables hold paths that pip reads or writes.
var pipPathVariables = []string{
	"PIP_FIND_LINKS", "PIP_CONSTRAINT", "PIP_REQUIREMENT", "PIP_CONFIG_FILE", "PIP_CERT", "PIP_CLIENT_CERT", "PIP_CACHE_DIR", "PIP_LOG",
	"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE",
}

var (
	// localPackage matches what pip takes for a path, and the extras or markers after it.
	localPackage = regexp.MustCompile(`^((?:\.|[^@:;]*/).*?|[^@:;]*\.(?:whl|zip|tar|tgz|tbz|txz|tlz|tar\.\w+))(\[[^/]*\])?(\s*;[^/]*)?$`)
	fileURL      = regexp.MustCompile(`(?i)(?:^|[\s@+])file:(?://[^/]*)?([^\s#?]*)`)
)

// resolvePackages makes the paths among requirements absolute, and refuses
// those that a sandbox can change: installing a package runs its code.
func (c *Catalog) resolvePackages(packages []string) ([]string, error) {
	resolved := slices.Clone(packages)
	for i, requirement := range packages {
		var path string
		var err error
		if m := fileURL.FindStringSubmatch(requirement); m != nil {
			path, err = url.PathUnescape(m[1])
			path = filepath.Join("/", path)
		} else if m := localPackage.FindStringSubmatch(strings.TrimSpace(requirement)); m != nil {
			path, err = filepath.Abs(m[1])
			resolved[i] = path + m[2] + m[3]
		}
		if err != nil {
			return nil, fmt.Errorf("the package %s: %w", requirement, err)
		}
		// A URL of git's may end in @REVISION.
		if repository, _, _ := strings.Cut(path, "@"); path != "" && (c.untrusted(path) || c.untrusted(repository)) {
			return nil, fmt.Errorf("refusing the package %s: a sandbox can have changed it, and pip would run it on the host. Install it with pip in the sandbox", requirement)
		}
	}
	return resolved, nil
}

// absolutePipPaths resolves the relative paths in [pipPathVariables] against the current folder.
func absolutePipPaths(env environ) environ {
	for _, name := range pipPathVariables {
		words, changed := strings.Fields(env.get(name)), false
		for i, word := range words {
			if abs, err := filepath.Abs(word); err == nil && !filepath.IsAbs(word) {
				if _, err := os.Stat(abs); err == nil {
					words[i], changed = abs, true
				}
			}
		}
		if changed {
			env = env.with(name + "=" + strings.Join(words, " "))
		}
	}
	return env
}

// pipEnv returns pip's environment. An editable install may have put a workspace on Python's
// path. A sitecustomize module then takes it off again, in pip and in the Pythons that pip starts.
func (s *setup) pipEnv(ctx context.Context, minor string) (environ, error) {
	in, err := inspect(ctx, s.toolEnv, s.venvPython(minor))
	if err != nil {
		return nil, err
	}
	exposed := slices.DeleteFunc(in.Path, func(dir string) bool { return !s.untrusted(dir) })
	if len(exposed) == 0 {
		return s.toolEnv, nil
	}
	list, _ := json.Marshal(exposed) // strings always encode, and as Python reads them
	dir := filepath.Join(s.root, minor, "sandhost-pip")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	source := "import sys\nsys.path[:] = [p for p in sys.path if p not in " + string(list) + "]\n"
	return s.toolEnv.with("PYTHONPATH=" + dir), writeFile(filepath.Join(dir, "sitecustomize.py"), source, 0o644)
}
