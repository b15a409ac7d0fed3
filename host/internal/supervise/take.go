package supervise

import (
	"io"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes"
)

// Take is [Start] for a program that the sandbox's restored machine has brought along.
func Take(b *broker.Broker, sb *sandbox.Sandbox, id runtimes.ID, stdout, stderr io.WriteCloser) (*Process, error) {
	machine, ok := sb.Machine.(runtimes.Restored)
	if !ok {
		return nil, runtimes.ErrCannotRestore
	}
	p, err := machine.TakeProcess(id, stdout, stderr)
	if err != nil {
		return nil, err
	}
	sb.Adopt()
	return &Process{Process: p, sandbox: sb, grace: b.KillGrace}, nil
}
