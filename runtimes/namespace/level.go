package namespace

import (
	"runtime"

	"github.com/sandhost/sandhost/runtimes"
)

// Level returns isolation "namespace".
func Level() runtimes.Level {
	return runtimes.Level{
		Name: "namespace", Open: openDriver, Default: runtime.GOOS == "linux",
		// The driver must divide the server's cgroup before any other process is in it.
		ServerOnly: true, Family: "namespace",
		Images: true, Mounts: true, HostNetwork: true,
		MissingProgram: "install it in the sandbox, or use an image that has it",
		MountPoints:    mountPointsOf,
		SystemPaths:    systemPaths,
	}
}
