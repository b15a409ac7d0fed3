package host

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/writable"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
)

// checkStart finds what is wrong with running a server on these settings, on this machine and as this user.
func checkStart(cfg *config.Config) error {
	if err := cfg.CheckTrust(); err != nil {
		return err
	}
	if program, err := os.Executable(); err == nil {
		if err := cfg.CheckProgram(program); err != nil {
			return err
		}
	}
	_, badHooks := cfg.StrictHooks()
	return errors.Join(badHooks, checkTeamsHaveAuth(cfg), checkWorkspaceHidden(cfg), checkHostNetwork(cfg), checkMounts(cfg))
}

// checkTeamsHaveAuth refuses teams on a server where anyone is the operator.
func checkTeamsHaveAuth(cfg *config.Config) error {
	if len(cfg.Teams) == 0 || cfg.Auth.Enabled() {
		return nil
	}
	return errors.New("refusing [teams] without authentication: whoever sent no key would be the operator. Start the server with AUTH_TOKEN or JWT_PUBLIC_KEY set")
}

// checkWorkspaceHidden refuses teams if their sandboxes would see the operator's workspace among the system's folders.
func checkWorkspaceHidden(cfg *config.Config) error {
	if len(cfg.Teams) == 0 || !slices.ContainsFunc(cfg.UsableLevels(), func(l runtimes.Level) bool { return l.Mounts && !l.Unconfined }) {
		return nil
	}
	for _, folder := range runtimes.SystemFolders {
		if workspace.Contains(writable.Resolve(folder), writable.Resolve(cfg.Sandbox.Workspace)) {
			return fmt.Errorf("refusing [teams] with the workspace %s: every sandbox without an image can read %s. Choose another with --workspace", cfg.Sandbox.Workspace, folder)
		}
	}
	return nil
}

// checkHostNetwork refuses a sandbox that could pass for a local client. Only root runs
// sandboxes as another user, which is what tells their connections from a client's for certain.
func checkHostNetwork(cfg *config.Config) error {
	possible := slices.ContainsFunc(cfg.UsableLevels(), func(l runtimes.Level) bool { return l.HostNetwork })
	if !possible || !cfg.UsesHostNetwork() || cfg.Auth.Enabled() || os.Geteuid() == 0 {
		return nil
	}
	return errors.New(`refusing the network mode "host" without a token: a sandbox on the host's network could pass for a client of this server. ` +
		"Start the server with AUTH_TOKEN or JWT_PUBLIC_KEY set, or choose another mode")
}

// checkMounts refuses a mount or root filesystem that is missing, with which no sandbox would start.
func checkMounts(cfg *config.Config) error {
	check := func(table []string, rootFS string, mounts []string) (err error) {
		for _, mount := range mounts {
			if _, failed := os.Stat(mount); failed != nil {
				err = errors.Join(err, cfg.Errorf(append(table, "mounts"), "a mount is missing: %w", failed))
			}
		}
		if _, failed := os.Stat(rootFS + "/."); rootFS != "" && failed != nil {
			err = errors.Join(err, cfg.Errorf(append(table, "rootfs"), "the folder %s is missing: %w", rootFS, errors.Unwrap(failed)))
		}
		return err
	}
	err := check([]string{"sandbox"}, cfg.Sandbox.RootFS, cfg.Sandbox.Mounts)
	for _, name := range slices.Sorted(maps.Keys(cfg.Templates)) {
		err = errors.Join(err, check([]string{"templates", name}, cfg.Templates[name].RootFS, cfg.Templates[name].Mounts))
	}
	return err
}

// trustWarnings tells how the server treats what it has been given inside a workspace.
func trustWarnings(cfg *config.Config) (warnings []string) {
	if cfg.Level().Unconfined {
		return nil
	}
	writable := cfg.SandboxWritable()
	if cfg.Path != "" && writable(cfg.Path) {
		warnings = append(warnings, fmt.Sprintf("%s is in the workspace, so it will be refused once it has changed; keep it elsewhere", cfg.Path))
	}
	for _, dir := range filepath.SplitList(cfg.Getenv("PATH")) {
		if filepath.IsAbs(dir) && writable(dir) {
			warnings = append(warnings, fmt.Sprintf("%s is in the workspace of this server or an earlier one, so it is left out of PATH", dir))
		}
	}
	return warnings
}
