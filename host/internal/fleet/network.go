package fleet

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// narrow returns a template's network with a caller's in its place. The template's deny entries always stay, private
// addresses where the caller's rules reach them, and the operator's secrets where they name their hosts.
func narrow(template, asked config.Network) config.Network {
	deny := slices.Concat(template.Deny, slices.DeleteFunc(slices.Clone(asked.Deny), func(entry string) bool { return slices.Contains(template.Deny, entry) }))
	if onlyDenies(&asked) {
		template.Deny = deny
		if template.Mode == config.HostNetwork {
			template.Mode = egress.Public // the host's network has no rules
		}
		return template
	}
	n := config.Network{Mode: asked.Mode, Allow: asked.Allow, Deny: deny, Private: template.Private, Secrets: slices.Clone(asked.Secrets)}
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

// onlyDenies reports whether a caller gives a deny list and nothing else, which leaves the other rules as they are.
func onlyDenies(n *config.Network) bool {
	return n != nil && n.Mode == "" && len(n.Deny) > 0 && len(n.Allow)+len(n.Private)+len(n.Secrets) == 0
}

// denyOver returns the network that a caller asks for, in place of an earlier one that may be nil.
func denyOver(earlier, asked *config.Network) *config.Network {
	if earlier == nil || !onlyDenies(asked) {
		return asked
	}
	changed := *earlier
	changed.Deny = asked.Deny
	return &changed
}

// checkNetwork says why a caller may not have a network.
func (s *settings) checkNetwork(template config.Network, asked *config.Network) error {
	if asked == nil {
		return nil
	} else if onlyDenies(asked) {
		return checkPolicy(narrow(template, *asked))
	}
	switch *asked = asked.WithMode(egress.None); {
	case asked.Mode == config.HostNetwork:
		return denied(`only a template in sandbox.toml can give the network mode "host"`)
	case len(asked.Private) > 0:
		return denied("only a template in sandbox.toml can list private addresses, under network.private")
	}
	policy := asked.Policy()
	if err := cmp.Or(checkPolicy(*asked), checkPolicy(narrow(template, *asked))); err != nil {
		return err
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

func checkPolicy(n config.Network) error {
	if err := n.Policy().Check(); err != nil {
		return invalid("network", err)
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

// widestWith is [settings.widestNetwork] with the deny list and secrets of rules, which may be nil.
func (s *settings) widestWith(template config.Network, rules *config.Network) *config.Network {
	widest := s.widestNetwork(template)
	if rules == nil || len(rules.Deny)+len(rules.Secrets) == 0 {
		return widest
	}
	if widest == nil && template.Mode == egress.Allow {
		widest = &config.Network{Mode: egress.Allow, Allow: slices.Concat(template.Allow, template.Private)}
	} else if widest == nil {
		widest = &config.Network{Mode: egress.Public}
	}
	widest.Deny, widest.Secrets = rules.Deny, rules.Secrets
	return widest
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
		if key == "deny" {
			return fmt.Sprintf("the sandbox's network.deny (or templates.%s.network.deny or sandboxes.max_network.deny in sandbox.toml)", template)
		}
		return fmt.Sprintf("the sandbox's network.%s (or %s)", key, inFile)
	})
}

// Refusals returns why a sandbox has lately not reached hosts, newest first.
func (f *Fleet) Refusals(id string) []egress.Refusal {
	var r *run
	f.mu.Lock()
	if m := f.sandboxes[id]; m != nil {
		r = m.run
	}
	f.mu.Unlock()
	if r == nil || r.gate == nil {
		return []egress.Refusal{}
	}
	return r.gate.Refusals()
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
	s := f.settings.Load().Sandbox
	return os.Geteuid() == 0 && (uid == s.HostID || s.InIDRange(uid))
}
