package namespace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/internal/cgroup"
	"github.com/sandhost/sandhost/runtimes/local"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
	"github.com/sandhost/sandhost/workspace"
	"github.com/sandhost/sandhost/workspace/layer"
)

// Sandbox is one running sandbox.
type Sandbox struct {
	// FS is the files that its processes see, with their rights.
	FS workspace.FS
	// Listeners take its connections to [runtimes.BootSpec.Port].
	Listeners []net.Listener

	host     *Host
	opts     runtimes.BootSpec
	init     *initProcess
	root     *os.File
	proc     *os.File
	cgroups  *cgroup.Sandbox
	launcher *local.Launcher
	disk     *diskLimit
	gateway  gateway
	image    *imageState // nil without an image
	cell     *Cell       // nil unless a guest kernel runs its processes
	// memory and cpu are nil if a cgroup enforces that limit, or the sandbox has no such limit.
	memory *memoryLimit
	cpu    *cpuLimit
	// memoryFolders are its tmpfs mounts. They are opened at the boot, so that measuring them needs no lookup.
	memoryFolders []*os.File
	// segments is the table of its System V shared memory.
	segments   *os.File
	jobControl jobControl
	pause      pauseState
	// noListener says why the init has no seccomp listener, if it needs one.
	noListener string

	// The locks are taken in this order.
	// changing is locked while its files are copied, and read-locked for each change that the server makes to them.
	changing sync.RWMutex
	// held is locked while the sandbox is frozen, when a fork in it would hang.
	held sync.RWMutex

	viewMu sync.RWMutex
	view   view
}

