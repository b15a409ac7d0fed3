// Package principal says for whom work is done, and decides what they may do.
//
// A [Principal] is made where a credential is checked. It travels in the
// request's context, and on to the plugin calls, subscriptions and WebSocket
// messages that follow from the request. [Authorize] holds every rule.
package principal

import (
	"context"
	"encoding/json"
	"fmt"
)

// kind is a class of principals that share their rules. A new kind needs a
// constructor, and a case in [Authorize] and in [Principal.UnmarshalJSON].
type kind string

const (
	nobodyKind   kind = ""
	operatorKind kind = "operator"
	sandboxKind  kind = "sandbox"
)

// Principal is a caller. The zero value may do nothing.
type Principal struct {
	// Subject is a JWT's subject, or else how the caller was admitted. Subject
	// and Address are for the audit log, and grant nothing.
	Subject string
	Address string

	kind kind
	// id says which member of the kind this is. The operator has none.
	id string
}

// Operator returns a principal that may use the whole server.
func Operator(subject string) Principal { return Principal{Subject: subject, kind: operatorKind} }

// Server returns the principal of the work that no request asked for, such as a plugin's on_load handler.
func Server() Principal { return Operator("server") }

// Sandbox returns a principal that may use only the sandbox with this id.
func Sandbox(id, subject string) Principal {
	return Principal{Subject: subject, kind: sandboxKind, id: id}
}

// SandboxID returns the id of the sandbox to which p is confined, if it is.
// A false result grants nothing: ask [Authorize].
func (p Principal) SandboxID() (id string, confined bool) {
	if p.kind != sandboxKind {
		return "", false
	}
	return p.id, true
}

type contextKey struct{}

// NewContext returns a context whose work is done for p.
func NewContext(ctx context.Context, p Principal) context.Context {
	return context.WithValue(ctx, contextKey{}, p)
}

// FromContext returns the principal in ctx, or else the zero one.
func FromContext(ctx context.Context) Principal {
	p, _ := ctx.Value(contextKey{}).(Principal)
	return p
}

// wireForm is a principal as one replica tells it to another.
type wireForm struct {
	Subject, Address, Sandbox string
	// Kind is absent only from a replica of the previous release, during a rolling update.
	Kind *kind
}

// MarshalJSON implements [json.Marshaler].
func (p Principal) MarshalJSON() ([]byte, error) {
	id, _ := p.SandboxID()
	return json.Marshal(wireForm{Subject: p.Subject, Address: p.Address, Sandbox: id, Kind: &p.kind})
}

// UnmarshalJSON implements [json.Unmarshaler]. The data must come from a replica.
func (p *Principal) UnmarshalJSON(data []byte) error {
	var wire wireForm
	if err := json.Unmarshal(data, &wire); err != nil {
		return err
	}
	var stated kind
	switch {
	case wire.Kind != nil:
		stated = *wire.Kind
	case wire.Sandbox != "":
		stated = sandboxKind
	case wire.Subject != "":
		stated = operatorKind
	}
	switch stated {
	case nobodyKind, operatorKind, sandboxKind:
		*p = Principal{Subject: wire.Subject, Address: wire.Address, kind: stated, id: wire.Sandbox}
		return nil
	}
	return fmt.Errorf("this replica does not know callers of the kind %.40q; upgrade it", stated)
}
