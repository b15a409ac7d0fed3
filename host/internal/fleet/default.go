package fleet

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/workspace"
)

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
