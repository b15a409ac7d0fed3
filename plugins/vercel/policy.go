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
	InjectionRules []injection       `json:"injectionRules"`
	ForwardRules   []json.RawMessage `json:"forwardRules"`
}

// A rule is about the requests for a domain.
type rule struct {
	Transform []struct {
		Headers map[string]string `json:"headers"`
	} `json:"transform"`
	Match      json.RawMessage `json:"match"`
	ForwardURL string          `json:"forwardURL"`
	Response   json.RawMessage `json:"response"`
}

// An injection is the headers that a domain's requests get. Replies have only their names.
type injection struct {
	Domain      string            `json:"domain"`
	Headers     map[string]string `json:"headers,omitempty"`
	HeaderNames []string          `json:"headerNames,omitempty"`
	Match       json.RawMessage   `json:"match,omitempty"`
}

const noForwarding = "networkPolicy: Sandhost cannot enforce forwardURL or response rules"

// decodeStrictly refuses unknown fields, as those may be restrictions.
func decodeStrictly(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return badRequest("networkPolicy: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// networkOf returns a network that reaches no more than a policy allows, or nil for no policy.
func networkOf(text json.RawMessage) (*abi.Network, error) {
	if len(text) == 0 {
		return nil, nil //nolint:nilnil // it is optional
	}
	var p policy
	if err := decodeStrictly(text, &p); err != nil {
		return nil, err
	} else if err := p.readAllow(); err != nil {
		return nil, err
	}
	secrets, err := secretsOf(p.InjectionRules)
	n := &abi.Network{
		Mode: abi.NetworkAllow, Allow: slices.Concat(p.AllowedDomains, p.Subnets.Allow, p.AllowedCIDRs), Deny: slices.Concat(p.Subnets.Deny, p.DeniedCIDRs), Secrets: secrets,
	}
	switch {
	case p.Mode == "deny-all":
		return &abi.Network{Mode: abi.NetworkNone}, nil
	case p.Mode != "" && p.Mode != "custom" && p.Mode != "allow-all":
		return nil, badRequest("networkPolicy: the mode is allow-all, deny-all or custom, not %.64q", p.Mode)
	case len(p.ForwardRules) > 0:
		return nil, unsupported(noForwarding)
	case err != nil:
		return nil, err
	case p.Mode == "allow-all", slices.Contains(p.AllowedDomains, "*"):
		n.Mode, n.Allow = abi.NetworkPublic, nil
	case len(n.Allow)+len(n.Secrets) == 0:
		n.Mode = abi.NetworkNone
	}
	return n, nil
}

// readAllow adds what Allow says to the fields of the other form.
func (p *policy) readAllow() error {
	var listed []string
	if len(p.Allow) == 0 || json.Unmarshal(p.Allow, &listed) == nil {
		p.AllowedDomains = append(listed, p.AllowedDomains...)
		return nil
	}
	var rules map[string][]json.RawMessage
	if json.Unmarshal(p.Allow, &rules) != nil {
		return badRequest("networkPolicy: allow must be a list of domains, or an object with a list of rules for each")
	}
	for _, domain := range slices.Sorted(maps.Keys(rules)) {
		p.AllowedDomains = append(p.AllowedDomains, domain)
		for _, text := range rules[domain] {
			var r rule
			if err := decodeStrictly(text, &r); err != nil {
				return err
			} else if r.ForwardURL != "" || given(r.Response) {
				return unsupported("%s, as for %.255q", noForwarding, domain)
			}
			for _, transform := range r.Transform {
				p.InjectionRules = append(p.InjectionRules, injection{Domain: domain, Headers: transform.Headers, Match: r.Match})
			}
		}
	}
	return nil
}

func secretsOf(injections []injection) (secrets []abi.Secret, _ error) {
	for _, in := range injections {
		switch {
		case given(in.Match):
			return nil, unsupported("networkPolicy: a transform applies to every request for its domain, so leave out the match for %.255q", in.Domain)
		case in.Domain == "*" || in.Domain == "":
			return nil, unsupported("networkPolicy: a transform needs a domain, such as api.example.com or *.example.com")
		// This is what the SDKs read back, so it would replace the real value.
		case len(in.HeaderNames) > 0 || slices.Contains(slices.Collect(maps.Values(in.Headers)), "<redacted>"):
			return nil, badRequest("networkPolicy: the headers for %.255q are redacted; give their values again", in.Domain)
		}
		for _, name := range slices.Sorted(maps.Keys(in.Headers)) {
			secrets = append(secrets, abi.Secret{Host: in.Domain, Header: name, Value: in.Headers[name]})
		}
	}
	return secrets, nil
}

type policyView struct {
	Mode       string      `json:"mode"`
	Domains    []string    `json:"allowedDomains,omitempty"`
	Ranges     []string    `json:"allowedCIDRs,omitempty"`
	Denied     []string    `json:"deniedCIDRs,omitempty"`
	Injections []injection `json:"injectionRules,omitempty"`
}

func isRange(entry string) bool {
	_, err := netip.ParsePrefix(entry)
	return err == nil
}

func viewPolicy(n abi.Network) policyView {
	if n.Mode == abi.NetworkNone || n.Mode == "" {
		return policyView{Mode: "deny-all"}
	}
	view := policyView{Mode: "custom", Denied: slices.DeleteFunc(slices.Clone(n.Deny), func(entry string) bool { return !isRange(entry) })}
	for _, secret := range n.Secrets {
		if last := len(view.Injections) - 1; last >= 0 && view.Injections[last].Domain == secret.Host {
			view.Injections[last].HeaderNames = append(view.Injections[last].HeaderNames, secret.Header)
		} else {
			view.Injections = append(view.Injections, injection{Domain: secret.Host, HeaderNames: []string{secret.Header}})
		}
	}
	if n.Mode != abi.NetworkAllow {
		if len(view.Denied)+len(view.Injections) == 0 {
			return policyView{Mode: "allow-all"}
		}
		view.Domains = []string{"*"}
		return view
	}
	for _, entry := range n.Allow {
		if isRange(entry) {
			view.Ranges = append(view.Ranges, entry)
		} else {
			view.Domains = append(view.Domains, entry)
		}
	}
	return view
}
