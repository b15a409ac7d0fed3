package main

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk"
)

const (
	trafficTokenHeader = "E2B-Traffic-Access-Token"
	// maxDenied bounds the ranges that are left of denyOut once allowOut is cut out of it.
	maxDenied = 1024
)

// egressOptions is the part of a sandbox's network that an update replaces.
type egressOptions struct {
	Allow      []string                   `json:"allowOut,omitempty"`
	Deny       []string                   `json:"denyOut,omitempty"`
	Rules      map[string][]transformRule `json:"rules,omitempty"`
	DNSServers []string                   `json:"dnsServers,omitempty"`
	Proxy      map[string]json.RawMessage `json:"egressProxy,omitempty"`
}

type transformRule struct {
	Transform struct {
		Headers map[string]string `json:"headers"`
	} `json:"transform"`
}

type networkOptions struct {
	egressOptions
	Public     *bool  `json:"allowPublicTraffic,omitempty"`
	Localhost  *bool  `json:"exposeLocalhostPorts,omitempty"`
	MaskHost   string `json:"maskRequestHost,omitempty"`
	HTTPSPorts []int  `json:"httpsPorts,omitempty"`
}

func (n networkOptions) ports() *abi.PortAccess {
	return &abi.PortAccess{Public: !isFalse(n.Public), TokenHeader: trafficTokenHeader, Host: strings.ReplaceAll(n.MaskHost, "${PORT}", "{port}"), TLS: n.HTTPSPorts}
}

// redacted stands for a header's value in a sandbox's info, which the sandbox itself can read.
const redacted = "<redacted>"

func (n networkOptions) withoutSecrets() networkOptions {
	rules := n.Rules
	n.Rules = map[string][]transformRule{}
	for domain, list := range rules {
		n.Rules[domain] = make([]transformRule, len(list))
		for i, rule := range list {
			headers := map[string]string{}
			for name := range rule.Transform.Headers {
				headers[name] = redacted
			}
			n.Rules[domain][i].Transform.Headers = headers
		}
	}
	return n
}

func parseRange(entry string) (netip.Prefix, bool) {
	if address, err := netip.ParseAddr(entry); err == nil {
		return netip.PrefixFrom(address, address.BitLen()), true
	}
	prefix, err := netip.ParsePrefix(entry)
	return prefix.Masked(), err == nil
}

// egress returns the host's form of the rules. At E2B all is allowed but denyOut, and
// allowOut wins over that. Here a deny list wins, so allowOut is cut out of it.
func (n networkOptions) egress(internet *bool) (*abi.Network, error) {
	switch {
	case n.Proxy != nil:
		return nil, badRequest("Sandhost has no proxy for each sandbox; leave out egressProxy, and set the server's HTTPS_PROXY")
	case len(n.DNSServers) > 0:
		return nil, badRequest("Sandhost answers a sandbox's DNS queries itself; leave out dnsServers")
	case isFalse(n.Localhost):
		return nil, badRequest("Sandhost reaches a sandbox's ports on its loopback; in place of exposeLocalhostPorts, turn off allowPublicTraffic")
	}
	var denied []netip.Prefix
	deniesAll := isFalse(internet)
	for _, entry := range n.Deny {
		prefix, ok := parseRange(entry)
		if !ok {
			return nil, badRequest("denyOut takes addresses and CIDR ranges, and %.255q is neither", entry)
		}
		denied, deniesAll = append(denied, prefix), deniesAll || prefix.Bits() == 0 && prefix.Addr().Is4()
	}
	secrets, err := n.secrets()
	if err != nil {
		return nil, err
	} else if deniesAll {
		return onlyTo(n.Allow, secrets), nil
	}
	for _, entry := range n.Allow {
		allowed, ok := parseRange(entry)
		if !ok {
			return nil, badRequest("a domain in allowOut, such as %.255q, needs ALL_TRAFFIC (0.0.0.0/0) in denyOut, which blocks the rest", entry)
		} else if denied = without(denied, allowed); len(denied) > maxDenied {
			return nil, badRequest("allowOut cuts denyOut into more than %d ranges", maxDenied)
		}
	}
	network := &abi.Network{Mode: abi.NetworkWidest, Secrets: secrets}
	for _, prefix := range denied {
		network.Deny = append(network.Deny, prefix.String())
	}
	return network, nil
}

