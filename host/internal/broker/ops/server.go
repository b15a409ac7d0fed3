package ops

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/principal"
)

func serverInfo(c *broker.Call, args abi.ServerArgs) (info abi.Server, _ error) {
	action := principal.Manage()
	own, confined := c.Caller.SandboxID()
	if confined {
		action = principal.UseSandbox(own)
	}
	if err := mayUseFleet(c, config.ReadSandboxes, action); err != nil {
		return info, err
	}
	if info.Machine = c.Broker.Fleet.Machine(); c.Broker.PortDomain != nil {
		info.PortDomain = c.Broker.PortDomain(args.BaseURL)
	}
	if !confined {
		for _, template := range c.Broker.Fleet.Templates(c.Caller.Team()) {
			info.Templates = append(info.Templates, template.Name)
		}
	}
	return info, nil
}

func sandboxUsage(c *broker.Call, args abi.SandboxArgs) (abi.Samples, error) {
	return readFleet(c, principal.UseSandbox(args.Sandbox), inSandbox(c, args.Sandbox, func(f *fleet.Fleet, id string) (abi.Samples, error) {
		samples, err := f.Usage(id)
		return abi.Samples{Samples: samples}, err
	}))
}
