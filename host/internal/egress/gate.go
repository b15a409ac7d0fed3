package egress

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Gate applies one sandbox's policy. It is an [http.Handler] for proxy
// requests, and an [http.RoundTripper] for requests made inside the server.
type Gate struct {
	// OnRefusal, if it is set before the gate is used, is told of each attempt that fails. It must not wait.
	OnRefusal func(Refusal)

	proxy     *Proxy
	id        string
	policy    func() Policy
	setting   func(key string) string
	authority func() (*authority, error)
	journal   journal

	// settled is the rules as of the latest Recheck, for questions that come by the thousand.
	settledMu sync.Mutex
	settled   *rules

	mu       sync.Mutex
	closed   bool
	flows    map[*flow]route // a route is zero until its name is resolved
	watchers []func()
}

// A flow is one request, or one connection of the sandbox's.
type flow struct {
	gate  *Gate
	ctx   context.Context
	stop  context.CancelCauseFunc
	idle  *time.Timer
	route route
	// transport sends its HTTP requests.
	transport http.RoundTripper
	// duplex says that both directions of a tunnel are open. It may then be idle for any time.
	duplex atomic.Bool
}

type flowKey struct{}

func flowOf(ctx context.Context) *flow { return ctx.Value(flowKey{}).(*flow) }

// A route is a checked way to a target.
type route struct {
	target   target
	addrs    []netip.Addr // empty if only the upstream proxy knows the name
	own      []netip.Addr
	upstream *url.URL
	plain    bool // HTTP with no TLS, as against a tunnel or a request with TLS
	// secrets are those that it adds, and secretsAtOpen those that its target had when it was opened.
	secrets, secretsAtOpen []Secret
	// claims are the hosts that the client has named in a tunnel, and beganWithClaim says that its first message did.
	claims         []claim
	beganWithClaim bool
}

// Close ends the gate's tunnels and requests, and refuses new ones.
func (g *Gate) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	for f := range g.flows {
		f.stop(closedGate())
	}
}

func closedGate() error {
	return failed(http.StatusServiceUnavailable, "the network of this sandbox is closed")
}

// Recheck ends the tunnels and requests that the policy no longer allows, and
// those whose secrets have changed.
func (g *Gate) Recheck() {
	g.settledMu.Lock()
	current, err := g.rules()
	g.settled = current
	g.settledMu.Unlock()
	g.mu.Lock()
	flows, watchers := maps.Clone(g.flows), g.watchers
	g.mu.Unlock()
	for _, changed := range watchers {
		changed()
	}
	for f, r := range flows {
		if err != nil {
			f.stop(err)
		} else if err := g.permit(current, r); err != nil && r.target.port != 0 {
			f.stop(g.note(r.target, err))
		}
	}
}

func (g *Gate) rules() (*rules, error) {
	parsed, err := g.policy().parse()
	if err != nil {
		return nil, refuse("the network policy is invalid: %v", err)
	}
	return parsed, nil
}

