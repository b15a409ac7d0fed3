package broker

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// This file has each place where a request meets the filters: the door, a task's entry
// into another sandbox, and [Broker.Screen] for what does not come through the door.

// admit checks a request against what its sandbox's template has chosen, and passes it through that template's filters.
func (s *Set) admit(ctx context.Context, r Request, h handler, input []byte) (*Passage, error) {
	id, template := s.subjectOf(ctx, r, h)
	chosen := s.choices.of(template)
	if err := chosen.checkPlugin(h.plugin.Name); err != nil || s.choices == nil || !s.choices.filtered {
		return nil, err
	}
	p := &Passage{
		broker: s.broker, sandbox: r.Sandbox, client: r.Request, runs: h.runs, built: h.schema != nil, depth: r.depth, caller: r.caller,
		request: abi.FilterRequest{Via: h.via, Sandbox: id, Plugin: h.plugin.Name, Handler: h.name, Name: nameOf(h.route), Input: input},
		recheck: func(rewritten []byte) ([]byte, error) { return h.check(Input{JSON: rewritten, Params: r.Input.Params}) },
	}
	if r.caller != nil {
		p.skipFilters, p.client.Notes = r.caller.skipFilters, r.caller.client.Notes
	}
	return p, p.pass(ctx, template, chosen.filters)
}

// subjectOf returns the sandbox that a request is about, and its template. That is the request's own, unless the
// route's sandbox_field in the path has the id of another, perhaps with more after a dot.
func (s *Set) subjectOf(ctx context.Context, r Request, h handler) (id, template string) {
	if fleet := s.broker.Fleet; fleet != nil && h.route != nil && h.route.SandboxField != "" {
		id, _, _ = strings.Cut(r.Input.Params[h.route.SandboxField], ".")
		info, err := fleet.Get(id)
		caller := principal.FromContext(ctx)
		if err == nil && info.ID == id && id != r.Sandbox.ID && caller.Sees(info.Team) && principal.Authorize(caller, principal.UseSandbox(id), fleet) == nil {
			return id, info.Template
		}
	}
	return r.Sandbox.ID, r.Sandbox.Template
}

// nameOf returns [abi.FilterRequest.Name] for a route, which may be a tool's or nil.
func nameOf(route *manifest.Route) string {
	switch {
	case route == nil:
		return ""
	case route.Method == manifest.ToolMethod:
		return route.Path
	}
	return route.Method + " " + route.Path
}

// admitEntry binds a task to the choice of a sandbox that it is about to enter. Its request
// passes those filters there that it has not met, though it is too late for them to rewrite it.
func (c *Call) admitEntry(sb *sandbox.Sandbox) error {
	set := c.Broker.Current()
	defer set.Release()
	chosen := set.choices.of(sb.Template)
	if c.isFilter {
		return nil
	}
	before := c.passage.Load()
	if err := chosen.checkPlugin(c.Plugin.Name); err != nil || before == nil {
		return err
	}
	entry := *before
	entry.sandbox, entry.request.Sandbox, entry.recheck = sb, sb.ID, nil
	entry.steps, entry.masks = slices.Clip(entry.steps), slices.Clip(entry.masks)
	if err := sb.Masks.Add(entry.masks); err != nil {
		return abi.Errorf(abi.CodeLimit, "%v", err)
	}
	if err := entry.pass(c.waits, sb.Template, chosen.filters); err != nil {
		return err
	}
	c.passage.Store(&entry)
	return nil
}

// Filtered reports whether a sandbox has a filter that hears of requests now.
func (b *Broker) Filtered(sb *sandbox.Sandbox) bool {
	return slices.ContainsFunc(b.choices.Load().of(sb.Template).filters, func(f *filter) bool { return f.Hear != abi.HearNone })
}

// Screen passes a request that does not come through the door through a sandbox's filters, for the principal in ctx.
// It has either its texts already, or an input in which runs marks them. Only an input can be rewritten.
func (b *Broker) Screen(ctx context.Context, sb *sandbox.Sandbox, request abi.FilterRequest, runs manifest.Runs) (*Passage, error) {
	return b.screen(ctx, sb.Template, &Passage{sandbox: sb, request: request, runs: runs})
}

