package fleet

import (
	"fmt"
	"os"
	"slices"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// narrow returns a template's network with a caller's in its place. Private addresses
// stay where the caller's rules reach them, and the operator's secrets where they name their hosts.
func narrow(template, asked config.Network) config.Network {
	n := config.Network{Mode: asked.Mode, Allow: asked.Allow, Private: template.Private, Secrets: slices.Clone(asked.Secrets)}
	if asked.Mode != egress.Public && len(template.Private) > 0 {
		hosts := slices.Clone(asked.Allow)
		for _, secret := range asked.Secrets {
			hosts = append(hosts, secret.Host)
		}
		n.Private = egress.Common(template.Private, hosts)
	}
	for _, secret := range template.Secrets {
		if asked.Mode == egress.Public || slices.Contains(asked.Allow, secret.Host) {
			n.Secrets = append(n.Secrets, secret)
		}
	}
	return n
}

// checkNetwork says why a caller may not have a network.
func (s *settings) checkNetwork(template config.Network, asked *config.Network) error {
	if asked == nil {
		return nil
	}
	switch *asked = asked.WithMode(egress.None); {
	case asked.Mode == config.HostNetwork:
		return denied(`only a template in sandbox.toml can give the network mode "host"`)
	case len(asked.Private) > 0:
		return denied("only a template in sandbox.toml can list private addresses, under network.private")
	}
	policy := asked.Policy()
	if err := policy.Check(); err != nil {
		return invalid("network", err)
	}
	if template.Mode == config.HostNetwork || policy.Within(template.Policy()) == nil {
		return nil
	}
	ceiling := s.Sandboxes.MaxNetwork.WithMode(egress.Public).Policy()
	ceiling.Private = template.Private
	if err := policy.Within(ceiling); err != nil {
		return denied("%v; that is sandboxes.max_network in sandbox.toml", err)
	}
	return nil
}

// widestNetwork returns the ceiling, or nil where a template gives more by itself.
func (s *settings) widestNetwork(template config.Network) *config.Network {
	ceiling := s.Sandboxes.MaxNetwork.WithMode(egress.Public)
	widest := config.Network{Mode: ceiling.Mode}
	if widest.Mode == egress.Allow {
		widest.Allow = slices.Concat(ceiling.Allow, template.Private)
	}
	if template.Mode == config.HostNetwork || template.Policy().Within(narrow(template, widest).Policy()) != nil {
		return nil
	}
	return &widest
}

// gate returns a sandbox's way out, which follows changes to its record and to the configuration.
func (f *Fleet) gate(m *member) *egress.Gate {
	id, template := m.ID, m.Template
	policy := func() egress.Policy {
		f.mu.Lock()
		r := m.record
		f.mu.Unlock()
		if t, err := f.settings.Load().template(&r); err == nil && t.Network.Mode != config.HostNetwork {
			return t.Network.Policy()
		}
		return egress.Policy{Mode: egress.None}
	}
	return f.proxy.Gate(id, policy, func(key string) string {
		if template == "" {
			return "sandbox.network." + key + " in sandbox.toml"
		}
		inFile := fmt.Sprintf("templates.%s.network.%s in sandbox.toml", template, key)
		if key == "private" {
			return inFile
		}
		return fmt.Sprintf("the sandbox's network.%s (or %s)", key, inFile)
	})
}

// OnHostNetwork returns what tells which sandbox, if any, holds a socket. It
// returns nil while no sandbox shares the host's network.
func (f *Fleet) OnHostNetwork() func(inode uint64) *sandbox.Sandbox {
	var runs []*run
	for r := range f.onHostNetwork.Range {
		runs = append(runs, r.(*run))
	}
	if len(runs) == 0 {
		return nil
	}
	return func(inode uint64) *sandbox.Sandbox {
		for _, r := range runs {
			if r.Machine.OwnsSocket(inode) {
				return r.Sandbox
			}
		}
		return nil
	}
}

// IsSandboxUser reports whether a user of the host is one that only sandboxes run as.
func (f *Fleet) IsSandboxUser(uid int) bool {
	return os.Geteuid() == 0 && uid == f.settings.Load().Sandbox.HostID
}
