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
	open      *tproxy.Gateway
	noSockets error
}

// openGateway gives the sandbox a gateway if the kernel allows one. The sandbox works without.
func (s *Sandbox) openGateway() (g gateway, err error) {
	if s.opts.Port == 0 {
		return g, nil
	}
	switch _, sockets, err := s.init.call(pid1.Request{Gateway: true}); {
	case errors.Is(err, errGone):
		return g, err
	case err != nil:
		g.noSockets = fmt.Errorf("opening its sockets: %w", err)
	default:
		g.open = tproxy.Open(sockets, s.Listeners, s.cell != nil)
		s.Listeners = g.open.Listeners
	}
	return g, nil
}

// failure waits until the gateway is set up, and says why it does not work.
func (g gateway) failure() error {
	if g.open != nil {
		return g.open.Wait()
	}
	return g.noSockets
}

func (g gateway) addTo(view *runtimes.View) {
	if err := g.failure(); err != nil {
		view.Lacks = append(view.Lacks, fmt.Sprintf(proxyOnly, err)+"; "+gatewayFix)
	} else if g.open != nil {
		view.Gateway = g.open
	}
}

func (g gateway) finding() runtimes.Finding {
	if err := g.failure(); err != nil {
		return runtimes.Finding{Name: "network", OK: true, Detail: fmt.Sprintf(proxyOnly, err), Fix: gatewayFix}
	}
	return runtimes.Finding{Name: "network", OK: true, Detail: "DNS and TCP work with no proxy, through nftables"}
}

func (g gateway) close() {
	if g.open != nil {
		g.open.Close()
	}
}
