package sandboxinfo

import (
	"bytes"
	"cmp"
	"context"
	_ "embed" // for the scripts
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/runtimes/catalog"
)

const (
	packagesTimeout = 30 * time.Second
	// maxPackages bounds the lines under one heading.
	maxPackages = 2000
)

var (
	//go:embed packages.py
	pythonScript string
	//go:embed packages.js
	nodeScript string
)

// inventory is what either script prints, as JSON on its last line.
type inventory struct {
	Global    []installed `json:"global"`
	Workspace []installed `json:"workspace"`
}

type installed struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// PythonPackages lists what the default Python can import, as "  - name==version"
// lines under a heading. It does not need pip.
func (s Source) PythonPackages(ctx context.Context) (string, error) {
	inv, version, err := s.inventory(ctx, catalog.Python, "-c", pythonScript)
	if err != nil {
		return "", fmt.Errorf("listing Python packages: %w", err)
	}
	return section("Python "+version+" packages", "==", inv.Global), nil
}

// NodePackages lists the default Node's global packages and the workspace's, as
// "  - name@version" lines under two headings. It does not need npm.
func (s Source) NodePackages(ctx context.Context) (string, error) {
	inv, version, err := s.inventory(ctx, catalog.Node, "-e", nodeScript, "--", s.Workspace)
	if err != nil {
		return "", fmt.Errorf("listing Node.js packages: %w", err)
	}
	return section("Node.js "+version+" global packages", "@", inv.Global) + "\n" +
		section("Workspace packages", "@", inv.Workspace), nil
}

func (s Source) defaultRuntime(ctx context.Context, family catalog.Family) (catalog.Runtime, error) {
	if r, found := s.levelsOwn(ctx, family); found {
		return r, nil
	}
	if s.Level.Emulated {
		return catalog.Runtime{}, fmt.Errorf("a %s sandbox cannot run the host's %s; use isolation %q", s.Level.Name, family, s.Level.Alternative)
	}
	return s.Catalog.Find(ctx, family, "")
}

func (s Source) inventory(ctx context.Context, family catalog.Family, args ...string) (inv inventory, version string, err error) {
	ctx, cancel := context.WithTimeout(ctx, packagesTimeout)
	defer cancel()
	r, err := s.defaultRuntime(ctx, family)
	if err != nil {
		return inv, "", err
	}
	stdout, err := s.Run(ctx, slices.Concat(r.Command, args))
	if err != nil {
		return inv, "", fmt.Errorf("running %s: %w", r.Command[0], err)
	}
	// A start-up hook may have printed something first.
	stdout = bytes.TrimSpace(stdout)
	if err := json.Unmarshal(stdout[bytes.LastIndexByte(stdout, '\n')+1:], &inv); err != nil {
		return inv, "", fmt.Errorf("reading the answer of %s: %w", r.Command[0], err)
	}
	return inv, r.Version, nil
}

// section formats packages by name. Of two with one name it keeps the first,
// which is the one that an import would find.
func section(heading, separator string, packages []installed) string {
	key := func(p installed) string { return strings.ToLower(p.Name) }
	slices.SortStableFunc(packages, func(a, b installed) int { return cmp.Compare(key(a), key(b)) })
	packages = slices.CompactFunc(packages, func(a, b installed) bool { return key(a) == key(b) })

	lines := []string{fmt.Sprintf("%s (%d):", heading, len(packages))}
	for _, p := range packages[:min(len(packages), maxPackages)] {
		lines = append(lines, "  - "+p.Name+separator+cmp.Or(p.Version, "unknown"))
	}
	if len(packages) > maxPackages {
		lines = append(lines, fmt.Sprintf("  and %d more", len(packages)-maxPackages))
	}
	return strings.Join(lines, "\n") + "\n"
}
