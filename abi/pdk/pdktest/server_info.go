package pdktest

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/rules"
)

func serverInfo(c *call, _ abi.ServerArgs) (abi.Server, error) {
	machine := abi.Resources{CPU: 2, Memory: 8 << 30, Disk: 64 << 30}
	return abi.Server{Templates: []string{"default"}, PortDomain: "localhost", Machine: machine}, c.needs(rules.ReadSandboxes)
}

// sandboxUsage has one sample, of a sandbox that uses nothing.
func sandboxUsage(c *call, args abi.SandboxArgs) (abi.Samples, error) {
	_, err := c.reachSandbox(rules.ReadSandboxes, args.Sandbox)
	return abi.Samples{Samples: []abi.Sample{{At: c.host.now}}}, err
}

// suspend follows a pause or stop that was asked for.
func (h *Host) suspend() {
	if rule := h.info.Suspension; rule != nil && h.info.SuspendedAt == 0 {
		h.info.SuspendedAt = h.now
		h.retain()
	}
}

// retain starts the retention of a suspended sandbox.
func (h *Host) retain() {
	if h.expireAt(0); h.info.Suspension.Retention > 0 {
		h.expireAt(h.info.SuspendedAt + h.info.Suspension.Retention)
	}
}

// endSuspension comes before a wake.
func (h *Host) endSuspension() error {
	if h.info.SuspendedAt == 0 {
		return nil
	} else if h.info.Suspension.ResumeFor == 0 {
		return abi.Errorf(abi.CodeConflict, "the sandbox is paused until it is given a new lifetime")
	}
	h.info.SuspendedAt = 0
	h.expireAt(h.deadline(h.info.Suspension.ResumeFor))
	return nil
}