// screen completes a passage, and takes it through the filters of a template. It returns nil if that has none.
func (b *Broker) screen(ctx context.Context, template string, p *Passage) (*Passage, error) {
	set := b.Current()
	defer set.Release()
	filters := set.choices.of(template).filters
	if len(filters) == 0 {
		return nil, nil
	}
	p.broker, p.request.Sandbox = b, p.sandbox.ID
	if p.request.Input != nil {
		p.recheck = func(rewritten []byte) ([]byte, error) { return rewritten, nil } // it came out of JSON
	}
	return p, p.pass(ctx, template, filters)
}

// ScreenBuild passes the commands of an image's build through its template's filters, whose tasks run in the caller's default sandbox.
func (b *Broker) ScreenBuild(ctx context.Context, template, route string, commands [][]string) error {
	if len(b.choices.Load().of(template).filters) == 0 {
		return nil
	}
	id, err := b.Fleet.Resolve(principal.FromContext(ctx), sandbox.DefaultID)
	if err != nil {
		return err
	}
	sb, leave, err := b.Fleet.Use(id, false)
	if err != nil {
		return err
	}
	defer leave()
	request := abi.FilterRequest{Via: abi.ViaRoute, Name: route}
	for _, argv := range commands {
		request.Texts = append(request.Texts, manifest.CommandLine(argv)...)
	}
	_, err = b.screen(ctx, template, &Passage{sandbox: sb, request: request})
	return err
}

// Origin is the route by which a task's request came. A WebSocket keeps it for its messages.
type Origin struct {
	plugin, handler string
	route           *manifest.Route // nil for a task without one
	// ClientLeft ends when a WebSocket's client has gone. It is nil for any other request.
	ClientLeft context.Context
	// WatchHold is nil unless the client is to hear of holds.
	WatchHold HoldWatcher
}

// HoldWatcher is called when a request begins to wait for an operator, and over when that ends. Withdraw refuses the request.
type HoldWatcher func(reason string, withdraw func()) (over func())

// Origin returns the task's.
func (t *Task) Origin() Origin { return t.origin }

// MarksItsText reports whether the route's manifest has marked the text to be run, so that the filters have seen all that the handler runs.
func (o Origin) MarksItsText() bool { return len(o.route.Marks()) > 0 }

// Name returns [abi.FilterRequest.Name].
func (o Origin) Name() string { return nameOf(o.route) }

// ScreenMessage passes a WebSocket's message through the filters, and returns it as they leave it.
func (b *Broker) ScreenMessage(ctx context.Context, sb *sandbox.Sandbox, from Origin, message []byte) ([]byte, *Passage, error) {
	if !b.Filtered(sb) {
		return message, nil, nil
	}
	request := abi.FilterRequest{Via: abi.ViaMessage, Plugin: from.plugin, Handler: from.handler, Name: nameOf(from.route)}
	runs := from.route.Marks()
	switch {
	case json.Valid(message):
		request.Input = message
	case len(runs) > 0: // a lenient parser might still find text in it
		request.Texts = []abi.RunText{{Text: string(message)}}
	}
	p, err := b.screen(ctx, sb.Template, &Passage{sandbox: sb, request: request, runs: runs, clientLeft: from.ClientLeft, watchHold: from.WatchHold})
	return p.Input(message), p, err
}

// ScreenLines passes lines that a client has sent to a process through the filters.
func (b *Broker) ScreenLines(ctx context.Context, sb *sandbox.Sandbox, from Origin, lines string) error {
	request := abi.FilterRequest{Via: abi.ViaStdin, Plugin: from.plugin, Handler: from.handler, Name: from.Name(), Texts: []abi.RunText{{Text: lines}}}
	_, err := b.screen(ctx, sb.Template, &Passage{sandbox: sb, request: request, clientLeft: from.ClientLeft, watchHold: from.WatchHold})
	return err
}

// WritesClientInput reports whether what the task writes to a process is a client's input that no filter has seen as text.
func (t *Task) WritesClientInput() bool { return t.writesClientInput }

// StartMessage is [Broker.StartBackground] for a WebSocket's message that has passed the filters.
func (b *Broker) StartMessage(s *handle.Scope, caller principal.Principal, event abi.Event, message []byte, from Origin, p *Passage) *Task {
	return b.startBackground(s, caller, event, message, nil, func(t *Task) {
		t.origin, t.writesClientInput = from, !from.MarksItsText() || from.route.Stdin
		t.passage.Store(p)
	})
}
