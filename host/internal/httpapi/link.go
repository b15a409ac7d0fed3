package httpapi

import (
	"context"
	"net/http"

	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/principal"
)

// linkParameter carries the key of [abi.SandboxLink].
const linkParameter = "link"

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

// admitLink returns the sandbox that a link is for. A wrong key is refused even with auth off.
func (g *Guard) admitLink(ctx context.Context, link *Link, address string) (principal.Principal, error) {
	caller, known, err := g.checkAnywhere(ctx, Credential{Link: link})
	if err == nil && !known {
		err = Failure(http.StatusUnauthorized, "the URL's key is wrong, or has been revoked, or its sandbox has been deleted")
	}
	caller.Address = address
	return caller, err
}