// without returns the ranges with a hole cut out of them.
func without(ranges []netip.Prefix, hole netip.Prefix) (rest []netip.Prefix) {
	for _, r := range ranges {
		if !r.Overlaps(hole) {
			rest = append(rest, r)
			continue
		}
		// At each length between the two, the half that lacks the hole stays.
		for bit := r.Bits(); bit < hole.Bits(); bit++ {
			bytes := hole.Addr().AsSlice()
			bytes[bit/8] ^= 0x80 >> (bit % 8)
			address, _ := netip.AddrFromSlice(bytes)
			rest = append(rest, netip.PrefixFrom(address, bit+1).Masked())
		}
	}
	return rest
}

// covers reports whether a domain, which may start with "*.", stands for all that another does.
func covers(domain, other string) bool {
	suffix, wild := strings.CutPrefix(domain, "*")
	return domain == other || wild && strings.HasSuffix(other, suffix)
}

// onlyTo returns a network that reaches nothing but allow. A secret would open
// its host, which a rule at E2B does not, so each is narrowed to what is allowed.
func onlyTo(allow []string, secrets []abi.Secret) *abi.Network {
	if len(allow) == 0 {
		return &abi.Network{Mode: abi.NetworkNone}
	} else if slices.Contains(allow, "0.0.0.0/0") {
		return &abi.Network{Mode: abi.NetworkWidest, Secrets: secrets}
	}
	network := &abi.Network{Mode: abi.NetworkAllow, Allow: allow}
	for _, secret := range secrets {
		for _, entry := range allow {
			narrowed := secret
			if entry = strings.ToLower(entry); covers(secret.Host, entry) {
				narrowed.Host = entry
			} else if !covers(entry, secret.Host) {
				continue
			}
			if !slices.ContainsFunc(network.Secrets, func(s abi.Secret) bool { return s.Host == narrowed.Host && s.Header == narrowed.Header }) {
				network.Secrets = append(network.Secrets, narrowed)
			}
		}
	}
	return network
}

// secrets returns the headers of the rules, those of the narrowest domains first.
func (n egressOptions) secrets() (secrets []abi.Secret, _ error) {
	domains := slices.Sorted(maps.Keys(n.Rules))
	slices.SortStableFunc(domains, func(a, b string) int { return len(strings.TrimPrefix(b, "*")) - len(strings.TrimPrefix(a, "*")) })
	for _, domain := range domains {
		headers := map[string]string{}
		for _, rule := range n.Rules[domain] {
			maps.Copy(headers, rule.Transform.Headers)
		}
		for _, name := range slices.Sorted(maps.Keys(headers)) {
			if value := headers[name]; value == redacted || strings.Contains(value, "${e2b.") {
				return nil, badRequest("rules: give the value itself of the header %.100q for %.255q; Sandhost fills in no placeholder", name, domain)
			}
			secrets = append(secrets, abi.Secret{Host: strings.ToLower(domain), Header: name, Value: headers[name]})
		}
	}
	return secrets, nil
}

func setNetwork(t *pdk.Task, in struct {
	egressOptions
	ID       string `json:"id"`
	Internet *bool  `json:"allow_internet_access"`
},
) (any, error) {
	b, err := findSandbox(t, in.ID)
	if err != nil {
		return nil, err
	}
	b.record.Internet, b.record.Network.egressOptions = in.Internet, in.egressOptions
	network, err := b.record.Network.egress(in.Internet)
	if err == nil {
		b.record.Network = b.record.Network.withoutSecrets()
		_, err = t.UpdateSandbox(abi.SandboxChange{Sandbox: b.ID, Network: network, Labels: b.record.labels()})
	}
	return nil, err
}
