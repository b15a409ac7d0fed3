package fleet

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes/catalog"
	"github.com/sandhost/sandhost/runtimes/namespace"
	"github.com/sandhost/sandhost/runtimes/virtual"
	"github.com/sandhost/sandhost/runtimes/vsh"
	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/workspace"
)

// NoCPULimit says why isolation "virtual" leaves that limit unenforced.
const NoCPULimit = `isolation "virtual" runs commands on the server's own threads`

// virtualMachine implements [machine]. It works on the sandbox's store as the
// kernel's overlay would, so it has nothing to write back.
type virtualMachine struct {
	space        workspace.Space
	root, shared *workspace.Stack
	// skipped is what a snapshot leaves out.
	skipped []string
}

func (*virtualMachine) Done() <-chan struct{}  { return nil }
func (*virtualMachine) OwnsSocket(uint64) bool { return false }
func (v *virtualMachine) DiskUsed() int64      { return v.space.Used() }

func (v *virtualMachine) Hold() (namespace.Held, error) {
	held := namespace.Held{MountPoints: slices.Clone(v.skipped), Release: v.space.Hold()}
	if v.shared != nil {
		held.Shared = v.shared.Top()
	}
	return held, nil
}

func (v *virtualMachine) Close() error {
	for _, stack := range []*workspace.Stack{v.root, v.shared} {
		if stack != nil {
			stack.Close()
		}
	}
	return nil
}

func (f *Fleet) bootVirtual(r *run, m *member, t config.Template) error {
	if m.Rooted || t.Network.Mode == config.HostNetwork {
		return abi.Errorf(abi.CodeConflict, `a rootfs and the network mode "host" need isolation "namespace", and the sandbox has "virtual"`)
	}
	v, sb := new(virtualMachine), r.Sandbox
	files, err := f.openVirtualFiles(v, m)
	if err != nil {
		return errors.Join(err, v.Close())
	}
	for _, folder := range []string{namespace.Scratch, home, m.Workspace, "/tmp"} {
		_ = files.MkdirAll(folder, 0o755) // what a sandbox has done to its folders is no reason to lock it out
	}
	v.space.Limit, v.space.Option = r.limits.Disk, "limits.disk of the sandbox"

	gate := f.gate(m)
	way := &virtualNetwork{fleet: f, sandbox: sb, gate: gate}
	o := f.virtual
	// Time and output are for the plugins to bound, and a terminal may live for days.
	o.Limits.Time, o.Limits.Output, o.Limits.Commands, o.Limits.LoopIterations = -1, -1, -1, -1
	o.Limits.Pool = &command.Pool{Memory: r.limits.Memory, Processes: int64(r.limits.Processes), Options: o.Limits.Pool.Options}
	o.FS, o.Dir, o.Network = files, "/", &vsh.Network{DangerouslyAllowAll: true, MaxResponseBytes: -1, Transport: way} // the gate decides
	shell, err := vsh.New(o)
	if err != nil {
		return errors.Join(err, v.Close())
	}
	sb.Launcher, sb.FS, sb.Home, sb.Workspace, sb.Scratch, sb.User = virtual.Launcher{Shell: shell}, shell.View(), home, m.Workspace, namespace.Scratch, "user"
	sb.Env = f.confinedEnv(sb, f.settings.Load().Config, true)
	// These are for programs that it cannot have.
	maps.DeleteFunc(sb.Env, func(name, _ string) bool {
		return slices.Contains(proxyVariables, name) || slices.Contains([]string{"PIP_BREAK_SYSTEM_PACKAGES", "NPM_CONFIG_PREFIX", "NODE_PATH", "NODE_USE_ENV_PROXY"}, name)
	})
	maps.Copy(sb.Env, t.Env)
	maps.Copy(sb.Env, m.Env)
	sb.Guest = &catalog.Guest{FS: sb.FS, Before: home + "/.local/bin:", Path: sb.Env["PATH"], OwnSystem: true, NoSockets: true, Missing: virtual.Advice}
	r.machine, r.gate, r.detach = v, gate, way.close
	return nil
}

func (f *Fleet) openVirtualFiles(v *virtualMachine, m *member) (_ workspace.FS, err error) {
	mounts := map[string]workspace.FS{}
	if m.ID == sandbox.DefaultID {
		if err := f.shareWorkspace(v, m.Workspace); err != nil {
			return nil, err
		}
		mounts[m.Workspace] = v.shared
	}
	o := workspace.StackOptions{Top: f.store.sandboxFiles(m.ID), Work: f.store.sandbox(m.ID, "drafts"), UID: f.hostID(), GID: f.hostID(), Space: &v.space}
	for _, folder := range []string{filepath.Dir(o.Top), o.Top} {
		if err := f.makeLayer(folder); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	for _, s := range f.chain(m.Base) {
		o.Below = append(o.Below, f.store.snapshotFiles(s.ID))
	}
	if v.root, err = workspace.OpenStack(o); err != nil {
		return nil, err
	}
	files, system, err := virtual.Mount(v.root, mounts)
	v.skipped = append(v.skipped, system...)
	return files, err
}

// shareWorkspace opens the default sandbox's folder on the host, without the server's own files in it.
func (f *Fleet) shareWorkspace(v *virtualMachine, at string) error {
	cfg := f.settings.Load().Config
	folder, err := f.sharedWorkspace(cfg)
	if err != nil {
		return err
	}
	info, err := os.Stat(folder)
	if err != nil {
		return err
	}
	o := workspace.StackOptions{Top: folder, Shared: true, Space: &v.space, Uncounted: !managesWorkspace(cfg)}
	if owner := workspace.AttributesOf(info); os.Geteuid() == 0 {
		o.UID, o.GID = owner.UID, owner.GID
	}
	for _, name := range serverFiles(cfg) {
		parent, _ := filepath.EvalSymlinks(filepath.Dir(name)) // what is missing holds nothing
		target, _ := filepath.EvalSymlinks(name)
		for _, name := range slices.Compact([]string{filepath.Join(parent, filepath.Base(name)), target}) {
			if inner, ok := strings.CutPrefix(name, folder+"/"); ok {
				o.Hidden, v.skipped = append(o.Hidden, "/"+inner), append(v.skipped, at+"/"+inner)
			}
		}
	}
	v.shared, err = workspace.OpenStack(o)
	return err
}

// hostID returns who owns the files of sandboxes at either level, or 0 for the server's own user.
func (f *Fleet) hostID() int {
	if f.canGive() {
		return f.settings.Load().Sandbox.HostID
	}
	return 0
}

// probeGiving returns what tells whether the server can give files away, which
// the root of a container may not be able to.
func probeGiving(cfg *config.Config, dir string) func() bool {
	return sync.OnceValue(func() bool {
		probe := filepath.Join(dir, sandboxesDir, ".owner")
		defer os.Remove(probe)
		return os.Geteuid() == 0 && os.WriteFile(probe, nil, 0o600) == nil && os.Lchown(probe, cfg.Sandbox.HostID, cfg.Sandbox.HostID) == nil
	})
}
