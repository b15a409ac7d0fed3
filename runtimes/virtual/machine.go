package virtual

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
)

// machine implements [runtimes.Machine]. It works on the sandbox's store as the
// kernel's overlay would, so it has nothing to write back.
type machine struct {
	launcher Launcher
	view     runtimes.View
	space    workspace.Space
	// shared is nil unless the workspace is a folder of the host.
	root, shared *workspace.Stack
	// skipped is what a snapshot leaves out.
	skipped []string
	// awaitCompiler is [driver.awaitCompiler].
	awaitCompiler func(ctx context.Context, argv []string)
	done          chan struct{}
}

func (m *machine) View() runtimes.View   { return m.view }
func (m *machine) Done() <-chan struct{} { return m.done }
func (m *machine) DiskUsed() int64       { return m.space.Used() }
func (*machine) HasOrphans() bool        { return false }
func (*machine) OwnsSocket(uint64) bool  { return false }

func (m *machine) Start(ctx context.Context, spec runtimes.Spec) (runtimes.Process, error) {
	m.awaitCompiler(ctx, spec.Argv)
	if err := runtimes.CheckRunning(ctx, m); err != nil {
		return nil, err
	}
	if _, err := m.View().Account(spec.User); err != nil {
		return nil, err
	}
	return m.launcher.Start(spec)
}

func (*machine) Dial(context.Context, netip.AddrPort) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}

func (m *machine) Freeze(ctx context.Context) (runtimes.Frozen, error) {
	if err := runtimes.CheckRunning(ctx, m); err != nil {
		return runtimes.Frozen{}, err
	}
	frozen := runtimes.Frozen{MountPoints: slices.Clone(m.skipped), Release: m.space.Hold()}
	if m.shared != nil {
		frozen.Shared = m.shared.Top()
	}
	return frozen, nil
}

func (m *machine) Close() error {
	close(m.done)
	for _, stack := range []*workspace.Stack{m.root, m.shared} {
		if stack != nil {
			stack.Close()
		}
	}
	return nil
}
