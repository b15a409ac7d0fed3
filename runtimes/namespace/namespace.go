// Package namespace is the launcher of isolation "namespace": real processes in
// Linux namespaces of their own, without capabilities and under a seccomp
// filter, that see the system read-only and may change only their own files.
//
// It needs neither root nor another program. A program that imports it runs
// itself again as each sandbox's init, as a helper for work on their files, and
// as the small process that forks those.
package namespace

import (
	"errors"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace/layer"
)

// ErrNotStill is returned for a sandbox whose processes cannot all be frozen or stopped.
var ErrNotStill = errors.New("the sandbox cannot be held still, so its files cannot be copied as of one moment; try again, or stop it first")

// Scratch is a small folder in memory, which no snapshot holds.
const Scratch = "/run/sandhost"

// HostOptions describes a [Host].
type HostOptions struct {
	// ID is the user and group that sandboxes have on the host if the server is
	// root. Otherwise they have the server's.
	ID int
	// NoCgroup does without cgroups even where they are writable.
	NoCgroup bool
	// Hidden lists files and folders that no sandbox sees, but for what is mounted from inside them.
	Hidden []string
}

// Options describes a [Sandbox].
type Options struct {
	Hostname string
	// Store is the folder, made by [Host.MakeStore], that holds what the sandbox writes.
	Store string
	// Layers are read-only folders that lie below that, the top one first.
	Layers []string
	// RootFS lies below the layers, and makes them the whole root, in which the
	// sandbox is user 0. Without it the sandbox sees the host's system, and has
	// its own files only in Home, Workspace, /tmp and /var/tmp.
	RootFS          string
	Home, Workspace string
	// Shared is a folder of the host that is the workspace. It counts towards
	// the disk limit only with CountShared.
	Shared      string
	CountShared bool
	// Mounts returns what else the sandbox sees. It is asked before each process
	// starts, with fresh if a program was not found. A mount stays once it is made.
	Mounts func(fresh bool) []runtimes.Mount
	Limits runtimes.Limits
	// Port is listened to on the sandbox's loopback. Zero shares the host's network.
	Port int
	// Spare says that more like it will follow, so that one init is kept started for the next.
	Spare bool
}

// FilesDir is the folder in a store that holds the sandbox's files.
const FilesDir = "files"

const processors = "/sys/devices/system/cpu"

// MountPoints lists where a sandbox with these mounts may have made a file or folder only to mount on.
func MountPoints(mounts []runtimes.Mount) []string {
	points := []string{"/proc", "/dev", "/run", processors, "/etc/hostname", "/etc/hosts"}
	for _, m := range mounts {
		points = append(points, m.Path)
	}
	return points
}

// Held is a sandbox that is held still while its files are read.
type Held struct {
	// Shared is its workspace, if that is a folder of the host.
	Shared layer.FD
	// MountPoints are as a [layer.Job] wants them.
	MountPoints []string
	Release     func()
}
