package httpapi

import (
	"context"
	"errors"
	"net/http"

	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/principal"
)

// linkParameter carries the key of [abi.SandboxLink].
const linkParameter = "link"

var errBadLink = errors.New("the URL's key is wrong, or has been revoked, or its sandbox has been deleted")

// Link is the claim to have the key that admits to a plugin's routes with "link = true" in one sandbox.
type Link struct {
	Plugin string `json:"plugin"`
	Key    string `json:"key"`
}

// link returns the request's claim, or nil if it has none or its route takes none.
func (x *exchange) link() *Link {
	if !x.match.Found || !x.match.Value.Route.Link || !x.r.URL.Query().Has(linkParameter) {
		return nil
	}
	return &Link{Plugin: x.match.Value.Plugin, Key: x.r.URL.Query().Get(linkParameter)}
}

// sandboxOfLink returns the id of this server's sandbox that a link is for, or "".
func (g *Guard) sandboxOfLink(link *Link) string {
	if id, test := fleet.ParseLinkKey(link.Key, link.Plugin); id != "" {
		return g.Signer(id, test)
	}
	return ""
}

// recheckLink returns an error if a link to one of this server's sandboxes no longer admits.
func (g *Guard) recheckLink(link *Link) error {
	if g.sandboxOfLink(link) == "" {
		return errBadLink
	}
	return nil
}

// admitLink returns the sandbox that a link is for. A wrong key is refused even with auth off.
func (g *Guard) admitLink(ctx context.Context, link *Link, address string) (principal.Principal, error) {
	caller, known, err := g.checkAnywhere(ctx, Credential{Link: link})
	if err == nil && !known {
		err = Failure(http.StatusUnauthorized, "%w", errBadLink)
	}
	caller.Address = address
	return caller, err
}

// watchLink ends a request or WebSocket when the link that admitted it is revoked.
// It comes after forwarding, since only the sandbox's own replica can check a link.
func (c *chain) watchLink(next http.Handler) http.Handler {
	return step(func(x *exchange) error {
		if link := x.link(); link != nil && Inside(x.r.Context()) == nil {
			return c.Guard.serveRevocably(x, principal.FromContext(x.r.Context()), link, next)
		}
		return x.pass(next)
	})
}
