// Package principal says for whom work is done, and decides what they may do.
//
// A [Principal] is made where a credential is checked. It travels in the
// request's context, and on to the plugin calls, subscriptions and WebSocket
// messages that follow from the request. [Authorize] holds every rule.
package principal

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"

	"github.com/sandhost/sandhost/host/internal/tracing"
)

// kind is a class of principals that share their rules. A new kind needs a
// constructor, and a case in [Authorize] and in [Principal.UnmarshalJSON].
type kind string

const (
	nobodyKind   kind = ""
	operatorKind kind = "operator"
	teamKind     kind = "team"
	sandboxKind  kind = "sandbox"
)

// Principal is a caller. The zero value may do nothing.
type Principal struct {
	// Subject is a JWT's subject, or else how the caller was admitted. Subject
	// and Address are for the audit log, and grant nothing.
	Subject string
	Address string
	// KeyID is the key by which it was admitted, and FromJWT says that a JWT admitted it. Either can lose its force.
	KeyID   string
	FromJWT bool
	// Span is the part of a request's work that is done for the principal. It stays on this replica.
	Span *tracing.Span

	kind kind
	// id is the sandbox to which it is confined, and team the team that it or that sandbox belongs to.
	id, team string
	// auditTeam is the team whose sandbox the operator is using. It is only for the audit log.
	auditTeam string
}

// Operator returns a principal that may use the whole server.
func Operator(subject string) Principal { return Principal{Subject: subject, kind: operatorKind} }

// Server returns the principal of the work that no request asked for, such as a plugin's on_load handler.
func Server() Principal { return Operator("server") }

// Team returns a principal that may use what belongs to the team with this name, and nothing else.
func Team(name, subject string) Principal {
	if name == "" { // which stands for the operator
		return Principal{Subject: subject}
	}
	return Principal{Subject: subject, kind: teamKind, team: name}
}

// Sandbox returns a principal that may use only the sandbox with this id.
// If that is a team's, follow with [Principal.InTeam].
func Sandbox(id, subject string) Principal {
	return Principal{Subject: subject, kind: sandboxKind, id: id}
}

// InTeam returns the principal for work in a sandbox of a team. A sandbox's
// principal then belongs to that team. The operator's only names it in the audit log.
func (p Principal) InTeam(name string) Principal {
	switch p.kind {
	case sandboxKind:
		p.team = name
	case operatorKind:
		p.auditTeam = name
	}
	return p
}

// ActingFor returns the operator as one team, with that team's rights and no more. It changes no other kind.
func (p Principal) ActingFor(team string) Principal {
	if p.kind == operatorKind && team != "" {
		p.kind, p.team = teamKind, team
	}
	return p
}

// Team returns the name of p's team, or of its sandbox's. It is "" for the operator and for the operator's sandboxes.
func (p Principal) Team() string { return p.team }

// IsOperator reports whether p may use the whole server.
func (p Principal) IsOperator() bool { return p.kind == operatorKind }

// SandboxID returns the id of the sandbox to which p is confined, if it is.
// A false result grants nothing: ask [Authorize].
func (p Principal) SandboxID() (id string, confined bool) {
	if p.kind != sandboxKind {
		return "", false
	}
	return p.id, true
}

// Attr returns the fields that say, in the audit log, who has asked and in which request.
func (p Principal) Attr() slog.Attr {
	fields := []any{"subject", p.Subject, "address", p.Address}
	if team := cmp.Or(p.team, p.auditTeam); team != "" {
		fields = append(fields, "team", team)
	}
	return slog.Group("", append(fields, p.Span.Attr())...)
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
	Kind        *kind
	Team, KeyID string `json:",omitempty"`
	FromJWT     bool   `json:",omitempty"`
}

// MarshalJSON implements [json.Marshaler].
func (p Principal) MarshalJSON() ([]byte, error) {
	id, _ := p.SandboxID()
	if p.kind == teamKind {
		// A replica of the previous release reads no kind, and takes a caller without a sandbox for the operator.
		id = "team:" + p.team
	}
	return json.Marshal(wireForm{Subject: p.Subject, Address: p.Address, Sandbox: id, Kind: &p.kind, Team: p.team, KeyID: p.KeyID, FromJWT: p.FromJWT})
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
		*p = Principal{Subject: wire.Subject, kind: stated, id: wire.Sandbox}.InTeam(wire.Team)
	case teamKind:
		*p = Team(wire.Team, wire.Subject)
	default:
		return fmt.Errorf("this replica does not know callers of the kind %.40q; upgrade it", stated)
	}
	p.Address, p.KeyID, p.FromJWT = wire.Address, wire.KeyID, wire.FromJWT
	return nil
}
