package httpapi

import (
	"context"

	"github.com/sandhost/sandhost/host/internal/principal"
)

// Visitor is the claim to have a sandbox's visitor token, which admits only to routes with a visitor_header.
type Visitor struct {
	Sandbox string `json:"sandbox"`
	Token   string `json:"token"`
}

// visitor returns the request's claim, or nil if it has none or its route takes none.
func (x *exchange) visitor() *Visitor {
	if !x.match.Found || x.named == "" {
		return nil
	}
	if token := x.r.Header.Get(x.match.Value.Route.VisitorHeader); token != "" {
		return &Visitor{Sandbox: x.named, Token: token}
	}
	return nil
}

func (g *Guard) identifyVisitor(ctx context.Context, v *Visitor) (principal.Principal, error) {
	caller, known, err := g.checkAnywhere(ctx, Credential{Visitor: v})
	if err == nil && !known {
		err = errNoSandbox
	}
	return caller, err
}
