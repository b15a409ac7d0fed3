package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/runtimes/catalog"
	"github.com/sandhost/sandhost/runtimes/local"
)

const cgroupFix = "let the server have a cgroup of its own; see docs/security.md#limits"

// Doctor reports what a server with this configuration would find on this
// machine, and how to fix what it would not.
func Doctor(ctx context.Context, cfg *config.Config) []catalog.Finding {
	findings := []catalog.Finding{
		{Name: "configuration", OK: true, Detail: cmp.Or(cfg.Path, "defaults, as there is no sandbox.toml here")},
		folderFinding("data directory", cfg.Server.DataDir), folderFinding("workspace", cfg.Sandbox.Workspace),
	}
	if err := checkStart(cfg); err != nil {
		findings[0] = catalog.Finding{Name: "configuration", Detail: err.Error()}
	}
	if findings = append(findings, examineVirtual(cfg)...); cfg.Sandbox.Isolation == config.Virtual {
		return findings // it uses none of the machine's runtimes
	} else if cfg.Sandbox.Isolation == config.None {
		findings = append(findings, examineUnconfined(cfg)...)
	} else {
		findings = append(findings, examineNamespaces(cfg)...)
	}
	return append(findings, Runtimes(cfg).Doctor(ctx)...)
}

func folderFinding(name, path string) catalog.Finding {
	switch _, err := os.Stat(path + "/."); {
	case errors.Is(err, fs.ErrNotExist):
		return catalog.Finding{Name: name, OK: true, Absent: true, Detail: path + ", which the first start makes"}
	case err != nil:
		return catalog.Finding{Name: name, Detail: fmt.Sprintf("%s: %v", path, errors.Unwrap(err))}
	}
	return catalog.Finding{Name: name, OK: true, Detail: path}
}

func treeFinding(cgroup bool) catalog.Finding {
	if cgroup {
		return catalog.Finding{Name: "process trees", OK: true, Detail: "followed by cgroup: a kill ends every descendant"}
	}
	return catalog.Finding{Name: "process trees", OK: true, Detail: "followed by session, parentage and an inherited mark"}
}

func examineUnconfined(cfg *config.Config) []catalog.Finding {
	launcher, err := local.New(local.Options{NoCgroup: !cfg.Sandbox.UseCgroup})
	if err != nil {
		return []catalog.Finding{{Name: "isolation", Detail: err.Error()}}
	}
	defer launcher.Close()
	return []catalog.Finding{
		{Name: "isolation", OK: true, Detail: "none: commands run as " + fleet.ServerUser() + ", without limits"},
		treeFinding(launcher.UsesCgroup()),
	}
}

func examineNamespaces(cfg *config.Config) []catalog.Finding {
	namespaces, err := fleet.OpenNamespaces(cfg)
	if err != nil {
		return []catalog.Finding{{Name: "isolation", Detail: err.Error()}}
	}
	defer namespaces.Close()
	if err := namespaces.Probe(); err != nil {
		return []catalog.Finding{{Name: "isolation", Detail: fleet.Unavailable(err).Error()}}
	}
	findings := []catalog.Finding{{Name: "isolation", OK: true, Detail: "namespace: a sandbox starts"}, treeFinding(namespaces.UsesCgroup())}
	for _, limit := range [][2]string{
		{"memory", "enforced by cgroup"}, {"cpu", "enforced by cgroup"}, {"processes", "enforced by the kernel"},
		{"disk", "enforced by watching, so a fast writer passes it by some megabytes"},
	} {
		finding := catalog.Finding{Name: limit[0] + " limit", OK: true, Detail: limit[1]}
		if reason := namespaces.Watched()[limit[0]]; reason != "" {
			finding.Detail, finding.Fix = fmt.Sprintf("enforced by watching, as %s", reason), cgroupFix
		}
		findings = append(findings, finding)
	}
	return findings
}