// Boot starts a sandbox.
func (h *Host) Boot(opts runtimes.BootSpec) (*Sandbox, error) {
	s := &Sandbox{host: h, opts: opts, view: newView(h.hidden, h.private)}
	b, err := h.blankFor(opts)
	if err != nil {
		return nil, err
	}
	if err := s.boot(b); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// boot takes over a blank, which [Sandbox.Close] frees even after an error.
func (s *Sandbox) boot(b blank) (err error) {
	h, opts := s.host, s.opts
	s.init, s.cgroups = b.init, b.cgroups
	if b.ids != nil {
		s.image = &imageState{ids: b.ids, manyIDs: h.ids().singleIDReason == ""}
	}
	_, noStore := os.Lstat(opts.Store)
	if err := h.MakeStore(opts.Store); err != nil {
		return err
	}
	limits := opts.Limits
	if s.cell != nil {
		limits = withRoomForKernel(limits)
	}
	if err := s.cgroups.Limit(limits.Memory, limits.CPU); err != nil {
		return err
	}
	if s.image != nil || s.cell != nil {
		// RLIMIT_NPROC keeps each user out of the init's reserve of threads, but not several together.
		if err := s.cgroups.LimitProcesses(limits.Processes); err != nil {
			return err
		}
	}
	if err := s.setUp(); err != nil {
		return err
	}
	if err := s.openProc(); err != nil {
		return err
	}
	if err := s.openMemoryFolders(); err != nil {
		return err
	}
	if s.gateway, err = s.openGateway(); err != nil {
		return err
	}
	s.FS, s.launcher = s.allFiles(), local.At(site{s}, s.cgroups.Work, &h.table)
	if s.image != nil {
		if err := s.adoptImageUser(); err != nil {
			return err
		}
		s.FS = s.filesAs(s.image.user)
	}
	s.disk = h.disks.add(s)
	s.adoptShared()
	if err := s.updateView(slices.Concat(systemMounts(s.opts, s.cell != nil), s.imageMounts(), s.usageMounts(), procMounts(), opts.Mounts(false))); err != nil {
		return err
	}
	go s.watchView()
	s.watchLimits()
	if s.image != nil {
		s.makeImageFolders(noStore != nil && len(opts.Layers) == 0)
		return nil
	}
	for _, folder := range []string{runtimes.Scratch, opts.Home, opts.Workspace, "/tmp"} {
		_ = s.FS.MkdirAll(folder, 0o755) // what a sandbox has done to its folders is no reason to lock it out
	}
	return nil
}

// watchLimits starts to enforce the limits that no cgroup enforces.
func (s *Sandbox) watchLimits() {
	limits, lacks := s.opts.Limits, s.host.cgroups.Lacks
	if limits.Memory > 0 && (lacks[cgroup.Memory] != nil || s.cell != nil) {
		s.memory = &memoryLimit{sandbox: s, limit: limits.Memory}
	}
	if limits.CPU > 0 && limits.CPU < float64(runtime.NumCPU()) && lacks[cgroup.CPU] != nil {
		s.cpu = &cpuLimit{sandbox: s, cores: limits.CPU, wake: make(chan struct{}, 1)}
		go s.cpu.watch()
	}
}

// memoryKills counts the processes that were killed for the memory limit.
func (s *Sandbox) memoryKills() int {
	if s.memory != nil {
		return int(s.memory.kills.Load())
	}
	return s.cgroups.MemoryKills()
}

// memoryFolderSizes bounds /run and /dev/shm. Together they leave room for a process that empties them.
func memoryFolderSizes(limits runtimes.Limits) (run, shared int64) {
	const largestRun = 1 << 30
	memory := cmp.Or(limits.Memory, 4*largestRun)
	return min(memory/4, largestRun), memory / 2
}

func (s *Sandbox) setUp() error {
	opts := s.opts
	runSize, sharedSize := memoryFolderSizes(opts.Limits)
	setup := pid1.Setup{
		Hostname: opts.Hostname, Port: opts.Port, Cgroup: s.cgroups.Work != "",
		Processes: uint64(opts.Limits.Processes), FileSize: uint64(opts.Limits.Disk),
		RunSize: runSize, SharedSize: sharedSize,
		InotifyInstances: inotifyShare("instances"), InotifyWatches: inotifyShare("watches"),
		Limits: s.limitFiles(),
		// In a shared workspace a file may belong to the host's root.
		NoSetID: opts.Shared != "",
	}
	if s.cell != nil { // its init starts no process, and the guest has these limits
		setup.Cgroup, setup.Processes, setup.FileSize, setup.NoSetID = false, 0, 0, false
	}
	specs := s.storeSpecs()
	if s.image != nil {
		setup.Image = &pid1.ImageSetup{ManyIDs: s.image.manyIDs}
	} else {
		setup.Private = []string{"/tmp", "/var/tmp", opts.Home, opts.Workspace}
	}
	if setup.Layers = len(specs) - 1; setup.Cgroup {
		specs = append(specs, treeSpec{Path: s.cgroups.Work, Writable: true})
	}
	trees, err := s.host.openTrees(specs)
	if err != nil {
		return err
	}
	given, err := allOpen(trees)
	if err != nil {
		return err
	}
	defer wire.Close(given...)
	defer s.cgroups.Joined()
	for _, tasks := range s.cgroups.Tasks {
		given = append(given, int(tasks.Fd()))
	}
	reply, received, err := s.init.call(setup, given...)
	if err != nil {
		return err
	}
	s.noListener = reply.NoListener
	if last := len(received) - 1; setup.Layers > 0 {
		go s.servePauses(received[last])
		received = received[:last]
	}
	s.root, s.segments = os.NewFile(uintptr(received[0]), "/"), os.NewFile(uintptr(received[1]), "segments")
	if s.image != nil {
		workers := len(received) - pid1.FileWorkers
		s.image.inspector, s.image.workers = newFileWorkers(received[workers:workers+1]), newFileWorkers(received[workers+1:])
		received = received[:workers]
	}
	for _, fd := range received[2:] {
		socket := os.NewFile(uintptr(fd), "listener")
		listener, failed := net.FileListener(socket)
		if err = errors.Join(err, failed, socket.Close()); failed == nil {
			s.Listeners = append(s.Listeners, listener)
		}
	}
	return err
}

// adoptShared gives away a workspace that cannot be lent, if nothing in it is anyone else's.
func (s *Sandbox) adoptShared() {
	spec := treeSpec{Path: s.opts.Shared, Writable: true, Own: true}
	if s.opts.Shared == "" || s.host.foreignOwner(spec) == nil || s.image != nil && s.image.ids.separate {
		return
	}
	trees, err := s.host.openTrees([]treeSpec{spec})
	if err == nil && trees[0].err == nil {
		wire.Close(trees[0].fd)
	}
	if entries, _ := os.ReadDir(spec.Path); err != nil || !errors.Is(trees[0].err, errNotOwned) || len(entries) > 0 && !s.opts.CountShared {
		return
	}
	_ = filepath.WalkDir(spec.Path, func(name string, _ fs.DirEntry, _ error) error { return s.host.Give(name) }) // the mount reports a failure
}

// Start starts a process.
func (s *Sandbox) Start(spec runtimes.Spec) (runtimes.Process, error) {
	return s.startWith(spec, func(spec runtimes.Spec) (runtimes.Process, error) {
		s.held.RLock()
		defer s.held.RUnlock()
		return s.launcher.Start(spec)
	})
}

// startWith has launch start a process, with the sandbox's mounts up to date and its limits watched.
func (s *Sandbox) startWith(spec runtimes.Spec, launch func(runtimes.Spec) (runtimes.Process, error)) (runtimes.Process, error) {
	if err := s.disk.admitProcess(); err != nil {
		return nil, err
	}
	p := newProcess(s, &spec)
	var err error
	for _, fresh := range []bool{false, true} {
		if err = s.show(s.opts.Mounts(fresh)); err != nil {
			return nil, err
		}
		if p.Process, err = launch(spec); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if errors.Is(err, unix.EAGAIN) {
		return nil, fmt.Errorf("the sandbox runs %d processes and threads, which is its limit; end some, or raise its limits.processes: %w", s.opts.Limits.Processes, err)
	} else if err != nil {
		return nil, err
	}
	s.activateLimits()
	go p.await()
	return p, nil
}

// activateLimits tells the watches that a process runs.
func (s *Sandbox) activateLimits() {
	if s.memory != nil {
		s.memory.activate()
	}
	if s.cpu != nil {
		s.cpu.activate()
	}
}

// Done is closed when nothing runs in the sandbox any more, for whatever reason.
func (s *Sandbox) Done() <-chan struct{} { return s.init.done }

func (s *Sandbox) hasEnded() bool {
	select {
	case <-s.Done():
		return true
	default:
		return false
	}
}

// killAll kills the sandbox's processes, and leaves the sandbox running.
func (s *Sandbox) killAll() {
	if s.cell != nil {
		s.cell.guest.KillAll()
	} else {
		s.signalAll(unix.SIGKILL)
	}
}

// signalAll signals every process except the init.
func (s *Sandbox) signalAll(sig unix.Signal) {
	_, _, _ = s.init.call(pid1.Request{SignalAll: sig}) // this fails only if the init has ended, and every process with it
}

// DiskUsed returns what its files took when they were last measured.
func (s *Sandbox) DiskUsed() int64 { return s.disk.lastUsed() }

// Hold keeps the sandbox's processes and the file API from changing its files, until the release.
func (s *Sandbox) Hold() (runtimes.Frozen, error) { return s.hold(stillPatience) }

// hold is [Sandbox.Hold], and fails if the processes have not all stopped within patience.
func (s *Sandbox) hold(patience time.Duration) (held runtimes.Frozen, err error) {
	shared := -1
	if s.opts.Shared != "" {
		if shared, err = s.allFiles().open(s.opts.Workspace, unix.O_PATH|unix.O_DIRECTORY, 0); err != nil {
			return held, fmt.Errorf("opening the workspace: %w", err)
		}
		held.Shared = layer.FD(shared)
	}
	s.changing.Lock()
	s.held.Lock()
	unlock := func() {
		s.held.Unlock()
		s.changing.Unlock()
		wire.Close(shared)
	}
	resume, err := s.pauseLocked(patience)
	if err != nil {
		unlock()
		return runtimes.Frozen{}, err
	}
	held.MountPoints = s.mountPoints()
	held.Release = func() {
		resume()
		unlock()
	}
	return held, nil
}

// Close kills all that runs in the sandbox, and returns when it has gone.
func (s *Sandbox) Close() error {
	if s.init != nil {
		s.init.kill()
		<-s.init.done
	}
	if s.disk != nil {
		s.host.disks.remove(s.disk)
	}
	var err error
	for _, l := range s.Listeners {
		_ = l.Close() // its server may have closed it
	}
	s.gateway.close()
	if s.launcher != nil {
		err = s.launcher.Close()
	}
	if s.proc != nil {
		err = errors.Join(err, s.proc.Close())
	}
	for _, folder := range s.memoryFolders {
		err = errors.Join(err, folder.Close())
	}
	if s.root != nil {
		s.reopenRoot()
		err = errors.Join(err, s.root.Close(), s.segments.Close())
	}
	if s.cgroups != nil {
		s.cgroups.Close()
	}
	if s.image != nil {
		s.image.close()
	}
	// An overlay leaves a folder there that not even its owner can list, or so remove.
	_ = os.Chmod(filepath.Join(s.opts.Store, pid1.WorkDir, "work"), 0o700) // there may be none
	return err
}

// reopenRoot undoes a "chmod 0 /", after which no command could start, and a plain user's server could not read the store.
func (s *Sandbox) reopenRoot() {
	root, err := s.root.SyscallConn()
	if err != nil {
		return
	}
	_ = root.Control(func(fd uintptr) { // this fails once the sandbox is closed
		var info unix.Stat_t
		if unix.Fstat(int(fd), &info) == nil && info.Mode&0o500 != 0o500 {
			_ = unix.Chmod(byDescriptor(int(fd)), info.Mode&0o7777|0o755) // what follows reports a failure
		}
	})
}

// Probe boots a sandbox that has nothing, to see whether the system allows any.
func (h *Host) Probe() error {
	_, err := h.probe()
	return err
}

func (h *Host) probe() (gateway, error) {
	dir, err := os.MkdirTemp("", "sandhost-probe-")
	if err != nil {
		return gateway{}, err
	}
	defer os.RemoveAll(dir)
	s, err := h.Boot(runtimes.BootSpec{
		Hostname: "probe", Store: filepath.Join(dir, "store"), Home: "/home/user", Workspace: "/workspace", Port: 8080,
		Mounts: func(bool) []runtimes.Mount { return nil },
	})
	if err != nil {
		return gateway{}, err
	}
	return s.gateway, s.Close()
}
