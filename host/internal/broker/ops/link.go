package ops

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
)

func sandboxLink(c *broker.Call, _ abi.None) (abi.Link, error) {
	if c.Broker.Fleet == nil {
		return abi.Link{}, abi.Errorf(abi.CodeUnsupported, "this host has no sandboxes to link to")
	}
	return broker.Later(c, func() (abi.Link, error) {
		key, err := c.Broker.Fleet.LinkKey(c.Scope.Sandbox.ID, c.Plugin.Name)
		return abi.Link{Key: key}, err
	})
}
