package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/timeline"
)

const (
	// These bound the requests that are held: in all, for one team, and for one sandbox.
	maxHolds        = 1024
	maxTeamHolds    = 256
	maxSandboxHolds = 64
	// maxHeldSize bounds the input and texts of a held request, since the operator is shown all of them.
	maxHeldSize = 256 << 10
	holdTime    = 10 * time.Minute
)

var errWithdrawn = abi.Errorf(abi.CodeCancelled, "held for approval, and withdrawn")

// Hold describes a request that waits for an operator.
type Hold struct {
	// ID starts with the id of a sandbox and a dot, by which any replica finds it.
	ID     string `json:"id"`
	Filter string `json:"filter"`
	Reason string `json:"reason"`
	abi.FilterRequest
	// SandboxName is empty if the sandbox has none, and Team if it is the operator's.
	SandboxName string        `json:"sandbox_name,omitempty"`
	Team        string        `json:"team,omitempty"`
	Caller      abi.Principal `json:"caller"`
	HeldAt      time.Time     `json:"held_at"`
	ExpiresAt   time.Time     `json:"expires_at"`
}

// heldRequest is a [Hold] and the way to end its wait.
type heldRequest struct {
	Hold
	wake context.CancelFunc
	// refusal is nil if it was approved. It is set before the request leaves the table.
	refusal error
}

// holdTable has the held requests, oldest first.
type holdTable struct {
	mu   sync.Mutex
	held []*heldRequest
}

func (t *holdTable) add(h *heldRequest) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	ofSandbox, ofTeam := 0, 0
	for _, other := range t.held {
		if other.Sandbox == h.Sandbox {
			ofSandbox++
		}
		if h.Caller.Team != "" && other.Caller.Team == h.Caller.Team {
			ofTeam++
		}
	}
	if len(t.held) >= maxHolds || ofTeam >= maxTeamHolds || ofSandbox >= maxSandboxHolds {
		return abi.Errorf(abi.CodeLimit, "this needs an operator's approval, and at most %d requests of a sandbox, %d of a team and %d in all may wait for that", maxSandboxHolds, maxTeamHolds, maxHolds)
	}
	t.held = append(t.held, h)
	return nil
}

// settle takes a request out of the table with its outcome. It returns nil if another outcome came first.
func (t *holdTable) settle(id string, refusal error) *heldRequest {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.IndexFunc(t.held, func(h *heldRequest) bool { return h.ID == id })
	if i < 0 {
		return nil
	}
	h := t.held[i]
	h.refusal, t.held = refusal, slices.Delete(t.held, i, i+1)
	h.wake()
	return h
}

// hold waits until an operator decides, the time passes, the client goes or the sandbox stops. It returns nil for an approval.
func (p *Passage) hold(ctx context.Context, f *filter, verdict abi.Verdict) error {
	b, size := p.broker, len(p.request.Input)
	for _, t := range p.request.Texts {
		size += len(t.Text)
	}
	if size > maxHeldSize {
		return abi.Errorf(abi.CodeDenied, "refused by the filter %q: this needs an operator's approval, and is too long to be shown, with more than %d bytes of input and text", f.Name, maxHeldSize)
	}
	scope, err := b.scopes.Scope(f.Name, p.sandbox)
	if err != nil {
		return err
	}
	root, err := scope.Lookup(abi.Sandbox)
	if err != nil {
		return err
	}
	waiting, wake := context.WithCancel(ctx)
	defer wake()
	if p.clientLeft != nil {
		defer context.AfterFunc(p.clientLeft, wake)()
	}
	timeout, now := cmp.Or(handle.Millis(verdict.Timeout), holdTime), time.Now().UTC().Truncate(time.Millisecond)
	h := &heldRequest{wake: wake, Hold: Hold{
		ID: b.Fleet.PublicID(p.request.Sandbox) + "." + strings.ToLower(rand.Text()[:10]), Filter: f.Name, Reason: p.headerSafe(verdict.Reason, maxReason),
		FilterRequest: p.request, Caller: *describeCaller(principal.FromContext(ctx)), HeldAt: now, ExpiresAt: now.Add(timeout),
	}}
	if info, err := b.Fleet.Get(p.request.Sandbox); err == nil { // the step of a build is in no list
		h.SandboxName, h.Team = info.Name, info.Team
	}
	if err := b.holds.add(h); err != nil {
		return err
	}
	f.log.Info("a request waits for an operator's approval", "hold", h.ID)
	p.audit(ctx, "filter.hold", f.Name, "hold", h.ID, "reason", h.Reason)
	defer p.showHold(h)()
	if p.watchHold != nil {
		defer p.watchHold(h.Reason, func() {
			_, _ = b.decide("hold.withdraw", h.ID, principal.FromContext(ctx), errWithdrawn) // an operator may have come first
		})()
	}

	fired, unanswered := scope.Await(waiting, []handle.Condition{{Node: root}}, timeout)
	if unanswered == nil && fired.Index == abi.TimedOut {
		unanswered = abi.Errorf(abi.CodeDenied, "held by the filter %q, and no operator approved it within %v: %s", f.Name, timeout, h.Reason)
	} else if unanswered == nil {
		unanswered = abi.Errorf(abi.CodeUnavailable, "held by the filter %q, until the sandbox stopped or the filter was removed", f.Name)
	}
	if b.holds.settle(h.ID, unanswered) != nil {
		p.audit(ctx, "hold.drop", f.Name, "hold", h.ID, "error", unanswered.Error())
	}
	return h.refusal
}

