package host

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes/catalog"
	"github.com/sandhost/sandhost/runtimes/local"
	"github.com/sandhost/sandhost/workspace"
)

// maxTempPath leaves room below it for a Unix socket, whose path holds about 100 bytes.
const maxTempPath = 32

// openSandbox prepares the default sandbox.
func openSandbox(cfg *config.Config, url string, log *slog.Logger) (*sandbox.Sandbox, error) {
	if err := os.MkdirAll(cfg.Sandbox.Workspace, 0o755); err != nil {
		return nil, fmt.Errorf("making the workspace: %w", err)
	}
	sb := &sandbox.Sandbox{ID: "default", FS: workspace.Disk(), MaxProcesses: cfg.Limits.Processes, Env: sandboxEnv(cfg)}
	// Grants are checked against paths without symlinks.
	var err error
	if sb.Workspace, err = filepath.EvalSymlinks(cfg.Sandbox.Workspace); err != nil {
		return nil, fmt.Errorf("opening the workspace: %w", err)
	}
	if sb.Home, err = filepath.EvalSymlinks(cmp.Or(sb.Env["HOME"], cfg.Home())); err != nil || !filepath.IsAbs(sb.Home) {
		sb.Home = sb.Workspace
	}
	sb.Env["HOME"], sb.Env["WORKSPACE"], sb.Env["SANDBOX_BASE_URL"] = sb.Home, sb.Workspace, url

	temp, err := filepath.EvalSymlinks(os.TempDir())
	if err != nil || len(temp) > maxTempPath {
		temp, _ = filepath.EvalSymlinks("/tmp") // the next step reports a failure
	}
	if sb.Scratch, err = os.MkdirTemp(temp, "sandhost-"); err != nil {
		return nil, fmt.Errorf("making a scratch folder: %w", err)
	}
	launcher, err := local.New(local.Options{NoCgroup: !cfg.Sandbox.UseCgroup})
	if err != nil {
		_ = os.Remove(sb.Scratch)
		return nil, err
	}
	sb.Launcher = launcher
	log.Warn(`isolation is "none": commands run as this user, with all of its access; use a container or VM as the boundary`, "user", userName())
	if !launcher.UsesCgroup() {
		log.Info("no cgroup is in use: a process that leaves its session and clears its environment can outlive a kill")
	}
	return sb, nil
}

func closeSandbox(sb *sandbox.Sandbox) {
	_ = sb.Launcher.Close() // nothing can be done about either at this point
	_ = os.RemoveAll(sb.Scratch)
}

func sandboxEnv(cfg *config.Config) map[string]string {
	env := sandbox.Inherit(cfg.Environ, cfg.Auth.Token)
	maps.Copy(env, cfg.Sandbox.Env)
	return env
}

// Runtimes returns the interpreters that a server with this configuration uses.
func Runtimes(cfg *config.Config) *catalog.Catalog {
	opts := catalog.Options{DataDir: cfg.Server.DataDir, PythonVersion: cfg.Sandbox.PythonVersion}
	for name, value := range sandboxEnv(cfg) {
		opts.Env = append(opts.Env, name+"="+value)
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Runtimes)) {
		r := cfg.Runtimes[name]
		runtime := catalog.Runtime{
			Name: name, Family: cmp.Or(catalog.Family(r.Family), catalog.Custom), Aliases: r.Aliases, Description: r.Description,
			Command: r.Command, Compile: r.Compile, Env: r.Env, Language: strings.ToLower(r.Language),
		}
		if r.Extension != "" {
			runtime.Extension = "." + strings.TrimPrefix(r.Extension, ".")
		}
		opts.Configured = append(opts.Configured, runtime)
	}
	return catalog.New(opts)
}
