package namespace

import (
	"errors"

	"github.com/sandhost/sandhost/runtimes"
)

// CheckListener is [runtimes.PortOwner].
func (p *process) CheckListener(port uint16) error {
	if owner, ok := p.Process.(runtimes.PortOwner); ok {
		return owner.CheckListener(port)
	}
	return errors.ErrUnsupported
}
