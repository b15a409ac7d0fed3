package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/termtext"
)

const (
	maxNote   = 1 << 10
	maxReason = 4 << 10
	// noteHeader gives a client the notes of filters.
	noteHeader = "Sandhost-Note"
)

// Passage is one request's way through the filters. It is nil if the server has no filter.
// It does not change once the request's handler has started.
type Passage struct {
	broker *Broker
	// sandbox is where the filters' tasks run. It is the request's own, unless that is about another.
	sandbox *sandbox.Sandbox
	// client describes the caller to the filters, and gathers their notes.
	client  abi.Request
	request abi.FilterRequest
	runs    manifest.Runs
	// built says that a schema has built the input, which then has no key twice.
	built bool
	// clientLeft, unless it is nil, ends when a WebSocket's client has gone, and so drops a hold.
	clientLeft context.Context
	watchHold  HoldWatcher // may be nil
	// recheck checks an input that a filter has rewritten. It is nil where the request cannot be rewritten.
	recheck func([]byte) ([]byte, error)
	depth   int

	// caller is the passage of the task whose plugin.call this is, if it has one.
	caller *Passage
	// skipFilters has the filters whose own calls have led here, which are not asked again.
	skipFilters []string

	steps []step
	masks []string
}

// step is a filter that a request has passed.
type step struct {
	filter string
	// heard says that the filter was asked, and request is how it passed the request on.
	heard    bool
	request  abi.FilterRequest
	approved bool
}

// Input returns the request's input as the filters have left it, or else original.
func (p *Passage) Input(original []byte) []byte {
	if p == nil || p.request.Input == nil {
		return original
	}
	return p.request.Input
}

func (p *Passage) notes() []string {
	if p == nil {
		return nil
	}
	return p.client.Notes
}

// pass asks each of a template's filters in turn that has not had the request yet.
func (p *Passage) pass(ctx context.Context, template string, filters []*filter) (err error) {
	if len(filters) > 0 && p.request.Texts == nil && p.request.Input != nil {
		if !p.built {
			if err := manifest.CheckKeys(p.request.Input); err != nil {
				return err
			}
		}
		if p.request.Texts, err = p.runs.Texts(p.request.Input); err != nil {
			return err
		}
	}
	approved := false
	for _, f := range filters {
		if slices.Contains(p.skipFilters, f.Name) || slices.ContainsFunc(p.steps, func(s step) bool { return s.filter == f.Name }) {
			continue
		}
		s := step{filter: f.Name, heard: f.hears(p.request.Texts)}
		if s.heard && f.Manifest.Filter.Before != "" {
			if s.approved, err = p.askBefore(ctx, f); err != nil {
				return err
			}
		}
		s.request = p.request
		p.steps, approved = append(p.steps, s), approved || s.approved
	}
	if approved {
		return p.askReloaded(ctx, template, filters)
	}
	return nil
}

// askReloaded lets the filters that a reload has added or changed during a hold refuse the request.
// They cannot hold or rewrite it, since an operator has just approved it as it is.
func (p *Passage) askReloaded(ctx context.Context, template string, asked []*filter) error {
	set := p.broker.Current()
	defer set.Release()
	for _, f := range set.choices.of(template).filters {
		if slices.Contains(asked, f) || slices.Contains(p.skipFilters, f.Name) || f.Manifest.Filter.Before == "" || !f.hears(p.request.Texts) {
			continue
		}
		verdict, err := f.ask(ctx, p.question(f.Manifest.Filter.Before, func(*handle.Holder) (any, error) { return p.request, nil }))
		if err != nil {
			return err
		}
		if err := p.applyVerdict(ctx, f, verdict); err != nil {
			return err
		}
	}
	return nil
}

// askBefore acts on the verdict of a filter's "before" handler, and reports whether an operator has approved the request.
func (p *Passage) askBefore(ctx context.Context, f *filter) (approved bool, _ error) {
	request := p.request
	request.Seen = len(request.Texts) > 0 && p.anyCallerStep(f.Name, func(before *Passage, _ step) bool {
		return slices.EqualFunc(before.request.Texts, request.Texts, func(a, b abi.RunText) bool { return a.Text == b.Text })
	})
	verdict, err := f.ask(ctx, p.question(f.Manifest.Filter.Before, func(*handle.Holder) (any, error) { return request, nil }))
	if err != nil {
		return false, err
	}
	if err := p.applyVerdict(ctx, f, verdict); err != nil {
		return false, err
	}
	if verdict.Input != nil || len(verdict.Rewrite) > 0 {
		if err := p.rewrite(verdict); err != nil {
			return false, f.failed(err)
		}
		p.audit(ctx, "filter.rewrite", f.Name)
	}
	if verdict.Action != abi.ActionHold {
		return false, nil
	}
	if p.anyCallerStep(f.Name, func(before *Passage, s step) bool { return s.approved && covers(before.request.Texts, p.request.Texts) }) {
		return true, nil
	}
	return true, p.hold(ctx, f, verdict)
}

