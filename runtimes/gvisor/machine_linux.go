package gvisor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/guest"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/link"
	"github.com/sandhost/sandhost/runtimes/namespace"
)

// startTime bounds the wait for an init's first answer.
const startTime = time.Minute

// machine implements [runtimes.Machine], [runtimes.Meter], [runtimes.Checkpointer] and [runtimes.Restored].
type machine struct {
	driver      *driver
	cell        *namespace.Cell
	runsc, init program
	// link is nil until the init has answered.
	link *link.Client

	// These are set by the boot or the restore.
	spec runtimes.BootSpec
	view runtimes.View

	// locks are released when the machine is closed, since a pause ends in that.
	locks  releases
	closed sync.Once
}

// connect runs the command that starts gVisor, and has attach take the init's end of the link.
func (m *machine) connect(ctx context.Context, command namespace.Command, attach func(context.Context, *link.Transport) (*link.Client, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startTime, fmt.Errorf("the sandbox has not started within %v", startTime))
	defer cancel()
	defer context.AfterFunc(ctx, m.cell.Kill)()
	ours, stdin, stdout, err := link.Pipes()
	if err != nil {
		return err
	}
	command.Stdin, command.Stdout = stdin, stdout
	ran := errors.Join(m.cell.Run(command), stdin.Close(), stdout.Close())
	if ran != nil {
		m.cell.Kill() // so that attach only closes the pipes
	}
	m.link, err = attach(ctx, ours)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case ran != nil:
		return ran
	case err != nil:
		return fmt.Errorf("%w: %s", err, m.cell.Log())
	}
	go m.watch()
	return nil
}

// watch ends the cell with the init.
func (m *machine) watch() {
	<-m.link.Done()
	if said := m.cell.Log(); said != "" {
		m.driver.log.Warn("a sandbox's kernel has ended", "error", m.link.Err(), "log", said)
	}
	m.cell.Kill()
}

// boot gives a blank machine its files.
func (m *machine) boot(ctx context.Context, spec runtimes.BootSpec) error {
	defer context.AfterFunc(ctx, m.cell.Kill)()
	if err := m.bootCell(spec); err != nil {
		return err
	}
	setup := m.cell.GuestSetup()
	runOptions := fmt.Sprintf("mode=755,uid=%d,gid=%[1]d", namespace.UserID)
	if spec.Image != nil {
		runOptions = "mode=1777"
	}
	return m.finishStart(ctx, &guest.Enter{Filter: setup.Filter, InMemory: []guest.MemoryFolder{
		{Path: setup.InMemory, Options: fmt.Sprintf("%s,size=%d", runOptions, setup.InMemorySize)},
		{Path: "/dev/shm", Options: fmt.Sprintf("mode=1777,size=%d", setup.SharedSize)},
	}})
}

func (m *machine) bootCell(spec runtimes.BootSpec) error {
	m.spec = spec
	return m.cell.Boot(spec, kernel{m})
}

// finishStart tells the init who the sandbox is, and makes the view. enter is nil after a restore.
func (m *machine) finishStart(ctx context.Context, enter *guest.Enter) error {
	if _, err := m.ask(ctx, guest.Request{Enter: enter, Hostname: m.spec.Hostname, FileSize: m.fileLimit(0), OnlyLower: true}); err != nil {
		return fmt.Errorf("setting the sandbox up in gVisor: %w", err)
	}
	if err := errors.Join(m.cell.Attach(enter == nil), m.link.LimitProcesses(ctx, m.spec.Limits.Processes)); err != nil {
		return err
	}
	m.view = m.cell.View()
	account, err := m.lookUp("")
	if err != nil {
		return err
	}
	if m.view.FS = account.FS; m.view.LookUp != nil {
		m.view.LookUp = m.lookUp
	}
	if m.spec.Image == nil {
		_ = m.view.FS.MkdirAll(runtimes.Scratch, 0o755) // what a sandbox has done to its folders is no reason to lock it out
	}
	return m.openNetwork(ctx)
}

func (m *machine) lookUp(name string) (runtimes.Account, error) {
	account, user, err := m.cell.Account(name)
	if err != nil {
		return runtimes.Account{}, err
	}
	account.FS = m.filesAs((*link.User)(user))
	return account, nil
}

func (m *machine) View() runtimes.View { return m.view }

func (m *machine) Start(ctx context.Context, spec runtimes.Spec) (runtimes.Process, error) {
	if err := runtimes.CheckRunning(ctx, m); err != nil {
		return nil, err
	}
	_, user, err := m.cell.Account(spec.User)
	if err != nil {
		return nil, err
	}
	return m.cell.Start(spec, func(spec runtimes.Spec) (runtimes.Process, error) {
		return orNil(m.link.Start(ctx, spec, (*link.User)(user)))
	})
}

// orNil keeps a nil pointer from becoming a process.
func orNil(p *link.Process, err error) (runtimes.Process, error) {
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (m *machine) Dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	if err := runtimes.CheckRunning(ctx, m); err != nil {
		return nil, err
	}
	return m.link.Dial(ctx, to)
}

func (m *machine) Freeze(ctx context.Context) (runtimes.Frozen, error) {
	if err := runtimes.CheckRunning(ctx, m); err != nil {
		return runtimes.Frozen{}, err
	}
	frozen, err := m.cell.Freeze()
	if err == nil {
		frozen.Release = m.locks.add(frozen.Release)
	}
	return frozen, err
}

func (m *machine) DiskUsed() int64 { return m.cell.DiskUsed() }

func (m *machine) HasOrphans() bool { return m.link.HasOrphans() }

func (m *machine) OwnsSocket(uint64) bool { return false }

func (m *machine) Measure() (runtimes.Reading, error) { return m.cell.Meter().Measure() }

func (m *machine) MeasureDisk() (int64, error) { return m.cell.Meter().MeasureDisk() }

func (m *machine) Done() <-chan struct{} { return m.cell.Done() }

func (m *machine) hasEnded() bool { return runtimes.CheckRunning(context.Background(), m) != nil }

func (m *machine) Close() (err error) {
	m.closed.Do(func() {
		m.cell.Kill()
		<-m.cell.Done()
		if m.link != nil {
			m.link.Close()
		}
		m.locks.releaseAll()
		for _, l := range m.view.Listeners {
			_ = l.Close() // its server may have closed it
		}
		err = m.cell.Close()
	})
	return err
}

// releases are the holds and freezes that have not ended.
type releases struct {
	mu      sync.Mutex
	pending map[*func()]bool
}

// add returns a release that runs at most once, and at the latest in releaseAll.
func (r *releases) add(release func()) func() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pending == nil {
		r.pending = map[*func()]bool{}
	}
	once := sync.OnceFunc(release)
	r.pending[&once] = true
	return func() {
		once()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.pending, &once)
	}
}

func (r *releases) releaseAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for release := range r.pending {
		(*release)()
	}
}
