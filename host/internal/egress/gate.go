package egress

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Gate applies one sandbox's policy. It is an [http.Handler] for proxy
// requests, and an [http.RoundTripper] for requests made inside the server.
type Gate struct {
	proxy   *Proxy
	id      string
	policy  func() Policy
	setting func(key string) string

	mu       sync.Mutex
	closed   bool
	flows    map[*flow]route // a route is zero until its name is resolved
	watchers []func()
}

// A flow is one request or tunnel, with its one connection.
type flow struct {
	gate  *Gate
	ctx   context.Context
	stop  context.CancelCauseFunc
	idle  *time.Timer
	route route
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
	secrets  []Secret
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
	return &failure{http.StatusServiceUnavailable, "the network of this sandbox is closed"}
}

// Recheck ends the tunnels and requests that the policy no longer allows, and
// those that were opened with a secret that it no longer has.
func (g *Gate) Recheck() {
	g.mu.Lock()
	flows, watchers := maps.Clone(g.flows), g.watchers
	g.mu.Unlock()
	for _, changed := range watchers {
		changed()
	}
	current, err := g.rules()
	for f, r := range flows {
		if err != nil {
			f.stop(err)
		} else if err := g.permit(current, r); err != nil && r.target.port != 0 {
			f.stop(err)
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
		return refuse("%s is a name of a private network; to reach it, add it to %s", r.target, g.setting("private"))
	}
	// However the host's loopback is opened up, the server would take a sandbox for a client of its own.
	for _, addr := range r.addrs {
		if r.target.port == g.proxy.port && (addr.IsLoopback() || addr.IsUnspecified() || slices.Contains(r.own, addr)) {
			return refuse("%s is the Sandhost server itself, which no setting opens to a sandbox", r.target)
		}
	}
	kept := current.secretsFor(r.target)
	for _, secret := range r.secrets {
		if !slices.Contains(kept, secret) {
			return refuse("the secret for %s was withdrawn", r.target)
		}
	}
	return nil
}

// open starts a flow to t if the policy allows one. The caller must end it.
func (g *Gate) open(ctx context.Context, t target, plain bool) (*flow, error) {
	f := &flow{gate: g}
	f.ctx, f.stop = context.WithCancelCause(context.WithValue(ctx, flowKey{}, f))
	f.idle = time.AfterFunc(g.proxy.idle, func() {
		f.stop(&failure{http.StatusGatewayTimeout, fmt.Sprintf("the connection to %s was idle for %s", t, g.proxy.idle)})
	})
	if err := f.plan(t, plain); err != nil {
		err = f.explain(err)
		f.end()
		return nil, err
	}
	return f, nil
}

func (f *flow) plan(t target, plain bool) error {
	g := f.gate
	if err := g.track(f); err != nil {
		return err
	}
	current, err := g.rules()
	if err != nil {
		return err
	}
	var secrets []Secret
	if plain {
		t, secrets = current.upgrade(t)
	}
	r, err := g.proxy.unresolved(t)
	if err != nil {
		return err
	}
	r.plain, r.secrets = plain && len(secrets) == 0, secrets
	// The name is judged first, because a lookup alone carries data out.
	if err := g.permit(current, r); err != nil {
		return err
	}
	if err := g.proxy.resolve(f.ctx, &r); err != nil {
		return err
	}
	f.route = r
	if err := g.track(f); err != nil {
		return err
	}
	// The policy is read again now that Recheck sees the route, so that no
	// change during the lookup is missed.
	if current, err = g.rules(); err != nil {
		return err
	}
	return g.permit(current, r)
}

func (g *Gate) track(f *flow) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return closedGate()
	}
	if _, known := g.flows[f]; !known && len(g.flows) >= maxFlows {
		return &failure{http.StatusTooManyRequests, fmt.Sprintf("a sandbox has at most %d connections open through the proxy", maxFlows)}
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
	} else if t.name == "localhost" || strings.HasSuffix(t.name, ".localhost") {
		// Not every resolver knows these, and an upstream proxy would take them for itself.
		r.addrs = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	}
	r.own, err = p.own()
	return r, err
}
