package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// SandboxPrefix and a sandbox's id or name come before any route to make it that sandbox's.
const SandboxPrefix = "/sandboxes/"

// Sandboxes finds the sandboxes that requests are about, by id or name.
type Sandboxes interface {
	// IDOf returns "" if there is no such sandbox.
	IDOf(name string) string
	// PublicID returns the id by which any replica finds a sandbox.
	PublicID(id string) string
	// Use wakes a sandbox, and keeps it awake until leave. With passive it only finds one that runs.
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

// cutSandbox splits an escaped path into the sandbox that it names, if any, and the route.
func cutSandbox(path string) (name, route string) {
	rest, ok := strings.CutPrefix(path, SandboxPrefix)
	if name, route, _ = strings.Cut(rest, "/"); !ok || name == "" {
		return "", path
	}
	if plain, err := url.PathUnescape(name); err == nil {
		name = plain
	}
	return name, "/" + route
}

// enter returns the sandbox of a request that has been admitted, if its caller may use it.
func (h *Handler) enter(r *http.Request, named string, own *Route, params map[string]string) (*sandbox.Sandbox, func(), error) {
	caller, inside := principal.FromContext(r.Context()), Inside(r.Context())
	id, _ := caller.SandboxID()
	if own != nil && own.Server {
		action := principal.Administer()
		if own.Shared {
			action = principal.UseSandbox(params["id"])
		}
		if principal.Authorize(caller, action, h.Sandboxes) != nil {
			return nil, nil, confinedTo(id, inside)
		} else if named != "" {
			return nil, nil, Failure(http.StatusNotFound, "%s is about the whole server, and takes no %s prefix", own.Path, SandboxPrefix)
		}
		return nil, func() {}, nil
	}
	if inside != nil && named == "" {
		return inside, func() {}, nil // even while it stops, for the sake of its hooks
	}
	named = cmp.Or(named, sandbox.DefaultID)
	if principal.Authorize(caller, principal.UseSandbox(named), h.Sandboxes) != nil {
		return nil, nil, confinedTo(id, inside)
	} else if inside != nil {
		return inside, func() {}, nil
	}
	return h.Sandboxes.Use(cmp.Or(id, named), own != nil && own.Passive)
}

func confinedTo(id string, inside *sandbox.Sandbox) error {
	if inside != nil {
		return Failure(http.StatusForbidden, "a request from inside a sandbox reaches only that sandbox's own API")
	}
	return Failure(http.StatusForbidden, "this token is good only for the routes under %s%s", SandboxPrefix, id)
}
