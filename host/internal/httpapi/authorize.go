package httpapi

import (
	"cmp"
	"context"
	"net/http"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// Sandboxes finds the sandboxes that requests are about, by id or name.
type Sandboxes interface {
	principal.Directory
	// IDOf returns the id of any sandbox with this id, or of the operator's with this name, or else "".
	IDOf(name string) string
	// TeamOf returns the team of the sandbox with this id, and KnowsTeam whether the operator can act for a team.
	TeamOf(id string) string
	KnowsTeam(name string) bool
	// PublicID returns the id by which any replica finds a sandbox.
	PublicID(id string) string
	// Use wakes a sandbox, and keeps it awake until leave. With passive it only finds a running sandbox.
	Use(name string, passive bool) (sb *sandbox.Sandbox, leave func(), err error)
}

type insideKey struct{}

// FromInside marks the context of a connection that a sandbox's own process has made.
// Its requests are never forwarded.
func FromInside(ctx context.Context, sb *sandbox.Sandbox) context.Context {
	return context.WithValue(WithReplicas(ctx, nil), insideKey{}, sb)
}

// Inside returns the sandbox that a request comes from, or nil.
func Inside(ctx context.Context) *sandbox.Sandbox {
	sb, _ := ctx.Value(insideKey{}).(*sandbox.Sandbox)
	return sb
}

// authorize decides which sandbox the request is about, and whether its caller may go on.
func (c *chain) authorize(next http.Handler) http.Handler {
	return step(func(x *exchange) error {
		if !x.match.Found {
			return x.unrouted()
		} else if x.site != nil && x.site.NamesSandbox() && x.named == "" {
			return Failure(http.StatusBadRequest, "the request must name its sandbox, by %s", cmp.Or(x.site.SandboxHeader, "its host name"))
		}
		authorize := c.authorizeSandbox
		if x.own != nil && x.own.Server {
			authorize = c.authorizeServer
		}
		caller := principal.FromContext(x.r.Context())
		if inside := Inside(x.r.Context()); inside != nil {
			caller = caller.InTeam(inside.Team)
		} else if id, confined := caller.SandboxID(); confined { // only the sandbox's own replica knows its team
			caller = caller.InTeam(c.Sandboxes.TeamOf(id))
		}
		if err := authorize(x, caller); err != nil {
			return err
		}
		team := cmp.Or(caller.Team(), c.Sandboxes.TeamOf(x.target))
		if caller = caller.InTeam(team); caller != principal.FromContext(x.r.Context()) {
			x.span.Set("sandhost.team", team)
			x.r = x.r.WithContext(principal.NewContext(x.r.Context(), caller))
		}
		return x.pass(next)
	})
}

// authorizeServer is for a route about the whole server.
func (c *chain) authorizeServer(x *exchange, caller principal.Principal) error {
	action := principal.Administer()
	switch {
	case x.own.ForAll:
		action = principal.DescribeSelf()
	case x.own.Shared:
		own, _ := caller.SandboxID()
		action = principal.UseSandbox(cmp.Or(x.match.Params["id"], own))
	case x.own.ForTeams:
		action = principal.Manage()
	}
	x.owner = shareOf(caller, "")
	if err := principal.Authorize(caller, action, c.Sandboxes); err != nil {
		return x.forbidden(caller, err)
	} else if x.named != "" {
		return Failure(http.StatusNotFound, "%s is about the whole server, and takes no %s prefix", x.own.Path, SandboxPrefix)
	}
	return nil
}

// authorizeSandbox is for a route that works in a sandbox. It sets x.owner and x.target.
func (c *chain) authorizeSandbox(x *exchange, caller principal.Principal) error {
	if inside := Inside(x.r.Context()); inside != nil && x.named == "" {
		// The sandbox is not looked up: its hooks call this API while it is being deleted.
		x.owner, x.target = inside.ID, inside.ID
		return nil
	}
	// These two are about the credential alone, so they make and wake no default sandbox.
	aboutCaller := x.own != nil && (x.own.Path == authPath || x.own.Path == ticketsPath)
	if aboutCaller && x.named == "" && principal.Authorize(caller, principal.Manage(), nil) == nil {
		x.owner = shareOf(caller, "")
		return nil
	}
	// From here on the id stands for the name, which could pass to another sandbox.
	id, missing := c.Sandboxes.Resolve(caller, cmp.Or(x.named, sandbox.DefaultID))
	if err := principal.Authorize(caller, principal.UseSandbox(id), c.Sandboxes); err != nil {
		return x.forbidden(caller, err)
	}
	x.owner, x.target = id, id
	return missing
}

// shareOf returns the account of connections and memory for a sandbox as the caller has named it,
// or with "" for no sandbox. What a team names must not draw on the account of another's sandbox.
func shareOf(caller principal.Principal, name string) string {
	if caller.Team() == "" {
		return name
	}
	return caller.Team() + " " + name
}

// forbidden words a refusal of [principal.Authorize] for an HTTP client.
func (x *exchange) forbidden(caller principal.Principal, err error) error {
	if Inside(x.r.Context()) != nil {
		return Failure(http.StatusForbidden, "a request from inside a sandbox reaches only that sandbox's own API")
	} else if id, confined := caller.SandboxID(); confined {
		return Failure(http.StatusForbidden, "this token is good only for the routes under %s%s", SandboxPrefix, id)
	}
	return err
}

// limit counts the request against its sandbox's shares of connections and of memory.
func (c *chain) limit(next http.Handler) http.Handler {
	return step(func(x *exchange) error {
		requests := c.Requests.For(x.owner)
		if !requests.Take(1) {
			return x.crowded()
		}
		defer requests.Give(1)
		x.memory = c.newCharge(x.owner)
		defer x.memory.release()
		return x.pass(next)
	})
}

func (c *client) crowded() error {
	c.w.Header().Set("Connection", "close")
	return Failure(http.StatusTooManyRequests, "this sandbox has its share of limits.connections busy with requests and streams; end some, or raise that")
}

// wake starts the request's sandbox if it is stopped, and keeps it running until the reply ends.
func (c *chain) wake(next http.Handler) http.Handler {
	return step(func(x *exchange) error {
		if x.target == "" {
			return x.pass(next)
		}
		// A sandbox's own processes are served even while it stops, for the sake of its hooks.
		if x.sandbox = Inside(x.r.Context()); x.sandbox != nil {
			return x.pass(next)
		}
		sb, leave, err := c.Sandboxes.Use(x.target, x.own != nil && x.own.Passive || x.match.Value.Route.NoWake)
		if x.own != nil && x.own.WhileStopped && abi.CodeOf(err) == abi.CodeConflict {
			return x.pass(next)
		} else if err != nil {
			return err
		}
		defer leave()
		x.sandbox, x.owner = sb, sb.ID
		return x.pass(next)
	})
}
