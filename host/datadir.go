package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/runtimes/catalog"
	"github.com/sandhost/sandhost/workspace"
)

// dataFormat is the content of the data directory's FORMAT file.
const dataFormat = "sandhost-data 1"

// prepareDataDir makes the data directory or checks its format, and returns
// the folder in it for output that outgrows memory.
func prepareDataDir(dir string) (spill string, err error) {
	spill = filepath.Join(dir, "spill")
	marker := filepath.Join(dir, "FORMAT")
	format, err := os.ReadFile(marker)
	if found := strings.TrimSpace(string(format)); err == nil && found != dataFormat {
		return "", fmt.Errorf("the data directory %s has the format %.40q, and this Sandhost reads %q; upgrade it, or pass another --data-dir", dir, found, dataFormat)
	}
	fresh := errors.Is(err, fs.ErrNotExist)
	if err == nil || fresh {
		err = os.MkdirAll(spill, 0o700)
	}
	if err == nil && fresh {
		err = workspace.Replace(workspace.Disk(), marker, strings.NewReader(dataFormat+"\n"), 0o644)
	}
	if err != nil {
		return "", fmt.Errorf("preparing the data directory: %w; choose another with --data-dir", err)
	}
	return spill, nil
}

func moduleCache(cfg *config.Config) string { return filepath.Join(cfg.Server.CacheDir, "modules") }

// Setup installs ipykernel into private environments in the data directory.
func Setup(ctx context.Context, cfg *config.Config, opts catalog.SetupOptions) error {
	if _, err := prepareDataDir(cfg.Server.DataDir); err != nil {
		return err
	}
	return Runtimes(cfg).Setup(ctx, opts)
}
