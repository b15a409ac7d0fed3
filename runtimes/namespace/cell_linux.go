package namespace

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/tproxy"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// The paths that a [Cell]'s commands see.
const (
	// GuestRoot is a read-only folder for the runtime to use as its container's root.
	// [Cell.Boot] mounts the sandbox's files there, as "files".
	GuestRoot = pid1.GuestRoot
	// LentFolder has [Command.Folder].
	LentFolder = pid1.LentFolder
	// CellLog is the file that [Cell.Log] reads.
	CellLog = pid1.RunnerLog
)

// UserID is the user and group of a sandbox without an image. Its cell has no other id.
const UserID = userID

// commandTime bounds a command, which may have to write all of a sandbox's memory. The cell is then killed.
const commandTime = 10 * time.Minute

// Cell is a sandbox whose processes run on a guest kernel, such as gVisor. The cell has the sandbox's
// files, ids, cgroups and gateway, and runs the commands of the kernel's runtime. Those have
// a network of their own, whose eth0 leads to the gateway. They end with the cell, and with the server.
//
// A cell runs commands from the start, and is given its files later, by [Cell.Boot].
type Cell struct {
	host  *Host
	blank blank
	log   *os.File

	runnerMu sync.Mutex
	runner   wire.Conn // -1 once it is closed

	// These are set by Boot.
	sandbox *Sandbox
	guest   Guest

	// attached says that the guest has the sandbox's files.
	attached atomic.Bool
	frozen   atomic.Bool
	// kernel lists the processes that the runtime has left, by their ids in the cell.
	kernel []int
	// exits is read-locked while the end of a process is reported.
	exits sync.RWMutex
	// pinning keeps the lists of mount points in their order.
	pinning sync.Mutex
}

// CellKind is what must be known of a sandbox before its [Cell] starts.
type CellKind struct {
	// Image and Shared say whether its [runtimes.BootSpec] has those, and Overlay whether it has any lower layer.
	Image, Shared, Overlay bool
}

// KindOfCell returns the kind of cell that a sandbox needs.
func KindOfCell(spec runtimes.BootSpec) CellKind {
	image := spec.Image != nil
	return CellKind{Image: image, Shared: spec.Shared != "", Overlay: len(spec.Layers) > 0 || image && (len(spec.Image.Layers) > 0 || spec.Image.Folder != "")}
}

// CellSpec describes a new [Cell].
type CellSpec struct {
	Kind CellKind
	// Mounts are all that its commands see, beside /proc, /dev/null and the paths above.
	Mounts []runtimes.Mount
	// Self is the path of this program among the mounts.
	Self string
}

// ErrExitCode is returned for a [Command] that has itself reported a failure.
var ErrExitCode = errors.New("exit code")

// Command is a program that a [Cell] runs to its end.
type Command struct {
	Argv []string
	// Stdin and Stdout are both set, or neither.
	Stdin, Stdout *os.File
	// Folder, if set, is a folder of the host that the command has as [LentFolder].
	Folder   string
	Writable bool
}

// NewCell starts a cell that has no files yet.
func (h *Host) NewCell(spec CellSpec) (*Cell, error) {
	b, err := h.newBlank(blankKind{image: spec.Kind.Image})
	if err != nil {
		return nil, err
	}
	c := &Cell{host: h, blank: b, runner: -1}
	if err := c.startRunner(spec); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cell) startRunner(spec CellSpec) error {
	setup := &pid1.RunnerSetup{Cgroup: c.blank.cgroups.Work != "", NoSetID: spec.Kind.Shared, Overlay: spec.Kind.Overlay, KeepOwners: spec.Kind.Shared && spec.Kind.Image}
	var specs []treeSpec
	for _, m := range spec.Mounts {
		setup.Mounts = append(setup.Mounts, pid1.Mount{Path: m.Path, Source: m.Source, Text: m.Text, Link: m.Link})
		if m.Source != "" {
			specs = append(specs, treeSpec{Path: m.Source})
		}
	}
	for _, name := range pid1.Mappers {
		setup.Mounts = append(setup.Mounts, pid1.Mount{Path: "/bin/" + name, Link: spec.Self})
	}
	trees, err := c.host.openTrees(specs)
	if err != nil {
		return err
	}
	given, err := allOpen(trees)
	if err != nil {
		return err
	}
	defer func() { wire.Close(given...) }()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	c.runner, given = wire.Conn(pair[0]), slices.Insert(given, 0, pair[1])
	if setup.Cgroup {
		group, err := c.openCgroup()
		if err != nil {
			return fmt.Errorf("making a cgroup: %w", err)
		}
		given = append(given, group)
	}
	files := slices.Clone(given)
	defer c.blank.cgroups.Joined()
	for _, tasks := range c.blank.cgroups.Tasks {
		files = append(files, int(tasks.Fd()))
	}
	_, received, err := c.blank.init.call(pid1.Setup{Runner: setup}, files...)
	if err != nil {
		return err
	}
	routes := os.NewFile(uintptr(received[0]), "routes")
	defer routes.Close()
	c.log = os.NewFile(uintptr(received[1]), "log")
	return tproxy.JoinGuest(routes, c.blank.init.process.PID)
}

