// Package namespace is the driver of isolation "namespace": real processes in
// Linux namespaces of their own, under a seccomp filter. They see the host's system
// read-only and have no capabilities, or else have an image, in which they can be root.
//
// It needs neither root nor another program, but newuidmap for a plain user's images to
// have several users. A program that imports it runs itself again as each sandbox's
// init, as a helper for work on their files, and as the small process that forks those.
package namespace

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