func (p *Passage) question(handler string, input func(*handle.Holder) (any, error)) question {
	// The headers that the route asks for are its own plugin's business.
	client := abi.Request{BaseURL: p.client.BaseURL, Caller: p.client.Caller, Notes: p.client.Notes}
	return question{handler: handler, sandbox: p.sandbox, request: client, input: input, skipFilters: p.skipFilters, depth: p.depth}
}

// applyVerdict does what a verdict asks both before and after the handler.
func (p *Passage) applyVerdict(ctx context.Context, f *filter, verdict abi.Verdict) error {
	p.masks = append(p.masks, verdict.Mask...)
	if p.request.Sandbox == p.sandbox.ID { // or else the masks are added when the task enters that sandbox
		if err := p.sandbox.Masks.Add(verdict.Mask); err != nil {
			return abi.Errorf(abi.CodeUnavailable, "refused, because the filter %q cannot add a mask: %v", f.Name, err)
		}
	}
	if note := p.headerSafe(verdict.Note, maxNote); note != "" && !slices.Contains(p.client.Notes, note) {
		p.client.Notes = append(slices.Clip(p.client.Notes), note)
		p.audit(ctx, "filter.note", f.Name, "note", note)
	}
	if verdict.Action != abi.ActionRefuse {
		return nil
	}
	reason := cmp.Or(p.headerSafe(verdict.Reason, maxReason), "it gave no reason")
	p.audit(ctx, "filter.refuse", f.Name, "reason", reason)
	return abi.Errorf(abi.CodeDenied, "refused by the filter %q: %s", f.Name, reason)
}

// headerSafe makes a filter's words fit for a header, and for a client that must not see what is masked.
func (p *Passage) headerSafe(text string, limit int) string {
	text = termtext.Shorten(p.broker.Masks(p.sandbox).String(text), limit)
	return strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
}

func (p *Passage) rewrite(verdict abi.Verdict) (err error) {
	if p.recheck == nil {
		return errors.New("it rewrote a request that cannot be rewritten")
	}
	input := p.request.Input
	if verdict.Input != nil {
		input = verdict.Input
	}
	if len(verdict.Rewrite) > 0 {
		if input, err = manifest.Rewrite(input, verdict.Rewrite); err != nil {
			return err
		}
	}
	if p.request.Input, err = p.recheck(input); err != nil {
		return err
	}
	p.request.Texts, err = p.runs.Texts(p.request.Input)
	return err
}

// anyCallerStep reports whether a filter's step passes a test in a request whose plugin calls have led to this one.
func (p *Passage) anyCallerStep(filter string, test func(*Passage, step) bool) bool {
	for before := p.caller; before != nil; before = before.caller {
		if slices.ContainsFunc(before.steps, func(s step) bool { return s.filter == filter && test(before, s) }) {
			return true
		}
	}
	return false
}

// covers reports whether there are texts, and each was shown to the operator, alone or as a part of a longer one.
func covers(approved, texts []abi.RunText) bool {
	return len(texts) > 0 && !slices.ContainsFunc(texts, func(t abi.RunText) bool {
		return !slices.ContainsFunc(approved, func(a abi.RunText) bool { return strings.Contains(a.Text, t.Text) })
	})
}

func (p *Passage) audit(ctx context.Context, action, filter string, details ...any) {
	log := p.broker.Audit
	if log == nil {
		return
	}
	// Passwords are typed into terminals, so stdin is never recorded.
	if r := p.request; len(r.Texts) > 0 && r.Via != abi.ViaStdin {
		details = append(details, "text", AuditText(p.broker.Masks(p.sandbox).String(r.Texts[0].Text)))
	}
	log.Info(action, append([]any{
		"filter", filter, "plugin", p.request.Plugin, "sandbox", p.request.Sandbox, principal.FromContext(ctx).Attr(), "via", p.request.Via, "route", p.request.Name,
	}, details...)...)
}
