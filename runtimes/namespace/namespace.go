// Package namespace is the driver of isolation "namespace": real processes in
// Linux namespaces of their own, without capabilities and under a seccomp
// filter, that see the system read-only and may change only their own files.
//
// It needs neither root nor another program. A program that imports it runs
// itself again as each sandbox's init, as a helper for work on their files, and
// as the small process that forks those.
package namespace

import "github.com/sandhost/sandhost/runtimes"

// HostOptions describes a [Host].
type HostOptions struct {
	// ID is the user and group that sandboxes have on the host if the server is
	// root. Otherwise they have the server's.
	ID int
	// FirstID is [runtimes.Settings.FirstID].
	FirstID int
	// Dir is a folder on the filesystem of the stores.
	Dir string
	// NoCgroup does without cgroups even where they are writable.
	NoCgroup bool
	// Hidden lists files and folders that no sandbox sees, but for what is mounted from inside them.
	Hidden []string
}

const processors = "/sys/devices/system/cpu"

// mountPointsOf lists where a sandbox with these mounts may have made a file or folder only to mount on.
func mountPointsOf(mounts []runtimes.Mount) []string {
	points := []string{"/proc", "/dev", "/run", processors, "/etc/hostname", "/etc/hosts"}
	for _, m := range mounts {
		points = append(points, m.Path)
	}
	return points
}
