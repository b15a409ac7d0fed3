package namespace

import (
	"os"

	"github.com/sandhost/sandhost/runtimes"
)

const processors = "/sys/devices/system/cpu"

// aptSetting keeps apt from downloading as another user, in an image that has only root.
const aptSetting = "/etc/apt/apt.conf.d/00sandhost-one-user"

// serverFiles are written by the server for each start. In an image root may edit them, as in Docker.
var serverFiles = []string{"/etc/hostname", "/etc/hosts", "/etc/resolv.conf"}

// systemPaths lists the mounts that every sandbox without an image has on this host.
func systemPaths() []string {
	paths := []string{"/proc", "/sys", "/dev", "/run"}
	for _, folder := range runtimes.SystemFolders {
		if _, err := os.Lstat(folder); err == nil {
			paths = append(paths, folder)
		}
	}
	return paths
}

// mountPointsOf lists where a sandbox with these mounts sees something else than its store, with or without an image.
func mountPointsOf(mounts []runtimes.Mount) []string {
	points := append([]string{"/proc", "/sys", "/dev", runtimes.Scratch, aptSetting}, serverFiles...)
	for _, m := range mounts {
		points = append(points, m.Path)
	}
	return points
}
