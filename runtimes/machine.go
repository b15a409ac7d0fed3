package runtimes

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"

	"github.com/sandhost/sandhost/workspace"
	"github.com/sandhost/sandhost/workspace/layer"
)

const (
	// FilesDir is the folder, in a [BootSpec.Store], with the sandbox's files by their paths.
	FilesDir = "files"
	// Scratch is where a confined sandbox has a small folder that no snapshot holds.
	Scratch = "/run/sandhost"
)

// BootSpec describes a sandbox to its [Driver]. An unconfined level reads only Home and Shared.
type BootSpec struct {
	Hostname string
	// Store is the folder for what the sandbox writes. The driver makes it if it is
	// missing, and may keep work folders beside it.
	Store string
	// Layers are the read-only folders of snapshots that lie below the store, the top one first.
	Layers []string
	// Image, if set, lies below the layers and is the sandbox's system.
	Image *Image
	// Home and Workspace are paths in the sandbox. With an image, an empty Home stands for that of its user.
	Home, Workspace string
	// Shared, if set, is a folder of the host that the sandbox has as its
	// workspace. It counts towards the disk limit only with CountShared.
	Shared      string
	CountShared bool
	// Mounts returns what else the sandbox sees of the host. It is asked before each
	// process starts, with fresh if a program was not found. A mount stays once it is made.
	Mounts func(fresh bool) []Mount
	Limits Limits
	// Port is the port on the sandbox's loopback that leads to [View.Listeners].
	// Zero shares the host's network instead.
	Port int
	// HTTP carries the requests of an emulated sandbox, which has no sockets.
	HTTP http.RoundTripper
}

// Image is a system of the sandbox's own, in which it can be root. It has Layers or a Folder.
type Image struct {
	// Layers are read-only folders that [Layers.Run] has written, the top one first. There may be none.
	Layers []string
	// Folder is a tree of the operator's, such as debootstrap makes.
	Folder string
	// User is who processes and the file API are, in the form of [Spec.User]. It is root if empty.
	User string
}

// Account is a user of a sandbox.
type Account struct {
	Name, Home string
	UID, GID   int
	// FS is the sandbox's files, with this user's rights.
	FS workspace.FS
}

// ErrNoUser is returned for a user that a sandbox does not have, or cannot become.
var ErrNoUser = errors.New("no such user")

// Machine is one running sandbox. It is safe for concurrent use. A method that is
// given a context that has ended does nothing, and returns the context's cause.
type Machine interface {
	// View returns what the sandbox's processes find. It is the same on each call.
	View() View
	// Start starts a process in a session and a tree of its own. The process outlives the context.
	Start(context.Context, Spec) (Process, error)
	// Dial connects to a TCP address as a process of the sandbox would.
	// An emulated machine returns [errors.ErrUnsupported].
	Dial(context.Context, netip.AddrPort) (net.Conn, error)
	// Freeze keeps the files in the store from changing, until the release.
	// An unconfined machine returns [errors.ErrUnsupported].
	Freeze(context.Context) (Frozen, error)

	// DiskUsed returns the bytes that the sandbox's files took when they were last measured, or 0.
	DiskUsed() int64
	// HasOrphans reports whether something runs that no [Process] may know of, such as a daemon.
	HasOrphans() bool
	// OwnsSocket reports whether a confined sandbox on the host's network holds a socket.
	OwnsSocket(inode uint64) bool

	// Done is closed once the machine has ended, by itself or through Close.
	Done() <-chan struct{}
	// Close stops the machine and keeps its store. Its processes must be closed first.
	Close() error
}

// View is a sandbox as its processes find it.
type View struct {
	// FS is the files that they see, with their rights.
	FS                             workspace.FS
	User, Home, Workspace, Scratch string
	// Env has variables that the level wants, unless the operator has set them.
	Env map[string]string
	// Listeners accept the sandbox's connections to [BootSpec.Port].
	Listeners []net.Listener
	// Gateway is nil if the sandbox has the host's network, or can reach out only through Listeners.
	Gateway Gateway
	// LookUp finds a user, in the form of [Spec.User]. It is nil if the sandbox has no user but User.
	LookUp func(user string) (Account, error)
	// Lacks says, a sentence each, what does not work in the sandbox as it would on a machine of its own, and what would mend it.
	Lacks []string
	// Interpreters returns those that the level itself provides. It may be nil.
	Interpreters func() []Interpreter
}

// Interpreter serves a language in one level's sandboxes, in place of the runtimes of a family.
type Interpreter struct {
	Language, Family, Description, Extension, Version string
	Aliases                                           []string
	// Command starts a process that reads a line of JSON for each cell, as abi/pdk/repl sends it.
	Command []string
	// Problem says why it cannot run, and what to do.
	Problem string
}

// Frozen is a machine whose files can be copied as of one moment.
type Frozen struct {
	// Shared is the open workspace, if that is a folder of the host.
	Shared layer.FD
	// MountPoints are the paths that a copy must leave out.
	MountPoints []string
	Release     func()
}

var (
	// ErrNotStill is returned by [Machine.Freeze] when the processes cannot all be frozen or stopped.
	ErrNotStill = errors.New("the sandbox cannot be held still, so its files cannot be copied as of one moment; try again, or stop it first")
	// ErrStopped is returned by a machine that has ended.
	ErrStopped = errors.New("the sandbox has stopped")
)

// CheckRunning returns the error with which a method of m must refuse to begin, or nil.
func CheckRunning(ctx context.Context, m Machine) error {
	select {
	case <-m.Done():
		return ErrStopped
	default:
		return context.Cause(ctx)
	}
}
