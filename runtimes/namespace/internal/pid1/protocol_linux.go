// Package pid1 is the init of a sandbox. It is this same binary, run under the
// name [Name] in new namespaces, where it builds the filesystem, starts
// processes for the server and reaps them. When it ends, the kernel kills all
// the rest; and it ends when the server does.
package pid1

import (
	"syscall"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// Name is the first argument under which the binary is an init.
const Name = "sandhost-init"

// The descriptors that it starts with.
const (
	controlFD = 3
	// exitsFD takes a process's id and wait status, as two little-endian uint32.
	exitsFD = 4
	// seenFD is an eventfd, on which the server counts the replies to [Spawn] whose
	// processes it has looked up. Until then such a process is not reaped.
	seenFD = 5
)

// The folders of a sandbox's store.
const (
	filesDir = "files"
	WorkDir  = "work"
)

// Setup is the first message. With it come the tree of the store, those of the
// layers, that of the cgroup if there is one, and then the version 1 "tasks"
// files. The reply brings the root folder, the table of System V shared memory,
// and the listening sockets. With layers, a socket for pauses comes last: the init
// sends a byte to ask for one, is answered with a byte, and ends it with another.
type Setup struct {
	// Runner, if set, is all that the message says. Another [Setup] follows it.
	Runner   *RunnerSetup `json:",omitempty"`
	Hostname string
	// Port is listened to on loopback. Zero leaves the network as it is.
	Port int
	// Layers counts the read-only layers below the store's files, top first.
	Layers int
	// Private lists the folders that the sandbox always has, and cannot rename or remove. It is empty with an image.
	Private []string
	Cgroup  bool
	// Processes and FileSize are resource limits, or zero.
	Processes, FileSize uint64
	// RunSize and SharedSize bound /run and /dev/shm, in bytes.
	RunSize, SharedSize int64
	// InotifyInstances and InotifyWatches are the sandbox's share, or zero for no limit of its own.
	InotifyInstances, InotifyWatches int
	// Limits is what programs can read about their limits.
	Limits LimitFiles
	// NoSetID refuses to make set-id files. Folders may have those bits.
	NoSetID bool
	// Image is nil for a sandbox that has none.
	Image *ImageSetup
}

// Mount is [runtimes.Mount], which this package cannot import without package net.
type Mount struct {
	Path, Source string
	Writable     bool
	Text, Link   string
	Sealed       bool
	// Editable lets the sandbox write to the file that Text makes.
	Editable bool `json:",omitempty"`
	// Mirror, if set, changes the mirror of the folder at Path instead of mounting.
	Mirror *Mirror `json:",omitempty"`
}

// MirrorSuffix follows the path under which a reply reports a mirror as skipped.
const MirrorSuffix = "/."

// Mirror changes the entries of a mirror: a read-only folder in memory that lies
// over a folder of the host, and on which that folder's entries are mounted one by one.
type Mirror struct {
	// New creates an empty mirror first.
	New bool
	// Remove and Add are names of entries. The removals come first.
	Remove, Add []string
}

// Request is any later message. One field is set. They are answered in order,
// so one may be sent before the last has its reply.
type Request struct {
	// Mounts come with a tree for each that has a source.
	Mounts []Mount `json:",omitempty"`
	// Spawn comes with its folder, stdout, stderr and perhaps stdin. The reply brings a pidfd.
	Spawn *Spawn `json:",omitempty"`
	// FileSize is the new soft RLIMIT_FSIZE of every process. It cannot exceed that of the [Setup].
	FileSize uint64 `json:",omitempty"`
	// SignalAll is sent to every other process at once, so that none escapes it by forking.
	SignalAll syscall.Signal `json:",omitempty"`
	// RemoveSegments are ids of System V shared memory.
	RemoveSegments []int `json:",omitempty"`
	// Lift comes with a folder that is to be renamed and a pipe, which is closed once the overlay allows that.
	Lift bool `json:",omitempty"`
	// Inotify asks for an inotify instance, which counts towards the sandbox's share.
	Inotify bool `json:",omitempty"`
	// Socket is an address family. The reply brings a TCP socket of it.
	Socket int `json:",omitempty"`
	// Share asks for a tree of the sandbox's files, for [RunnerRequest.Attach].
	Share bool `json:",omitempty"`
	// Gateway asks for the sockets from [RulesSocket] to [ReplySocket].
	Gateway bool `json:",omitempty"`
}

// Spawn describes a process.
type Spawn struct {
	Program   string
	Argv, Env []string
	Terminal  bool
	// Group is the name of its cgroup, below that of the [Setup].
	Group string
	// Mark, unless it is zero, is its soft RLIMIT_LOCKS, by which the server knows its descendants.
	Mark uint64
	// User is nil in a sandbox with one user.
	User *User `json:",omitempty"`
}

// Reply answers a message.
type Reply struct {
	Failure *wire.Failure `json:",omitempty"`
	PID     int           `json:",omitempty"`
	// ExitCode is that of a runner's command.
	ExitCode int `json:",omitempty"`
	// NoListener, in the reply to a [Setup], says why the init cannot serve renames, chown and set-id bits.
	NoListener string `json:",omitempty"`
	// Skipped says why each mount that could not be made was not, by path.
	Skipped map[string]*wire.Failure `json:",omitempty"`
}
