package namespace

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
	"github.com/sandhost/sandhost/workspace"
)

// Guest is the kernel that runs a [Cell]'s processes. The cell has it do what the host's kernel cannot.
type Guest interface {
	// Pause stops all processes until resume is called.
	Pause() (resume func(), err error)
	// Pin makes paths into mount points, which no process can rename or remove. Parents come first.
	Pin(paths []string) error
	// Processes counts those that run. It is above zero if the guest does not say.
	Processes() int
	KillAll()
	// KillLargest kills the process that has the most memory, and reports whether there was one.
	KillLargest() bool
	// LimitFiles sets the soft RLIMIT_FSIZE of every process.
	LimitFiles(size uint64)
	// End kills the whole cell, where the guest has failed to keep a limit.
	End(cause string)
}

// pausableGuest is a [Guest] whose pauses the cell keeps track of. It needs none until it has the sandbox's files.
type pausableGuest struct {
	cell *Cell
	Guest
}

func (g pausableGuest) Pause() (func(), error) {
	if !g.cell.attached.Load() {
		return func() {}, nil
	}
	g.cell.frozen.Store(true)
	resume, err := g.Guest.Pause()
	if err != nil {
		g.cell.frozen.Store(false)
		return nil, fmt.Errorf("%w: %w", runtimes.ErrNotStill, err)
	}
	return func() {
		resume()
		g.cell.frozen.Store(false)
	}, nil
}

// IsFrozen reports whether the guest is paused, and so answers nothing.
func (c *Cell) IsFrozen() bool { return c.frozen.Load() }

// GuestSetup is what a [Guest] must give the sandbox's processes by itself.
type GuestSetup struct {
	// InMemory is the folder that no snapshot of the files holds. InMemorySize bounds it, and SharedSize /dev/shm, in bytes.
	InMemory                 string
	InMemorySize, SharedSize int64
	// Filter is a seccomp filter.
	Filter []unix.SockFilter
	// ManyIDs says that there are several users.
	ManyIDs bool
}

// GuestSetup describes a cell that has booted.
func (c *Cell) GuestSetup() GuestSetup {
	s := c.sandbox
	setup := GuestSetup{InMemory: s.inMemory(), ManyIDs: s.image != nil && s.image.manyIDs}
	setup.InMemorySize, setup.SharedSize = memoryFolderSizes(s.opts.Limits)
	var image *pid1.ImageSetup
	if s.image != nil {
		image = &pid1.ImageSetup{ManyIDs: setup.ManyIDs}
	}
	setup.Filter = pid1.GuestFilter(image, s.opts.Shared != "")
	return setup
}

// Attach says that the guest has the sandbox's files, and that the runtime's command has ended.
// With running, the guest has processes already.
func (c *Cell) Attach(running bool) error {
	s := c.sandbox
	if err := s.withProc(func(proc *procFS) {
		c.kernel = slices.DeleteFunc(proc.pids(), func(pid int) bool {
			stat, _ := proc.stat(proc.dir(pid))
			return stat.parent != 1
		})
	}); err != nil {
		return err
	}
	c.attached.Store(true)
	if running {
		s.disk.activate()
		s.activateLimits()
	}
	return c.pinMounts()
}

// pinMounts tells the guest of the mount points. If that fails, the cell is killed.
func (c *Cell) pinMounts() error {
	if !c.attached.Load() {
		return nil
	}
	c.pinning.Lock()
	defer c.pinning.Unlock()
	paths, err := c.MountPoints()
	if err == nil {
		err = c.guest.Pin(paths)
	}
	if err != nil {
		c.Kill()
		return fmt.Errorf("guarding the sandbox's mount points: %w", err)
	}
	return nil
}

