// Package gvisor is the driver of isolation "gvisor": real processes on a kernel of their own, whose memory can be saved.
//
// A sandbox is a cell of package namespace, which has its files, ids, cgroups and gateway. In the cell,
// runsc starts gVisor. gVisor's first process is this same binary (package pid1), which runs
// all others for the server, over a link (package link). So a program that imports this package runs itself again.
//
// gVisor boots before the sandbox's files are known, with a root that has only the init. The files
// are mounted afterwards, and the init then makes them its root. That lets one sandbox be kept ready.
package gvisor

import (
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace"
)

// Level returns isolation "gvisor".
func Level() runtimes.Level {
	level := namespace.Level()
	level.Name, level.Open, level.Default, level.Alternative = "gvisor", openDriver, false, level.Name
	// gVisor cannot save the sockets of the host's network.
	level.Memory, level.HostNetwork = true, false
	return level
}
