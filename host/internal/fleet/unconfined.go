package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes/local"
	"github.com/sandhost/sandhost/runtimes/namespace"
	"github.com/sandhost/sandhost/workspace"
)

// maxTempPath leaves room below it for a Unix socket, whose path holds about 100 bytes.
const maxTempPath = 32

// ServerUser names the user that the server runs as.
func ServerUser() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return strconv.Itoa(os.Getuid())
}

// ServerEnv is the server's environment without its credentials, and with sandbox.env over it.
func ServerEnv(cfg *config.Config) map[string]string {
	env := sandbox.Inherit(cfg.Environ, cfg.Auth.Token)
	maps.Copy(env, cfg.Sandbox.Env)
	return env
}

// bootUnconfined starts the default sandbox at isolation "none".
func (f *Fleet) bootUnconfined(r *run, cfg *config.Config) (err error) {
	sb := r.Sandbox
	sb.FS, sb.Env, sb.User = workspace.Disk(), ServerEnv(cfg), ServerUser()
	if sb.Workspace, err = makeWorkspace(cfg); err != nil {
		return err
	}
	if sb.Home, err = filepath.EvalSymlinks(cmp.Or(sb.Env["HOME"], cfg.Home())); err != nil || !filepath.IsAbs(sb.Home) {
		sb.Home = sb.Workspace
	}
	sb.Env["HOME"], sb.Env["WORKSPACE"], sb.Env["SANDBOX_BASE_URL"] = sb.Home, sb.Workspace, f.opts.URL

	temp, err := filepath.EvalSymlinks(os.TempDir())
	if err != nil || len(temp) > maxTempPath {
		temp, _ = filepath.EvalSymlinks("/tmp") // the next step reports a failure
	}
	if sb.Scratch, err = os.MkdirTemp(temp, "sandhost-"); err != nil {
		return fmt.Errorf("making a scratch folder: %w", err)
	}
	launcher, err := local.New(local.Options{NoCgroup: !cfg.Sandbox.UseCgroup, Owner: folderIdentity(f.opts.Dir)})
	if err != nil {
		return errors.Join(err, os.Remove(sb.Scratch))
	}
	keepLoginPath(sb)
	sb.Launcher, r.machine = launcher, unconfined{sb}
	f.opts.Log.Warn(`isolation is "none": commands run as this user, with all of its access; use a container or VM as the boundary`, "user", sb.User)
	return nil
}

// folderIdentity returns text that no other folder on this machine has, whatever
// container it is seen from. It is "" if the folder cannot be read.
func folderIdentity(dir string) string {
	var info syscall.Stat_t
	if syscall.Stat(dir, &info) != nil {
		return ""
	}
	return fmt.Sprintf("%d %d %s", info.Dev, info.Ino, dir)
}

// makeWorkspace returns the default sandbox's folder on the host. Grants are
// checked against paths without symlinks.
func makeWorkspace(cfg *config.Config) (string, error) {
	if err := os.MkdirAll(cfg.Sandbox.Workspace, 0o755); err != nil {
		return "", fmt.Errorf("making the workspace: %w", err)
	}
	return filepath.EvalSymlinks(cfg.Sandbox.Workspace)
}

var errUnconfined = abi.Errorf(abi.CodeUnsupported, `named sandboxes and snapshots need isolation, and this server has "none"; start it with --isolation namespace or virtual, or use a template that has isolation = "virtual"`)

// unconfined implements [machine].
type unconfined struct{ *sandbox.Sandbox }

func (unconfined) Done() <-chan struct{}         { return nil }
func (unconfined) Hold() (namespace.Held, error) { return namespace.Held{}, errUnconfined }
func (unconfined) DiskUsed() int64               { return 0 }
func (unconfined) OwnsSocket(uint64) bool        { return false }
func (u unconfined) Close() error                { return errors.Join(u.Launcher.Close(), os.RemoveAll(u.Scratch)) }