func (g *Gate) permit(current *rules, r route) error {
	if err := current.permit(r.target, r.addrs, r.own, g.setting); err != nil {
		return err
	}
	// Only the upstream proxy can resolve this name, so there is no address to judge it by.
	if r.upstream != nil && len(r.addrs) == 0 && isIntranetName(r.target.name) && !anyCovers(current.private, r.target.rule()) {
		return refusal(reasonPrivate, g.setting("private"), "%s is a name of a private network; to reach it, add it to %s", r.target, g.setting("private"))
	}
	if r.upstream != nil && len(r.addrs) == 0 && !anyCovers(current.listed, r.target.rule()) {
		for _, denied := range current.deny {
			if denied.name == "" && (denied.port == 0 || denied.port == r.target.port) {
				return refusal(reasonDenied, g.setting("allow"), "the server cannot resolve %s, so it cannot tell whether that lies in the denied %q; to reach it, add it to %s",
					r.target, denied.entry, g.setting("allow"))
			}
		}
	}
	// However the host's loopback is opened up, the server would take a sandbox for a client of its own.
	for _, addr := range r.addrs {
		if r.target.port == g.proxy.port && (addr.IsLoopback() || addr.IsUnspecified() || slices.Contains(r.own, addr)) {
			return refuse("%s is the Sandhost server itself, which no setting opens to a sandbox", r.target)
		}
	}
	for _, c := range r.claims {
		if err := current.permitClaim(r.target, c, g.setting); err != nil {
			return err
		}
	}
	// A client that keeps its connections would go on without the new secret.
	if _, now := current.upgrade(r.target); r.beganWithClaim && !slices.Equal(now, r.secretsAtOpen) {
		return failed(http.StatusForbidden, "the secrets for %s have changed; connect again", r.target)
	}
	kept := current.secretsFor(r.target)
	for _, secret := range r.secrets {
		if !slices.Contains(kept, secret) {
			return failed(http.StatusForbidden, "the secret for %s was withdrawn", r.target)
		}
	}
	return nil
}

// A use is what a flow is opened for.
type use int

const (
	forTunnel use = iota
	forHTTP
	forHTTPS
)

// open starts a flow to t if the policy allows one. The caller must end it.
func (g *Gate) open(ctx context.Context, t target, u use) (*flow, error) {
	f := &flow{gate: g, transport: g.proxy.transport}
	f.ctx, f.stop = context.WithCancelCause(context.WithValue(ctx, flowKey{}, f))
	f.idle = time.AfterFunc(g.proxy.idle, func() {
		f.stop(failed(http.StatusGatewayTimeout, "the connection to %s was idle for %s", t, g.proxy.idle))
	})
	if err := f.plan(t, u); err != nil {
		err = g.note(t, f.explain(err))
		f.end()
		return nil, err
	}
	return f, nil
}

func (f *flow) plan(t target, u use) error {
	g := f.gate
	if err := g.track(f); err != nil {
		return err
	}
	current, err := g.rules()
	if err != nil {
		return err
	}
	t, secrets := current.upgrade(t)
	r, err := g.proxy.unresolved(t)
	if err != nil {
		return err
	}
	r.plain, r.secretsAtOpen = u == forHTTP && len(secrets) == 0, secrets
	if u != forTunnel {
		r.secrets = secrets
	}
	// The name is judged first, because a lookup alone carries data out.
	if err := g.permit(current, r); err != nil {
		return err
	}
	if err := g.proxy.resolve(f.ctx, &r); err != nil {
		return err
	}
	f.route = r
	return f.confirm()
}

// confirm shows the flow's route to [Gate.Recheck], and then judges it again, so that no change of policy is missed.
func (f *flow) confirm() error {
	g := f.gate
	if err := g.track(f); err != nil {
		return err
	}
	current, err := g.rules()
	if err != nil {
		return err
	}
	return g.permit(current, f.route)
}

func (g *Gate) track(f *flow) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return closedGate()
	}
	if _, known := g.flows[f]; !known && len(g.flows) >= maxFlows {
		return &failure{status: http.StatusTooManyRequests, text: fmt.Sprintf("a sandbox has at most %d connections open to the outside", maxFlows), reason: reasonLimit}
	}
	if g.flows == nil {
		g.flows = make(map[*flow]route)
	}
	g.flows[f] = f.route
	return nil
}

func (f *flow) end() {
	f.stop(nil)
	f.idle.Stop()
	g := f.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.flows, f)
	if len(g.flows) == 0 {
		g.flows = nil
	}
}

// unresolved returns the route to t, with the addresses that are known without a lookup.
func (p *Proxy) unresolved(t target) (r route, err error) {
	r.target = t
	if t.addr.IsValid() {
		r.addrs = []netip.Addr{t.addr}
	} else if isLoopbackName(t.name) {
		// Not every resolver knows these, and an upstream proxy would take them for itself.
		r.addrs = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	}
	r.own, err = p.own()
	return r, err
}
