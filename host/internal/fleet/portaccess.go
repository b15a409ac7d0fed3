package fleet

import (
	"errors"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/sandhost/sandhost/abi"
)

// PortAccess is [abi.PortAccess], as a record has it.
type PortAccess struct {
	Public      bool   `json:"public,omitempty"`
	TokenHeader string `json:"token_header,omitempty"`
	Host        string `json:"host,omitempty"`
	TLS         []int  `json:"tls,omitempty"`
}

const maxTLSPorts = 128

func (a *PortAccess) check() error {
	switch {
	case a == nil:
	case a.TokenHeader != "" && !httpguts.ValidHeaderFieldName(a.TokenHeader):
		return invalid("ports.token_header", errors.New("must be the name of a header"))
	case len(a.Host) > 255 || !httpguts.ValidHostHeader(a.HostFor("1")):
		return invalid("ports.host", errors.New("must be a host name, with or without a port"))
	case len(a.TLS) > maxTLSPorts || slices.ContainsFunc(a.TLS, func(port int) bool { return port < 1 || port > 65535 }):
		return invalid("ports.tls", errors.New("must be at most 128 ports, each from 1 to 65535"))
	}
	return nil
}

// HostFor returns the Host that the program on a port gets, or "" for the client's.
func (a *PortAccess) HostFor(port string) string { return strings.ReplaceAll(a.Host, "{port}", port) }

// PortAccess returns who may reach a sandbox's ports by their numbered host names. One that has no such names is not found.
func (f *Fleet) PortAccess(id string) (*PortAccess, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m := f.sandboxes[id]; m != nil && m.listed && m.Ports != nil {
		return m.Ports, nil
	}
	return nil, abi.Errorf(abi.CodeNotFound, "no sandbox with the id %.130q has such host names", id)
}