// showHold puts a held request on its sandbox's timeline. Call end once the request is settled.
func (p *Passage) showHold(h *heldRequest) (end func()) {
	if p.sandbox.ID != h.Sandbox { // the sandbox in which the filter runs must not learn of another's request
		return func() {}
	}
	label := cmp.Or(h.Name, "(a request)")
	if h.Via == abi.ViaStdin { // which may be a password
		label = "(input for a terminal or a program)"
	} else if len(h.Texts) > 0 {
		label = h.Texts[0].Text
	}
	var why timeline.Buffer
	work := p.sandbox.Timeline.Begin(timeline.Event{Kind: timeline.KindHold, Plugin: h.Filter, Label: label}, timeline.Source{}, timeline.Source{Buffer: &why})
	return func() {
		if h.refusal == nil {
			work.End(timeline.Approved, nil)
			return
		}
		why.Append([]byte(h.refusal.Error()), p.broker.Masks(p.sandbox))
		if abi.CodeOf(h.refusal) == abi.CodeDenied {
			work.End(timeline.Denied, nil)
		} else {
			work.End(timeline.Dropped, nil)
		}
	}
}

// Holds lists the requests that wait for an operator, oldest first.
func (b *Broker) Holds() []Hold {
	b.holds.mu.Lock()
	defer b.holds.mu.Unlock()
	list := make([]Hold, len(b.holds.held))
	for i, h := range b.holds.held {
		list[i] = h.Hold
	}
	return list
}

// Approve lets a held request go on. The caller must be an operator.
func (b *Broker) Approve(id string, by principal.Principal) (Hold, error) {
	return b.decide("hold.approve", id, by, nil)
}

// Reject refuses a held request, and tells its client the reason, which may be empty. The caller must be an operator.
func (b *Broker) Reject(id, reason string, by principal.Principal) (Hold, error) {
	message := "held for approval, and rejected by an operator"
	if reason != "" {
		message += ": " + reason
	}
	return b.decide("hold.reject", id, by, abi.Errorf(abi.CodeDenied, "%s", message), "reason", reason)
}

func (b *Broker) decide(action, id string, by principal.Principal, refusal error, details ...any) (Hold, error) {
	h := b.holds.settle(id, refusal)
	if h == nil {
		return Hold{}, abi.Errorf(abi.CodeNotFound, "no request is held as %.100q; it may have been decided, run out of time, or lost its client", id)
	}
	if b.Audit != nil {
		b.Audit.Info(action, append([]any{"filter", h.Filter, "plugin", h.Plugin, "sandbox", h.Sandbox, by.Attr(), "hold", id}, details...)...)
	}
	return h.Hold, nil
}

// describeCaller returns [abi.Event.Principal].
func describeCaller(p principal.Principal) *abi.Principal {
	id, confined := p.SandboxID()
	described := &abi.Principal{Subject: p.Subject, Team: p.Team(), Sandbox: id}
	switch {
	case p.IsOperator():
		described.Role = abi.RoleOperator
	case confined:
		described.Role = abi.RoleSandbox
	case described.Team != "":
		described.Role = abi.RoleTeam
	}
	return described
}
