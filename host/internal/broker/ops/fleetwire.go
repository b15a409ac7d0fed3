package ops

import (
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/snapshot"
)

// The fleet's types are free to change, and the ABI's are not. This file maps between them.

func requestOf(args abi.NewSandbox) fleet.Request {
	return fleet.Request{
		Name: args.Name, Template: args.Template, Image: args.Image, Snapshot: args.Snapshot, Workspace: args.Workspace, Env: args.Env, Labels: args.Labels,
		Lifetime: unlessZero(config.Duration(handle.Millis(args.Lifetime))), OnExpiry: string(args.OnExpiry), IdleStop: durationOf(args.IdleStop),
		Limits: config.Resources{
			Memory: unlessZero(config.Size(args.Limits.Memory)), Disk: unlessZero(config.Size(args.Limits.Disk)),
			CPU: unlessZero(args.Limits.CPU), Processes: unlessZero(args.Limits.Processes),
		},
		Network: networkOf(args.Network), WidestNetwork: isWidest(args.Network),
		Suspension: suspensionOf(args.Suspension), Ports: (*fleet.PortAccess)(args.Ports), Sampled: args.Sampled, Memory: args.Memory,
	}
}

func isWidest(n *abi.Network) bool { return n != nil && n.Mode == abi.NetworkWidest }

func suspensionOf(s *abi.Suspension) *fleet.Suspension {
	if s == nil {
		return nil
	}
	return &fleet.Suspension{ResumeFor: *durationOf(&s.ResumeFor), Retention: *durationOf(&s.Retention)}
}

func unlessZero[T config.Size | config.Duration | int | float64](value T) *T {
	if value == 0 {
		return nil
	}
	return &value
}

func durationOf(n *int64) *config.Duration {
	if n == nil {
		return nil
	}
	return new(config.Duration(handle.Millis(*n)))
}

func networkOf(n *abi.Network) *config.Network {
	if n == nil {
		return nil
	}
	network := &config.Network{Mode: string(n.Mode), Allow: n.Allow, Deny: n.Deny}
	for _, s := range n.Secrets {
		network.Secrets = append(network.Secrets, config.Secret{Host: s.Host, Header: s.Header, Value: s.Value})
	}
	return network
}

func timeOf(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func describeSandbox(info fleet.Info, err error) (abi.NamedSandbox, error) {
	described := abi.NamedSandbox{
		ID: info.ID, Name: info.Name, Running: !info.StartedAt.IsZero(), Paused: info.Status == fleet.StatusPaused,
		Template: info.Template, Isolation: info.Isolation, SavesMemory: info.SavesMemory, Hint: info.Hint,
		Workspace: info.Workspace, Image: info.Image, Snapshot: info.Snapshot, Labels: info.Labels,
		Limits:   abi.Resources{Memory: info.Limits.Memory, Disk: info.Limits.Disk, CPU: info.Limits.CPU, Processes: info.Limits.Processes},
		Network:  abi.Network{Mode: abi.NetworkMode(info.Network.Mode), Allow: info.Network.Allow, Deny: info.Network.Deny},
		IdleStop: time.Duration(info.IdleStop).Milliseconds(), OnExpiry: abi.Expiry(info.OnExpiry),
		CreatedAt: timeOf(info.CreatedAt), StartedAt: timeOf(info.StartedAt), ExpiresAt: timeOf(info.ExpiresAt), SuspendedAt: timeOf(info.SuspendedAt),
	}
	if s := info.Suspension; s != nil {
		described.Suspension = &abi.Suspension{ResumeFor: time.Duration(s.ResumeFor).Milliseconds(), Retention: time.Duration(s.Retention).Milliseconds()}
	}
	for _, s := range info.Network.Secrets {
		described.Network.Secrets = append(described.Network.Secrets, abi.Secret{Host: s.Host, Header: s.Header})
	}
	return described, err
}

func describeSnapshot(info snapshot.Info) abi.Snapshot {
	return abi.Snapshot{
		ID: info.ID, Name: info.Name, Sandbox: info.Sandbox, Workspace: info.Workspace, Size: info.Bytes, Memory: info.Memory, Labels: info.Labels,
		CreatedAt: timeOf(info.CreatedAt), ExpiresAt: timeOf(info.ExpiresAt),
	}
}
