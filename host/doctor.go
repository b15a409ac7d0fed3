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
	findings = slices.Concat(findings, examineDriver(ctx, cfg), ignoredSettings(cfg), examineDriverSettings(ctx, cfg))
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

func examineDriver(ctx context.Context, cfg *config.Config) []runtimes.Finding {
	driver, err := cfg.Level().Open(ctx, offlineSettings(cfg))
	if err != nil {
		return []runtimes.Finding{{Name: "isolation", Detail: err.Error()}}
	}
	defer driver.Close()
	return driver.Doctor(ctx)
}