// MountPoints lists those that a guest must know of: all that lie in a writable folder, but for the kernel's own.
func (c *Cell) MountPoints() (paths []string, err error) {
	s := c.sandbox
	var table string
	if err := s.withProc(func(proc *procFS) { table = string(proc.read(proc.dir(1) + "/mountinfo")) }); err != nil {
		return nil, err
	} else if table == "" {
		return nil, errors.New("the table of mounts cannot be read")
	}
	const id, parent, point, options = 0, 1, 4, 5
	var mounts [][]string
	writable := map[string]bool{}
	for line := range strings.Lines(table) {
		fields := strings.Split(line, " ")
		mounts, writable[fields[id]] = append(mounts, fields), strings.HasPrefix(fields[options], "rw")
	}
	s.viewMu.RLock()
	defer s.viewMu.RUnlock()
	for _, fields := range mounts {
		name := mountEscapes.Replace(fields[point])
		_, placed := s.view.placed[name]
		switch {
		case name == "/", workspace.Contains("/proc", name), workspace.Contains("/sys", name):
		case workspace.Contains("/dev", name) && !placed:
		case writable[fields[parent]], workspace.Contains("/dev", name):
			paths = append(paths, name)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// HostPaths lists the paths at which the sandbox sees files or folders of the host that it cannot change.
func (c *Cell) HostPaths() (paths []string) {
	s := c.sandbox
	s.viewMu.RLock()
	defer s.viewMu.RUnlock()
	for name, m := range s.view.placed {
		if m.Source != "" && !m.Writable {
			paths = append(paths, name)
		}
	}
	return paths
}

// Show adds mounts to those that the sandbox's spec asks for.
func (c *Cell) Show(mounts []runtimes.Mount) error { return c.sandbox.show(mounts) }

// View returns the sandbox as the host's kernel has it. Its FS and LookUp see no folder that is the guest's own.
// Its listeners take only the gateway's connections, and each needs an Accept that waits.
func (c *Cell) View() runtimes.View {
	view := machine{c.sandbox}.View()
	if c.sandbox.opts.Shared != "" && c.sandbox.image != nil {
		view.Lacks = append(view.Lacks, "Set-id bits are refused, as the workspace is a folder of the host. Packages such as sudo then do not install; put them in the image.")
	}
	return view
}

// User is who a process is.
type User = pid1.User

// Account looks up a user, in the form of [runtimes.Spec.User]. The second result is nil where root is the only user.
func (c *Cell) Account(spec string) (runtimes.Account, *User, error) {
	s := c.sandbox
	if s.image == nil {
		account, err := runtimes.View{User: "user", Home: s.opts.Home}.Account(spec)
		return account, &User{UID: userID, GID: userID}, err
	}
	a, err := s.account(spec)
	return runtimes.Account{Name: a.name, Home: cmp.Or(a.home, "/"), UID: a.UID, GID: a.GID}, s.filesAs(a).user, err
}

// Start has launch start a process in the guest, and tells the process of the limits that hit it.
func (c *Cell) Start(spec runtimes.Spec, launch func(runtimes.Spec) (runtimes.Process, error)) (runtimes.Process, error) {
	return c.sandbox.startWith(spec, launch)
}

// Adopt is [Cell.Start] for a process that runs already. take is given the writers to use.
func (c *Cell) Adopt(stdout, stderr io.WriteCloser, terminal bool, take func(stdout, stderr io.WriteCloser) (runtimes.Process, error)) (_ runtimes.Process, err error) {
	spec := runtimes.Spec{Stdout: stdout, Stderr: stderr}
	if terminal {
		spec.Terminal = &runtimes.Size{}
	}
	p := newProcess(c.sandbox, &spec)
	if p.Process, err = take(spec.Stdout, spec.Stderr); err != nil {
		return nil, err
	}
	go p.await()
	return p, nil
}

// HoldExits keeps the end of any process from being reported, until the release.
func (c *Cell) HoldExits() (release func()) {
	c.exits.Lock()
	return sync.OnceFunc(c.exits.Unlock)
}

// Freeze is [runtimes.Machine.Freeze].
func (c *Cell) Freeze() (runtimes.Frozen, error) { return c.sandbox.freeze() }

// BeforeOpen must precede the server's opening of a file through the guest.
func (c *Cell) BeforeOpen() error { return c.sandbox.restoreMasks() }

// AdmitWrite returns an error if the server's own write to a file would pass the disk limit.
func (c *Cell) AdmitWrite(name string, growth int64) error {
	if growth <= 0 || !c.sandbox.countsTowardsDisk(name) {
		return nil
	}
	return c.sandbox.disk.admitWrite(growth)
}

// Meter returns the sandbox's meter.
func (c *Cell) Meter() runtimes.Meter { return c.sandbox }

// DiskUsed is [runtimes.Machine.DiskUsed].
func (c *Cell) DiskUsed() int64 { return c.sandbox.DiskUsed() }

// Findings says how the limits, network and users of a cell that has booted work on this machine.
func (c *Cell) Findings() []runtimes.Finding { return c.host.findings(c.sandbox.gateway) }

// Files returns the sandbox's files as the host's kernel has them, with root's rights if it has an image.
func (c *Cell) Files() workspace.FS { return c.sandbox.allFiles() }
