package pid1

import (
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// The init of a cell starts no process in the sandbox's files. It has a runner: a thread with a root
// and a network of its own, which runs the commands of a container runtime. The runtime shows
// the files to a kernel of its own. The runner can work before the [Setup] that names those files.

// The paths in a runner's root.
const (
	// GuestRoot is a read-only folder for the runtime to use as its container's root.
	GuestRoot = "/guest"
	// GuestFiles is where [RunnerRequest.Attach] puts the sandbox's files.
	GuestFiles = GuestRoot + "/files"
	// LentFolder has a command's folder while the command runs.
	LentFolder = "/lent"
	// RunnerLog takes the standard error of every command.
	RunnerLog = "/log"
)

// RunnerSetup starts a runner. With it come the runner's socket, a tree for each mount that has a source,
// the version 2 cgroup if there is one, and then the version 1 "tasks" files.
// The reply brings a routing socket of the runner's network, and the [RunnerLog].
type RunnerSetup struct {
	// Mounts are made in their order. One with only a path is a folder.
	Mounts []Mount
	Cgroup bool
	// NoSetID refuses set-id bits.
	NoSetID bool
	// Overlay says that the [Setup] will have layers, whose folders must be lifted for a rename.
	Overlay bool
	// KeepOwners, with Overlay, has a chown change nothing in the host's files.
	KeepOwners bool
}

// RunnerRequest is a message on the runner's socket. The [Reply] comes when the work has ended.
type RunnerRequest struct {
	// Attach comes with the tree from [Request.Share].
	Attach bool `json:",omitempty"`
	// Argv is a command. With Stdio it comes with its stdin and stdout, and with Lend then with the tree for [LentFolder].
	Argv        []string `json:",omitempty"`
	Stdio, Lend bool     `json:",omitempty"`
}

type runner struct {
	conn              wire.Conn
	reaper            *reaper
	cgroup, null, log int
	// calls is the listener to its commands' renames and changes of owner, or -1.
	calls listener
}

// startRunner returns the files for the reply.
func (s *server) startRunner(setup *RunnerSetup, files []int) (handed []int, err error) {
	yieldMemoryFirst()
	unix.Umask(0o022)
	r := &runner{conn: wire.Conn(files[0]), reaper: &s.reaper, cgroup: -1, calls: -1}
	s.runner = r
	ready := make(chan error)
	go func() {
		runtime.LockOSThread()
		var err error
		handed, err = r.setUp(setup, files[1:])
		ready <- err
		for err == nil {
			err = r.serve()
		}
	}()
	err = <-ready
	return handed, err
}

func (r *runner) setUp(setup *RunnerSetup, files []int) (handed []int, err error) {
	if err := unix.Unshare(unix.CLONE_FS | unix.CLONE_NEWNS | unix.CLONE_NEWNET); err != nil {
		return nil, fmt.Errorf("making namespaces for the runtime: %w", err)
	}
	if files, err = r.buildRoot(setup.Mounts, files); err != nil {
		return nil, fmt.Errorf("making a root for the runtime: %w", err)
	}
	if setup.Cgroup {
		r.cgroup, files = files[0], files[1:]
	}
	if err := errors.Join(joinCgroups(files), loopbackUp()); err != nil {
		return nil, err
	}
	if err := r.confine(setup); err != nil {
		return nil, err
	}
	routes, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	log, err := unix.Open(RunnerLog, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return []int{routes, log}, err
}

func (r *runner) confine(setup *RunnerSetup) error {
	if setup.Overlay {
		// gVisor would fail to install a listener of its own below this one, and does without if Linux seems to have none.
		noOther := argument(1).when(unix.BPF_JSET, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, refuse(unix.EINVAL)).then(verdict(unix.SECCOMP_RET_ALLOW))
		p := load(callOffset).when(unix.BPF_JEQ, unix.SYS_SECCOMP, noOther)
		for _, call := range RenameCalls {
			p = p.when(unix.BPF_JEQ, call, verdict(unix.SECCOMP_RET_USER_NOTIF))
		}
		if setup.KeepOwners { // gVisor changes a file's owner only in this form, and not before the Setup, until which nobody answers
			byDescriptor := argument(4).when(unix.BPF_JSET, unix.AT_EMPTY_PATH, verdict(unix.SECCOMP_RET_USER_NOTIF)).then(verdict(unix.SECCOMP_RET_ALLOW))
			p = p.when(unix.BPF_JEQ, unix.SYS_FCHOWNAT, byDescriptor)
		}
		var err error
		if r.calls, err = withListener(func(flags uintptr) (int, error) { return installFilter(frame(p), flags) }); err != nil {
			return err
		}
	}
	p := load(callOffset)
	for _, call := range riskyCalls {
		p = p.when(unix.BPF_JEQ, call, refuse(unix.EPERM))
	}
	if os.Geteuid() != 0 {
		// A runtime changes to its container's user, which is root. Here there is only the id that it has already.
		p = p.when(unix.BPF_JEQ, unix.SYS_SETUID, refuse(0)).when(unix.BPF_JEQ, unix.SYS_SETGID, refuse(0))
	}
	if setup.NoSetID {
		p = refuseSetID(p, refuse(unix.EPERM))
	}
	_, err := installFilter(frame(p), 0)
	return err
}

// buildRoot leaves the host's files behind, and returns the files that follow the mounts' trees.
func (r *runner) buildRoot(mounts []Mount, files []int) (rest []int, err error) {
	if err := errors.Join(
		unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""), unix.Mount("tmpfs", stage, "tmpfs", unix.MS_NOSUID, "mode=755,size=2m"), unix.Chdir(stage),
		os.Mkdir("proc", 0o755), unix.Mount("proc", "proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""),
		os.Mkdir("dev", 0o755), os.WriteFile("dev/null", nil, 0o644), unix.Mount("/dev/null", "dev/null", "", unix.MS_BIND, ""),
		os.Mkdir("."+LentFolder, 0o755), os.Mkdir("."+GuestRoot, 0o755), unix.Mount("tmpfs", "."+GuestRoot, "tmpfs", unix.MS_NOSUID, "mode=755,size=1m"), os.Mkdir("."+GuestFiles, 0o755),
		unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"),
	); err != nil {
		return nil, err
	}
	for _, m := range mounts {
		err = os.MkdirAll(path.Dir(m.Path), 0o755)
		switch {
		case err != nil:
		case m.Source != "":
			err, files = mountAt(m.Path, files[0]), files[1:]
		case m.Link != "":
			err = os.Symlink(m.Link, m.Path)
		case m.Text != "":
			err = writeNew(unix.AT_FDCWD, m.Path, m.Text, 0o644)
		default:
			err = os.Mkdir(m.Path, 0o755)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.Path, err)
		}
	}
	// The runtime copies the mounts. Being shared, they pass on what is mounted later.
	if err := unix.MountSetattr(unix.AT_FDCWD, GuestRoot, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY, Propagation: unix.MS_SHARED}); err != nil {
		return nil, err
	}
	if r.null, err = unix.Open("/dev/null", unix.O_RDWR|unix.O_CLOEXEC, 0); err == nil {
		r.log, err = unix.Open(RunnerLog, unix.O_CREAT|unix.O_WRONLY|unix.O_APPEND|unix.O_CLOEXEC, 0o644)
	}
	return files, err
}

