package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/host/internal/trust"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/catalog"
)

// bootLocked has the sandbox's driver start a machine, from its memory if it is paused on disk,
// and connects that to the network and the tenant. m.mu must be held.
func (f *Fleet) bootLocked(m *member, cfg *settings, t config.Template) (*run, error) {
	level := cfg.levelOf(&m.record)
	driver, err := f.drivers.get(f.closing, level)
	if err != nil {
		return nil, err
	}
	sys, err := f.systemOf(&m.record, t)
	if err != nil {
		return nil, err
	}
	spec, err := f.bootSpec(&m.record, cfg, level, t, sys)
	if err != nil {
		return nil, err
	}
	sb := &sandbox.Sandbox{ID: m.ID, Team: m.Team, Template: m.Template, Level: level, MaxProcesses: cfg.Limits.Processes}
	r := &run{Sandbox: sb, limits: spec.Limits, rootFS: t.RootFS, startedAt: stored.Now(), stopped: make(chan struct{}), detach: func() {}}
	if spec.Port != 0 {
		r.gate = f.gate(m)
	}
	f.openTimeline(&m.record, r)
	if level.Emulated {
		network := &emulatedNetwork{tenant: f.tenant, port: spec.Port, sandbox: sb, gate: r.gate}
		spec.HTTP, r.detach = network, network.close
	} else {
		sb.Slots = f.opts.Processes.For(m.ID)
	}
	certificates := &trust.Store{Sandbox: sb, OwnSystem: sys.image != nil, ServerEnv: sandbox.Inherit(cfg.Environ, "")}
	spec.Mounts = certificates.WithMounts(spec.Mounts)
	saved := m.saved
	if level.Memory && !m.bare {
		f.markRunning(&m.record)
	}
	var restored runtimes.Restored
	if saved == nil {
		if sb.Machine, err = driver.Boot(f.closing, spec); err != nil {
			return nil, err
		}
	} else {
		if err := f.voidMemoryLocked(m); err != nil {
			return nil, err
		}
		defer f.removeMemoryDir(f.paths.beside(&m.record, usedMemoryDir))
		if restored, err = f.restoreMachineLocked(m, r, driver, spec, saved); err != nil {
			// A passing failure, in which no process has run, leaves the sandbox paused.
			if !errors.Is(err, runtimes.ErrCannotRestore) && f.undoVoidLocked(m) == nil {
				return nil, err
			}
			return f.bootWithoutMemoryLocked(m, cfg, t, err)
		}
		sb.Machine = restored
	}
	view := sb.Machine.View()
	sb.FS, sb.User, sb.Home, sb.Workspace, sb.Scratch = view.FS, view.User, view.Home, view.Workspace, view.Scratch
	if level.Unconfined {
		sb.Env = cfg.unconfinedEnv(sb, f.opts.URL)
	} else {
		ownSystem := level.Emulated || sys.image != nil
		if sb.Env = cfg.confinedEnv(sb, sys, f.opts.URL, spec.Port); !ownSystem {
			maps.Copy(sb.Env, cfg.runtimes.ToolchainEnv())
		}
		maps.Copy(sb.Env, t.Env)
		maps.Copy(sb.Env, m.Env)
		sb.Guest = &catalog.Guest{
			FS: sb.FS, Home: sb.Home, Before: sys.userPrograms(), Path: sb.Env["PATH"], OwnSystem: ownSystem, NoSockets: level.Emulated, Missing: level.MissingProgram,
			Interpreters: view.Interpreters,
		}
		if sys.image != nil {
			sb.Guest.Prober = &catalog.Prober{Run: sb.Run}
		}
	}
	for name, value := range view.Env {
		sb.Env[name] = cmp.Or(sb.Env[name], value)
	}
	f.startTrust(r, certificates)
	if len(view.Listeners) > 0 {
		r.detach = f.serveNetwork(r, view)
	} else if spec.Port == 0 && !level.Unconfined {
		f.onHostNetwork.Store(r, nil)
	}
	f.openWriters(m.ID, &r.Writers, r.FS)
	if restored != nil {
		if err := f.restoreTenantLocked(m, r, restored, saved); err != nil {
			f.closeRun(r)
			return f.bootWithoutMemoryLocked(m, cfg, t, err)
		}
	}
	return r, nil
}

