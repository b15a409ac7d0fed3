package fleet

import (
	"fmt"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace"
)

// machine is what an isolation level does for a running sandbox, beside starting processes.
type machine interface {
	// Done is closed if it ends by itself.
	Done() <-chan struct{}
	// Hold keeps its files in its store, and still, until the release.
	Hold() (namespace.Held, error)
	DiskUsed() int64
	OwnsSocket(inode uint64) bool
	Close() error
}

// run is a sandbox from a start to the next stop.
type run struct {
	*sandbox.Sandbox
	machine machine
	limits  runtimes.Limits
	// gate is nil if it has the host's network.
	gate *egress.Gate
	// detach stops answering its connections, and may be nil.
	detach    func()
	startedAt time.Time
	stopped   chan struct{}
}

func (r *run) died() bool {
	select {
	case <-r.machine.Done():
		return true
	default:
		return false
	}
}

// hold freezes the sandbox until the release, and with it the clock of its timeouts.
func (r *run) hold() (namespace.Held, error) {
	thaw := r.Clock.Freeze()
	held, err := r.machine.Hold()
	if err != nil {
		thaw()
		return held, err
	}
	release := held.Release
	held.Release = func() {
		release()
		thaw()
	}
	return held, nil
}

func (r *run) recheck() {
	if r.gate != nil {
		r.gate.Recheck()
	}
}

// template returns a sandbox's settings: its template's, with what its caller asked for over them.
func (s *settings) template(r *record) (config.Template, error) {
	if r.ID == sandbox.DefaultID {
		return s.DefaultSandbox(), nil
	}
	t, ok := s.Template(r.Template)
	if t.Limits, t.Isolation = r.Limits.Or(t.Limits), r.Isolation; r.IdleStop != nil {
		t.IdleStop = r.IdleStop
	}
	if r.Network != nil {
		t.Network = narrow(t.Network, *r.Network)
	}
	switch {
	case !ok:
		return t, abi.Errorf(abi.CodeConflict, "the sandbox's template %q is no longer in sandbox.toml; put it back, or export the sandbox", r.Template)
	case r.Rooted && t.RootFS == "":
		return t, abi.Errorf(abi.CodeConflict, "the sandbox's files lie over a root filesystem, and its template %q has no rootfs", r.Template)
	case !r.Rooted:
		t.RootFS = ""
	}
	return t, nil
}

func limitsOf(t config.Template) runtimes.Limits {
	return runtimes.Limits{Memory: int64(*t.Limits.Memory), CPU: *t.Limits.CPU, Processes: *t.Limits.Processes, Disk: int64(*t.Limits.Disk)}
}

// start needs the sandbox's turn. It does nothing to one that runs.
func (f *Fleet) start(m *member) error {
	if m.run != nil && !m.run.died() {
		return nil
	}
	f.stop(m, causeInitEnded)
	cfg := f.settings.Load()
	t, err := cfg.template(&m.record)
	if err != nil {
		return err
	}
	f.mu.Lock()
	switch {
	case f.closed:
		err = errClosed
	case m.ID != sandbox.DefaultID && f.running >= cfg.Sandboxes.MaxRunning:
		err = abi.Errorf(abi.CodeLimit, "%d sandboxes are running, which is the limit; stop some, or raise sandboxes.max_running", f.running)
	default:
		f.count(m, 1)
	}
	f.mu.Unlock()
	if err != nil {
		return err
	}
	r := &run{Sandbox: &sandbox.Sandbox{ID: m.ID, MaxProcesses: cfg.Limits.Processes}, limits: limitsOf(t), startedAt: now(), stopped: make(chan struct{})}
	if t.Isolation != config.Virtual {
		r.Slots = f.opts.Processes.For(m.ID)
	}
	switch {
	case t.Isolation == config.None:
		err = f.bootUnconfined(r, cfg.Config)
	case t.Isolation == config.Virtual:
		err = f.bootVirtual(r, m, t)
	case f.namespaces == nil:
		err = abi.Errorf(abi.CodeConflict, "the sandbox needs isolation %q, and the server has %q", t.Isolation, cfg.Sandbox.Isolation)
	default:
		err = f.bootNamespace(r, m, t)
	}
	if err == nil {
		f.openWriters(m.ID, &r.Writers, r.FS)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil {
		f.count(m, -1)
		return storageError(fmt.Sprintf("starting the sandbox %q", m.ID), err)
	}
	m.run, m.usedAt = r, time.Now()
	f.busy.Go(func() { f.tend(m, r, time.Duration(*t.IdleStop)) })
	return nil
}

// count needs f.mu.
func (f *Fleet) count(m *member, change int) {
	if m.ID != sandbox.DefaultID {
		f.running += change
	}
}