// mountAt makes a mount point for a tree, attaches the tree, and closes it.
func mountAt(name string, tree int) error {
	defer wire.Close(tree)
	info, err := statAt(tree)
	switch {
	case err != nil:
	case info.Mode&unix.S_IFMT == unix.S_IFDIR:
		err = os.MkdirAll(name, 0o755)
	default:
		err = unix.Mknod(name, unix.S_IFREG|0o644, 0)
	}
	if err != nil {
		return err
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, name, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// serve answers one request.
func (r *runner) serve() error {
	var request RunnerRequest
	files, err := r.conn.Receive(&request)
	if err != nil {
		return err
	}
	var reply Reply
	if request.Attach {
		err = attachFiles(files[0])
	} else {
		reply.ExitCode, err = r.run(request, files)
	}
	reply.Failure = wire.NewFailure(err)
	return r.conn.Send(reply)
}

// pathInFiles returns the path, among a sandbox's files, of what its runtime has open. The runtime has
// [GuestRoot] at a place of its own choice.
func pathInFiles(seen string) string {
	_, rest, _ := strings.Cut(seen+"/", "/"+path.Base(GuestFiles)+"/")
	return path.Clean("/" + rest)
}

// attachFiles covers the host's /proc and terminals, which the runtime's kernel has no use for.
func attachFiles(tree int) error {
	err := mountAt(GuestFiles, tree)
	for _, folder := range []string{"/proc", "/dev/pts"} {
		if err == nil {
			err = unix.Mount("tmpfs", GuestFiles+folder, "tmpfs", unix.MS_RDONLY, "mode=555")
		}
	}
	return err
}

func (r *runner) run(request RunnerRequest, files []int) (exitCode int, _ error) {
	stdio := []uintptr{uintptr(r.null), uintptr(r.null), uintptr(r.log)}
	if request.Stdio {
		stdio[0], stdio[1] = uintptr(files[0]), uintptr(files[1])
		defer wire.Close(files[:2]...)
	}
	if request.Lend {
		if err := mountAt(LentFolder, files[len(files)-1]); err != nil {
			return 0, err
		}
		defer unix.Unmount(LentFolder, unix.MNT_DETACH) //nolint:errcheck // it has just been mounted
	}
	sys := &syscall.SysProcAttr{UseCgroupFD: r.cgroup >= 0, CgroupFD: r.cgroup}
	status, err := r.reaper.runToEnd(func() (int, error) {
		return syscall.ForkExec(request.Argv[0], request.Argv, &syscall.ProcAttr{Env: []string{"PATH=/bin", mapperMark + "=1"}, Files: stdio, Sys: sys})
	})
	if err == nil && status.Signaled() {
		err = fmt.Errorf("signal: %v", status.Signal())
	}
	return max(status.ExitStatus(), 0), err
}