// bootWithoutMemoryLocked starts the files of a sandbox whose image was of no use. m.mu must be held.
func (f *Fleet) bootWithoutMemoryLocked(m *member, cfg *settings, t config.Template, why error) (*run, error) {
	f.opts.Log.Warn("a sandbox starts without its memory", "sandbox", m.ID, "error", why)
	if !errors.Is(why, runtimes.ErrCannotRestore) {
		why = errCannotRestore(why)
	}
	f.setSavedLocked(m, nil)
	f.setHintLocked(m, why.Error()+onlyFiles)
	return f.bootLocked(m, cfg, t)
}

// bootSpec describes a sandbox to its driver, and makes the folders that the driver expects.
func (f *Fleet) bootSpec(r *record, cfg *settings, level runtimes.Level, t config.Template, sys system) (spec runtimes.BootSpec, err error) {
	if err := cfg.checkLevel(level, t); err != nil {
		return spec, err
	}
	spec = runtimes.BootSpec{
		Hostname: cmp.Or(r.hostname, r.ID), Store: f.paths.store(r), Image: sys.image, Home: sys.home(), Workspace: r.Workspace,
		CountShared: r.ownsHostFolder, Limits: t.MachineLimits(), Mounts: f.mounts(*r, sys),
	}
	if r.bare {
		spec.Home, spec.Workspace = "/", "/"
	}
	if r.hostFolder != "" {
		if spec.Shared, err = makeHostFolder(r.hostFolder); err != nil {
			return spec, err
		}
	}
	if level.Unconfined {
		spec.Home = cmp.Or(ServerEnv(cfg.Config)["HOME"], cfg.Home())
		return spec, nil
	}
	if spec.Shared != "" {
		if err := checkHostFolder(spec.Shared, cfg.Server.DataDir); err != nil {
			return spec, err
		}
	}
	spec.Layers = f.snapshots.Folders(r.Base)
	if t.Network.Mode != config.HostNetwork {
		spec.Port = f.opts.Port
	}
	needed := []string{t.RootFS}
	if level.Mounts {
		needed = slices.Concat(t.Mounts, needed)
	}
	for _, name := range needed {
		if _, err := os.Stat(name); name != "" && err != nil {
			return spec, fmt.Errorf("a mount or rootfs of sandbox.toml is missing: %w", err)
		}
	}
	return spec, os.MkdirAll(f.paths.sandbox(r.ID), 0o700)
}

// mounts returns a function that lists what a sandbox sees of the host, beyond the system's folders.
func (f *Fleet) mounts(r record, sys system) func(fresh bool) []runtimes.Mount {
	var profile []runtimes.Mount
	if t, _ := f.settings.Load().template(&r); !r.bare { // starting the sandbox reports a template that is gone
		profile = sys.profile(cmp.Or(r.Env["PATH"], t.Env["PATH"]))
	}
	return func(fresh bool) []runtimes.Mount {
		cfg, mounts := f.settings.Load(), profile
		if !r.Rooted {
			mounts = cfg.runtimes.OfTeam(r.Team).Mounts(fresh)
		}
		mounts = slices.Clip(mounts)
		if !r.bare {
			mounts = append(mounts, cfg.runtimes.BrowserMounts()...)
		}
		for _, name := range slices.Concat(cfg.Sandbox.Mounts, cfg.Templates[r.Template].Mounts) {
			mounts = append(mounts, runtimes.Mount{Path: name, Source: name})
		}
		return mounts
	}
}
