package config

import (
	"fmt"

	"github.com/sandhost/sandhost/runtimes"
)

// InIDRange reports whether a root server keeps a user of the host for sandboxes with an image.
func (s Sandbox) InIDRange(id int) bool { return id >= s.FirstID && id < s.FirstID+runtimes.IDCount }

func (s Sandbox) checkFirstID() error {
	if s.InIDRange(s.HostID) {
		return fmt.Errorf("the %d ids from it must not include sandbox.host_id", runtimes.IDCount)
	}
	return between(s.FirstID, 1<<16, 1<<32-2-runtimes.IDCount)
}
