package namespace

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/local"
)

// driver implements [runtimes.Driver].
type driver struct {
	host    *Host
	release func()
	// booted says that a sandbox has started, so the system allows namespaces.
	booted atomic.Bool
}

func openDriver(_ context.Context, s runtimes.Settings) (runtimes.Driver, error) {
	host, release, err := OpenShared(s)
	if err != nil {
		return nil, unavailable(err)
	}
	return &driver{host: host, release: release}, nil
}

func (d *driver) Boot(ctx context.Context, spec runtimes.BootSpec) (runtimes.Machine, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	s, err := d.host.Boot(spec)
	if err != nil {
		if !d.booted.Load() && d.host.Probe() != nil {
			err = unavailable(err)
		}
		return nil, err
	}
	d.booted.Store(true)
	if usesSpare(spec) {
		time.AfterFunc(refillAfter, func() { d.host.refill(kindOf(spec)) })
	}
	return machine{s}, nil
}

func (d *driver) Doctor(context.Context) []runtimes.Finding {
	gateway, err := d.host.probe()
	if err != nil {
		return []runtimes.Finding{{Name: "isolation", Detail: unavailable(err).Error()}}
	}
	findings := []runtimes.Finding{{Name: "isolation", OK: true, Detail: "namespace: a sandbox starts"}, local.TreeFinding(d.host.UsesCgroup())}
	return append(findings, d.host.findings(gateway)...)
}

// findings says how a sandbox's limits, network and users work on this machine.
func (h *Host) findings(gateway gateway) (findings []runtimes.Finding) {
	for _, limit := range []struct{ name, detail string }{
		{"memory", "enforced by cgroup"}, {"cpu", "enforced by cgroup"}, {"processes", "enforced by the kernel"},
		{"disk", "enforced by watching, so a fast writer passes it by some megabytes"},
	} {
		finding := runtimes.Finding{Name: limit.name + " limit", OK: true, Detail: limit.detail}
		if reason := h.Watched()[limit.name]; reason != "" {
			finding.Detail = fmt.Sprintf("enforced by watching, as %s", reason)
			finding.Fix = "let the server have a cgroup of its own; see docs/security.md#limits"
		}
		findings = append(findings, finding)
	}
	return append(findings, gateway.finding(), h.usersFinding())
}

func (d *driver) Layers() runtimes.Layers { return d.host }

func (d *driver) Close() error {
	d.release()
	return nil
}

// machine implements [runtimes.Machine].
type machine struct{ *Sandbox }

func (m machine) View() runtimes.View {
	view := runtimes.View{FS: m.FS, User: "user", Home: m.opts.Home, Workspace: m.opts.Workspace, Scratch: runtimes.Scratch, Listeners: m.Listeners}
	view.Env = limitEnv(m.opts.Limits)
	if m.image != nil {
		view.User, view.LookUp, view.Lacks = m.image.user.name, m.lookUp, slices.Clone(m.image.lacks)
	}
	if m.noListener != "" {
		view.Lacks = append(view.Lacks, fmt.Sprintf(noListener, m.noListener))
	}
	m.gateway.addTo(&view)
	return view
}

func (m machine) Start(ctx context.Context, spec runtimes.Spec) (runtimes.Process, error) {
	if err := runtimes.CheckRunning(ctx, m); err != nil {
		return nil, err
	}
	if m.image == nil && spec.User != "" {
		if _, err := m.View().Account(spec.User); err != nil {
			return nil, err
		}
	}
	return m.Sandbox.Start(spec)
}

func (m machine) Dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	if err := runtimes.CheckRunning(ctx, m); err != nil {
		return nil, err
	}
	return m.dialTCP(ctx, to)
}

func (m machine) Freeze(ctx context.Context) (runtimes.Frozen, error) {
	if err := runtimes.CheckRunning(ctx, m); err != nil {
		return runtimes.Frozen{}, err
	}
	return m.freeze()
}

// freeze is [Sandbox.Hold], with a shared workspace as jobs must see it.
func (s *Sandbox) freeze() (runtimes.Frozen, error) {
	frozen, err := s.Hold()
	if err == nil && frozen.Shared != 0 && s.image != nil && s.image.ids.separate {
		return s.withStoredOwner(frozen)
	}
	return frozen, err
}