// openCgroup makes the version 2 group in which the init starts the cell's commands.
func (c *Cell) openCgroup() (int, error) {
	group, uid := filepath.Join(c.blank.cgroups.Work, "guest"), c.host.uid
	if c.blank.ids != nil {
		uid = c.blank.ids.rootUID()
	}
	err := os.Mkdir(group, 0o755)
	if err == nil && c.host.root {
		err = os.Chown(filepath.Join(group, "cgroup.procs"), uid, -1)
	}
	if err != nil {
		return 0, err
	}
	return unix.Open(group, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
}

// Run runs a command. Its error has what the command wrote to its standard error.
func (c *Cell) Run(command Command) error {
	request := pid1.RunnerRequest{Argv: command.Argv, Stdio: command.Stdin != nil, Lend: command.Folder != ""}
	var files []int
	if request.Stdio {
		files = append(files, int(command.Stdin.Fd()), int(command.Stdout.Fd()))
	}
	if request.Lend {
		trees, err := c.host.openTrees([]treeSpec{{Path: command.Folder, Writable: command.Writable}})
		if err != nil {
			return err
		}
		lent, err := allOpen(trees)
		if err != nil {
			return err
		}
		defer wire.Close(lent...)
		files = append(files, lent...)
	}
	before := c.logSize()
	err := c.askRunner(request, files...)
	if said := c.logSince(before); err != nil && said != "" {
		return fmt.Errorf("%w: %s", err, said)
	}
	return err
}

func (c *Cell) askRunner(request pid1.RunnerRequest, files ...int) error {
	c.runnerMu.Lock()
	defer c.runnerMu.Unlock()
	defer time.AfterFunc(commandTime, c.Kill).Stop()
	var reply pid1.Reply
	if c.runner < 0 || c.runner.Send(request, files...) != nil {
		return runtimes.ErrStopped
	} else if _, err := c.runner.Receive(&reply); err != nil {
		return runtimes.ErrStopped
	} else if reply.Failure != nil {
		return reply.Failure
	} else if reply.ExitCode != 0 {
		return fmt.Errorf("%w %d", ErrExitCode, reply.ExitCode)
	}
	return nil
}

// Log returns the start of what the cell's commands, and all that they have left running, have written to [CellLog].
func (c *Cell) Log() string { return c.logSince(0) }

func (c *Cell) logSize() int64 {
	info, err := c.log.Stat()
	if err != nil {
		return 0
	}
	return info.Size()
}

func (c *Cell) logSince(offset int64) string {
	const most = 1 << 10
	said, _ := io.ReadAll(io.NewSectionReader(c.log, offset, most)) // the log only adds detail
	return strings.TrimSpace(strings.ToValidUTF8(string(said), "?"))
}

// Boot gives the cell the files, limits and gateway of a sandbox of its kind. The guest is not called before [Cell.Attach].
func (c *Cell) Boot(spec runtimes.BootSpec, guest Guest) error {
	s := &Sandbox{host: c.host, opts: spec, view: newView(c.host.hidden, c.host.private), cell: c}
	c.sandbox, c.guest = s, pausableGuest{c, guest}
	if err := s.boot(c.blank); err != nil {
		return err
	}
	return c.share()
}

// share shows the files to the runtime.
func (c *Cell) share() error {
	_, tree, err := c.blank.init.call(pid1.Request{Share: true})
	if err == nil {
		defer wire.Close(tree...)
		err = c.askRunner(pid1.RunnerRequest{Attach: true}, tree...)
	}
	if err != nil {
		return fmt.Errorf("showing the sandbox's files to its kernel: %w", err)
	}
	return nil
}

// Kill ends all that runs in the cell, and does not wait.
func (c *Cell) Kill() { c.blank.init.kill() }

// Done is closed when nothing runs in the cell any more.
func (c *Cell) Done() <-chan struct{} { return c.blank.init.done }

// Close kills all that runs in the cell, and frees it.
func (c *Cell) Close() (err error) {
	if c.sandbox != nil {
		err = c.sandbox.Close()
	} else {
		c.blank.close()
	}
	c.runnerMu.Lock()
	defer c.runnerMu.Unlock()
	if c.runner >= 0 {
		wire.Close(int(c.runner))
	}
	if c.runner = -1; c.log != nil {
		_ = c.log.Close() // it was only read
	}
	return err
}
