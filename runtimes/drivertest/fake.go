package drivertest

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/pipenet"
	"github.com/sandhost/sandhost/workspace"
)

// Fake is a driver for unit tests, which works under testing/synctest. Its files are
// real, so snapshots work. Its ports are in memory, and its processes are goroutines
// that know echo, cat, tee, printenv, pwd, sleep and false. The zero value is ready.
type Fake struct {
	// Memory, which is set before the first use, makes it a [runtimes.Restorer] of machines that can save
	// their processes. Each of those has an echo on every Unix socket, and a connection to that is saved too.
	Memory bool

	mu       sync.Mutex
	machines []*FakeMachine
	bootErr  error
}

// Level returns a confined level named "fake" that opens f. A test may change its fields.
func (f *Fake) Level() runtimes.Level {
	return runtimes.Level{
		Name: "fake", Default: true, Memory: f.Memory,
		Open: func(context.Context, runtimes.Settings) (runtimes.Driver, error) { return f, nil },
	}
}

// FailBoots makes every boot fail with err, until it is called with nil.
func (f *Fake) FailBoots(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.bootErr = err
}

// Machines returns every machine that has been booted, the oldest first.
func (f *Fake) Machines() []*FakeMachine {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.machines)
}

// Doctor implements [runtimes.Driver].
func (*Fake) Doctor(context.Context) []runtimes.Finding {
	return []runtimes.Finding{{Name: "isolation", OK: true, Detail: "fake: for tests"}}
}

// Layers implements [runtimes.Driver].
func (*Fake) Layers() runtimes.Layers { return runtimes.PlainLayers{Owner: func() int { return 0 }} }

// Close implements [runtimes.Driver].
func (*Fake) Close() error { return nil }

// Boot implements [runtimes.Driver].
func (f *Fake) Boot(ctx context.Context, spec runtimes.BootSpec) (runtimes.Machine, error) {
	m, err := f.boot(ctx, spec)
	if err != nil {
		return nil, err
	} else if f.Memory {
		return newMemoryMachine(m, fakeMemory{}), nil
	}
	return m, nil
}

func (f *Fake) boot(ctx context.Context, spec runtimes.BootSpec) (*FakeMachine, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := errors.Join(context.Cause(ctx), f.bootErr); err != nil {
		return nil, err
	}
	m := &FakeMachine{Spec: spec, ports: map[uint16]*pipenet.Listener{}}
	m.life, m.Crash = context.WithCancel(context.Background())
	files, err := m.openFiles()
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	m.view = runtimes.View{FS: files, User: "user", Home: spec.Home, Workspace: spec.Workspace, Scratch: runtimes.Scratch}
	if spec.Port != 0 {
		m.view.Listeners = []net.Listener{m.Listen(uint16(spec.Port))}
	}
	f.machines = append(f.machines, m)
	return m, nil
}

// FakeMachine is a machine of a [Fake].
type FakeMachine struct {
	// Spec is what it was booted with.
	Spec runtimes.BootSpec
	// Crash ends the machine as if by itself.
	Crash func()
	// Orphans is what HasOrphans reports, and Closed says that Close was called.
	Orphans, Closed atomic.Bool

	life         context.Context
	view         runtimes.View
	space        workspace.Space
	root, shared *workspace.Stack

	mu    sync.Mutex
	ports map[uint16]*pipenet.Listener
}

func (m *FakeMachine) openFiles() (_ workspace.FS, err error) {
	spec := m.Spec
	top := filepath.Join(spec.Store, runtimes.FilesDir)
	if err := os.MkdirAll(top, 0o755); err != nil {
		return nil, err
	}
	if m.root, err = workspace.OpenStack(workspace.StackOptions{Top: top, Below: spec.Layers, Work: filepath.Join(spec.Store, "drafts"), Space: &m.space}); err != nil {
		return nil, err
	}
	mounts := map[string]workspace.FS{"/run": workspace.NewMemory(workspace.MemoryLimits{})}
	if spec.Shared != "" {
		if m.shared, err = workspace.OpenStack(workspace.StackOptions{Top: spec.Shared, Shared: true, Space: &m.space}); err != nil {
			return nil, err
		}
		mounts[spec.Workspace] = m.shared
	}
	files, err := workspace.NewMounts(m.root, mounts)
	if err != nil {
		return nil, err
	}
	for _, folder := range []string{runtimes.Scratch, spec.Home, spec.Workspace, "/tmp"} {
		if err := files.MkdirAll(folder, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	return files, nil
}

// Listen opens a port in the machine, as one of its programs would.
func (m *FakeMachine) Listen(port uint16) net.Listener {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ports[port] = pipenet.Listen(int(port))
	return m.ports[port]
}

// Dial implements [runtimes.Machine].
func (m *FakeMachine) Dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	if err := runtimes.CheckRunning(ctx, m); err != nil {
		return nil, err
	}
	m.mu.Lock()
	l := m.ports[to.Port()]
	m.mu.Unlock()
	if l == nil {
		return nil, syscall.ECONNREFUSED
	}
	conn, err := l.Dial(ctx)
	if errors.Is(err, net.ErrClosed) {
		return nil, syscall.ECONNREFUSED
	}
	return conn, err
}

// Freeze implements [runtimes.Machine].
func (m *FakeMachine) Freeze(ctx context.Context) (runtimes.Frozen, error) {
	if err := runtimes.CheckRunning(ctx, m); err != nil {
		return runtimes.Frozen{}, err
	}
	frozen := runtimes.Frozen{MountPoints: []string{"/run"}, Release: m.space.Hold()}
	if m.shared != nil {
		frozen.Shared = m.shared.Top()
	}
	return frozen, nil
}

// View implements [runtimes.Machine].
func (m *FakeMachine) View() runtimes.View { return m.view }

// DiskUsed implements [runtimes.Machine].
func (m *FakeMachine) DiskUsed() int64 { return m.space.Used() }

// HasOrphans implements [runtimes.Machine].
func (m *FakeMachine) HasOrphans() bool { return m.Orphans.Load() }

// OwnsSocket implements [runtimes.Machine].
func (*FakeMachine) OwnsSocket(uint64) bool { return false }

// Done implements [runtimes.Machine].
func (m *FakeMachine) Done() <-chan struct{} { return m.life.Done() }

// Close implements [runtimes.Machine].
func (m *FakeMachine) Close() error {
	m.Closed.Store(true)
	m.Crash()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, l := range m.ports {
		_ = l.Close() // cannot fail
	}
	for _, stack := range []*workspace.Stack{m.root, m.shared} {
		if stack != nil {
			stack.Close()
		}
	}
	return nil
}
