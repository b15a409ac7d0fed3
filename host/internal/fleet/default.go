package fleet

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/workspace"
)

// addDefault adds the default sandbox. It pulls its image if that is not stored.
func (f *Fleet) addDefault(cfg *config.Config) error {
	r := defaultRecord(cfg, f.opts)
	if r.ImageName = cfg.Sandbox.Image; r.ImageName != "" {
		img, err := f.useImage(f.closing, &r, r.ownsHostFolder)
		if err != nil {
			return cfg.Errorf([]string{"sandbox", "image"}, "%w; to import or build it, start the server once without this key", err)
		}
		// What it wrote over one image would damage another, so each has a store of its own.
		r.Rooted, r.storeSuffix = true, "-"+hashToken(img.ID)[:16]
		r.project += r.storeSuffix
	}
	f.add(&member{record: r, listed: true, usedAt: time.Now()})
	return nil
}

// defaultRecord returns the record of the default sandbox, which each start makes
// anew from the [sandbox] table. The rest of the fleet treats it as any other.
func defaultRecord(cfg *config.Config, opts Options) record {
	r := record{
		ID: sandbox.DefaultID, Isolation: cfg.Sandbox.Isolation, Workspace: sandbox.UsualWorkspace, Rooted: cfg.Sandbox.RootFS != "", CreatedAt: stored.Now(),
		traits: traits{
			builtin: true, hostname: defaultHostname,
			hostFolder: cfg.Sandbox.Workspace, ownsHostFolder: cfg.Sandbox.Workspace == filepath.Join(cfg.Server.DataDir, "workspace"),
			// A private server's folder passes to whichever starts next, for any client.
			forgetsPlugins: filepath.Clean(opts.Dir) != filepath.Clean(cfg.Server.DataDir),
		},
	}
	// A folder of the operator's keeps its path, which then means the same inside and out.
	if cfg.Level().Unconfined || !r.ownsHostFolder {
		r.Workspace = r.hostFolder
		if resolved, err := makeHostFolder(r.hostFolder); err == nil { // or else starting the sandbox reports the failure
			r.Workspace = resolved
		}
	}
	// With another workspace, the default sandbox is another project.
	r.project = hashToken(r.Isolation + ":" + r.Workspace)[:16]
	return r
}

// PublicID returns the id by which any replica finds a sandbox. It differs only
// for the default sandbox, of which each replica has one.
func (f *Fleet) PublicID(id string) string {
	if id == sandbox.DefaultID && f.opts.Replica != nil {
		return stored.SandboxPrefix + f.mark() + id
	}
	return id
}

// localID undoes [Fleet.PublicID].
func (f *Fleet) localID(id string) string {
	if strings.HasSuffix(id, sandbox.DefaultID) && id == f.PublicID(sandbox.DefaultID) {
		return sandbox.DefaultID
	}
	return id
}

// makeHostFolder makes a workspace on the host, and returns its path without
// symlinks, against which grants are checked.
func makeHostFolder(name string) (string, error) {
	if err := os.MkdirAll(name, 0o755); err != nil {
		return "", fmt.Errorf("making the workspace: %w", err)
	}
	return filepath.EvalSymlinks(name)
}

// checkHostFolder refuses a workspace through which a confined sandbox would see the data directory.
func checkHostFolder(folder, dataDir string) error {
	data, _ := filepath.EvalSymlinks(dataDir) // the server has made it
	if folder == "/" || folder == data || workspace.Contains(data, folder) && !strings.HasPrefix(folder, filepath.Join(data, "workspace")) {
		return fmt.Errorf("the workspace %s would open the data directory to the sandbox; choose another with --workspace", folder)
	}
	return nil
}
