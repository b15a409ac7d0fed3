package namespace

import (
	"errors"
	"fmt"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/tproxy"
)

const (
	proxyOnly  = "only programs that use HTTP_PROXY reach the network, as the kernel refuses nftables or its tproxy (%v)"
	gatewayFix = "let the kernel load nf_tables, nft_tproxy and nft_reject_inet; see docs/network.md#without-nftables"
)

// gateway is a sandbox's gateway, or why it has none. It is zero on the host's network.
type gateway struct {
	open    *tproxy.Gateway
	failure error
}

// openGateway gives the sandbox a gateway if the kernel allows one. The sandbox works without.
func (s *Sandbox) openGateway() (g gateway, err error) {
	if s.opts.Port == 0 {
		return g, nil
	}
	_, sockets, err := s.init.call(pid1.Request{Gateway: true})
	if errors.Is(err, errGone) {
		return g, err
	} else if err != nil {
		g.failure = fmt.Errorf("opening its sockets: %w", err)
	} else if g.open, g.failure = tproxy.Open(sockets, s.Listeners); g.failure == nil {
		s.Listeners = g.open.Listeners
	}
	return g, nil
}

func (g gateway) addTo(view *runtimes.View) {
	if g.open != nil {
		view.Gateway = g.open
	} else if g.failure != nil {
		view.Lacks = append(view.Lacks, fmt.Sprintf(proxyOnly, g.failure)+"; "+gatewayFix)
	}
}

func (g gateway) finding() runtimes.Finding {
	if g.failure != nil {
		return runtimes.Finding{Name: "network", OK: true, Detail: fmt.Sprintf(proxyOnly, g.failure), Fix: gatewayFix}
	}
	return runtimes.Finding{Name: "network", OK: true, Detail: "DNS and TCP work with no proxy, through nftables"}
}

func (g gateway) close() {
	if g.open != nil {
		g.open.Close()
	}
}
