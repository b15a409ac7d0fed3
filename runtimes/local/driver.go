package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
)

// Level returns isolation "none".
func Level() runtimes.Level {
	const noLimit = `isolation "none" enforces no limit`
	return runtimes.Level{
		Name: "none", Unconfined: true, ServerOnly: true, Alternative: "namespace",
		Unenforced: map[string]string{"memory": noLimit, "cpu": noLimit, "processes": noLimit, "disk": noLimit},
		Open: func(_ context.Context, s runtimes.Settings) (runtimes.Driver, error) {
			return &driver{settings: s, layers: runtimes.NewPlainLayers(s)}, nil
		},
	}
}

// driver implements [runtimes.Driver]. It runs one machine at a time: a boot
// kills what an earlier machine of the same [runtimes.Settings.Dir] has left.
type driver struct {
	settings runtimes.Settings
	layers   runtimes.Layers
}

func (d *driver) Layers() runtimes.Layers { return d.layers }
func (*driver) Close() error              { return nil }

func (d *driver) Boot(ctx context.Context, spec runtimes.BootSpec) (_ runtimes.Machine, err error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	if spec.Shared == "" {
		return nil, errors.New(`isolation "none" needs a folder of the host as its workspace`)
	}
	view := runtimes.View{FS: workspace.Disk(), User: serverUser(), Workspace: spec.Shared}
	if view.Home, err = filepath.EvalSymlinks(spec.Home); err != nil || !filepath.IsAbs(view.Home) {
		view.Home = view.Workspace
	}
	if view.Scratch, err = makeScratch(); err != nil {
		return nil, fmt.Errorf("making a scratch folder: %w", err)
	}
	view.Env = loginEnv(view.Scratch)
	launcher, err := New(Options{NoCgroup: d.settings.NoCgroup, Owner: folderIdentity(d.settings.Dir)})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(view.Scratch))
	}
	d.settings.Log.Warn(`isolation is "none": commands run as this user, with all of its access; use a container or VM as the boundary`, "user", view.User)
	return &machine{launcher: launcher, view: view, done: make(chan struct{})}, nil
}

func (d *driver) Doctor(context.Context) []runtimes.Finding {
	launcher, err := New(Options{NoCgroup: d.settings.NoCgroup})
	if err != nil {
		return []runtimes.Finding{{Name: "isolation", Detail: err.Error()}}
	}
	defer launcher.Close()
	return []runtimes.Finding{
		{Name: "isolation", OK: true, Detail: "none: commands run as " + serverUser() + ", without limits"},
		TreeFinding(launcher.UsesCgroup()),
	}
}

// TreeFinding says how a launcher follows process trees.
func TreeFinding(usesCgroup bool) runtimes.Finding {
	if usesCgroup {
		return runtimes.Finding{Name: "process trees", OK: true, Detail: "followed by cgroup: a kill ends every descendant"}
	}
	return runtimes.Finding{Name: "process trees", OK: true, Detail: "followed by session, parentage and an inherited mark"}
}

// serverUser names the user that the server runs as.
func serverUser() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return strconv.Itoa(os.Getuid())
}

func makeScratch() (string, error) {
	// This leaves room below it for a Unix socket, whose path holds about 100 bytes.
	const maxTempPath = 32
	temp, err := filepath.EvalSymlinks(os.TempDir())
	if err != nil || len(temp) > maxTempPath {
		temp, _ = filepath.EvalSymlinks("/tmp") // the next step reports a failure
	}
	return os.MkdirTemp(temp, "sandhost-")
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

// machine implements [runtimes.Machine].
type machine struct {
	launcher *Launcher
	view     runtimes.View
	done     chan struct{}
}

func (m *machine) View() runtimes.View   { return m.view }
func (m *machine) Done() <-chan struct{} { return m.done }
func (*machine) DiskUsed() int64         { return 0 }
func (*machine) HasOrphans() bool        { return false }
func (*machine) OwnsSocket(uint64) bool  { return false }

func (m *machine) Start(ctx context.Context, spec runtimes.Spec) (runtimes.Process, error) {
	if err := runtimes.CheckRunning(ctx, m); err != nil {
		return nil, err
	}
	if _, err := m.View().Account(spec.User); err != nil {
		return nil, err
	}
	return m.launcher.Start(spec)
}

func (m *machine) Dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	if err := runtimes.CheckRunning(ctx, m); err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, "tcp", to.String())
}

func (*machine) Freeze(context.Context) (runtimes.Frozen, error) {
	return runtimes.Frozen{}, errors.ErrUnsupported
}

func (m *machine) Close() error {
	close(m.done)
	return errors.Join(m.launcher.Close(), os.RemoveAll(m.view.Scratch))
}
