package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/runtimes"
)

// Doctor reports what a server with this configuration would find on this
// machine, and how to fix what it would not.
func Doctor(ctx context.Context, cfg *config.Config) []runtimes.Finding {
	findings := []runtimes.Finding{
		{Name: "configuration", OK: true, Detail: cmp.Or(cfg.Path, "defaults, as there is no sandbox.toml here")},
		folderFinding("data directory", cfg.Server.DataDir), folderFinding("workspace", cfg.Sandbox.Workspace),
	}
	if err := checkStart(cfg); err != nil {
		findings[0] = runtimes.Finding{Name: "configuration", Detail: err.Error()}
	}
	findings = slices.Concat(findings, examineDriver(ctx, cfg, cfg.Level()), examineTemplateLevels(ctx, cfg), ignoredSettings(cfg), examineDriverSettings(ctx, cfg))
	if cfg.Level().Emulated {
		return findings // it uses none of the machine's runtimes
	}
	return append(findings, Runtimes(cfg).Doctor(ctx)...)
}

func folderFinding(name, path string) runtimes.Finding {
	switch _, err := os.Stat(path + "/."); {
	case errors.Is(err, fs.ErrNotExist):
		return runtimes.Finding{Name: name, OK: true, Absent: true, Detail: path + ", which the first start makes"}
	case err != nil:
		return runtimes.Finding{Name: name, Detail: fmt.Sprintf("%s: %v", path, errors.Unwrap(err))}
	}
	return runtimes.Finding{Name: name, OK: true, Detail: path}
}

// examineTemplateLevels gives the verdict on each other level that a template has, if that depends on the machine.
func examineTemplateLevels(ctx context.Context, cfg *config.Config) (findings []runtimes.Finding) {
	used := map[string]bool{}
	for _, t := range sandboxKinds(cfg) {
		used[t.Isolation] = true
	}
	for _, level := range cfg.UsableLevels() {
		if used[level.Name] && level.Name != cfg.Sandbox.Isolation && !level.Emulated {
			verdict := examineDriver(ctx, cfg, level)[0]
			verdict.Name += " " + level.Name
			findings = append(findings, verdict)
		}
	}
	return findings
}

func examineDriver(ctx context.Context, cfg *config.Config, level runtimes.Level) []runtimes.Finding {
	driver, err := level.Open(ctx, offlineSettings(cfg))
	if err != nil {
		return []runtimes.Finding{{Name: "isolation", Detail: err.Error()}}
	}
	defer driver.Close()
	return driver.Doctor(ctx)
}
