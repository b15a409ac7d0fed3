package main

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
)

// policy is a network policy as clients send it, in the present form or the one that replies have.
type policy struct {
	Mode string `json:"mode"`
	// Allow is a list of domains, or an object with each one's rules.
	Allow   json.RawMessage `json:"allow"`
	Subnets struct {
		Allow []string `json:"allow"`
		Deny  []string `json:"deny"`
	} `json:"subnets"`

	AllowedDomains []string          `json:"allowedDomains"`
	AllowedCIDRs   []string          `json:"allowedCIDRs"`
	DeniedCIDRs    []string          `json:"deniedCIDRs"`
	InjectionRules []json.RawMessage `json:"injectionRules"`
	ForwardRules   []json.RawMessage `json:"forwardRules"`
}

const noRules = "networkPolicy: Sandhost does not decrypt HTTPS, so it cannot enforce transform, forwardURL or response rules"

// networkOf returns a network that reaches no more than a policy allows, or nil for no policy.
func networkOf(text json.RawMessage) (*abi.Network, error) {
	if len(text) == 0 {
		return nil, nil //nolint:nilnil // it is optional
	}
	var p policy
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields() // what is unknown may be a restriction
	if err := decoder.Decode(&p); err != nil {
		return nil, badRequest("networkPolicy: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	domains, err := p.domains()
	if err != nil {
		return nil, err
	}
	ranges := slices.Concat(p.Subnets.Allow, p.AllowedCIDRs)
	switch {
	case p.Mode == "deny-all":
		return &abi.Network{Mode: abi.NetworkNone}, nil
	case p.Mode != "" && p.Mode != "custom" && p.Mode != "allow-all":
		return nil, badRequest("networkPolicy: the mode is allow-all, deny-all or custom, not %.64q", p.Mode)
	case len(p.InjectionRules)+len(p.ForwardRules) > 0:
		return nil, unsupported(noRules)
	case len(p.Subnets.Deny)+len(p.DeniedCIDRs) > 0:
		return nil, unsupported("networkPolicy: Sandhost cannot enforce subnets.deny; private addresses are out of reach without it, unless sandbox.toml lists them")
	case p.Mode == "allow-all", slices.Contains(domains, "*"):
		return &abi.Network{Mode: abi.NetworkPublic}, nil
	case len(domains)+len(ranges) == 0:
		return &abi.Network{Mode: abi.NetworkNone}, nil
	}
	return &abi.Network{Mode: abi.NetworkAllow, Allow: append(domains, ranges...)}, nil
}

func (p policy) domains() ([]string, error) {
	var listed []string
	if len(p.Allow) == 0 || json.Unmarshal(p.Allow, &listed) == nil {
		return append(listed, p.AllowedDomains...), nil
	}
	var rules map[string][]json.RawMessage
	if json.Unmarshal(p.Allow, &rules) != nil {
		return nil, badRequest("networkPolicy: allow must be a list of domains, or an object with a list of rules for each")
	}
	listed = slices.Sorted(maps.Keys(rules))
	for _, domain := range listed {
		if len(rules[domain]) > 0 {
			return nil, unsupported("%s, as for %.255q", noRules, domain)
		}
	}
	return append(listed, p.AllowedDomains...), nil
}

type policyView struct {
	Mode    string   `json:"mode"`
	Domains []string `json:"allowedDomains,omitempty"`
	Ranges  []string `json:"allowedCIDRs,omitempty"`
}

func viewPolicy(n abi.Network) policyView {
	if n.Mode == abi.NetworkNone || n.Mode == "" {
		return policyView{Mode: "deny-all"}
	} else if n.Mode != abi.NetworkAllow {
		return policyView{Mode: "allow-all"}
	}
	view := policyView{Mode: "custom"}
	for _, entry := range n.Allow {
		if _, err := netip.ParsePrefix(entry); err == nil {
			view.Ranges = append(view.Ranges, entry)
		} else {
			view.Domains = append(view.Domains, entry)
		}
	}
	return view
}
