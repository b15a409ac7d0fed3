package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// This file is the one door to a plugin's handler. REST, MCP and plugin.call
// all go through [Set.Start], and differ only in their [Target].

// Request asks a plugin's handler for a reply.
type Request struct {
	Sandbox *sandbox.Sandbox
	Target  Target
	Input   Input
	abi.Request
	// Body is set where the route streams it; see [abi.FSReceive].
	Body io.Reader
	// Form is set too if that body is a multipart form that nothing has read.
	Form Form

	// depth counts the plugin calls that led to this request.
	depth int
	// caller is the passage of the calling task. It is nil for a client's request, and where there are no filters.
	caller *Passage
}

// Form is a request's multipart form. It is safe for concurrent use.
type Form interface {
	// Next is [abi.BodyPart]. Content is nil unless there is a part.
	Next() (part abi.FormPart, content io.Reader, err error)
}

// Input is a request's input as it arrived, not yet checked.
type Input struct {
	JSON []byte
	// Query and Params are the URL's query and the path's fields. Only REST has them.
	Query  url.Values
	Params map[string]string
}

// Target names a handler: an [Endpoint] for REST, a [Tool] for MCP, or the callee of plugin.call.
type Target interface {
	find(*Set) (handler, error)
	// explain words a fault in the input for this way of calling.
	explain(h handler, err error) error
}

// handler is a plugin's handler, as a [Target] has found it.
type handler struct {
	plugin *generation
	name   string
	// schema checks the input. Without one, any JSON will do.
	schema *manifest.Route
	// audited lists the input's fields for the audit log. It may be nil.
	audited *manifest.Route
	// route is the one that leads to it this time. It is nil for a language's handler that has none.
	route *manifest.Route
	via   abi.Via
	// These are as in a [manifest.Route].
	runs            manifest.Runs
	stdin, operator bool
	// isFilter marks a handler of a [filter] table.
	isFilter bool
}

// Start finds the request's handler in this set, checks the input against the
// handler's schema, passes it through the filters, and starts the handler for the principal
// in ctx. It waits for the module to load and for a held request's approval, unless ctx ends first.
func (s *Set) Start(ctx context.Context, r Request) (*Pending, error) {
	h, err := r.Target.find(s)
	if err != nil {
		return nil, err
	}
	if h.operator && principal.Authorize(principal.FromContext(ctx), principal.Administer(), nil) != nil {
		return nil, abi.Errorf(abi.CodeDenied, "only an operator may use the handler %q of the plugin %q", h.name, h.plugin.Name)
	}
	input, err := h.check(r.Input)
	if err != nil {
		return nil, r.Target.explain(h, err)
	}
	passage, err := s.admit(ctx, r, h, input)
	if err != nil {
		return nil, err
	}
	if passage != nil {
		r.Notes = passage.client.Notes
	}
	return h.start(ctx, r, passage, func(*handle.Holder) ([]byte, error) { return passage.Input(input), nil })
}

// check returns the input as the handler gets it: one JSON value, with the schema's defaults.
func (h handler) check(in Input) ([]byte, error) {
	if h.schema != nil {
		return h.schema.BuildInput(in.JSON, in.Query, in.Params)
	} else if !json.Valid(in.JSON) {
		return nil, abi.Errorf(abi.CodeInvalid, "the input of a call must be JSON")
	}
	return in.JSON, nil
}

// start runs the handler on what payload returns, which may first give the task handles.
func (h handler) start(ctx context.Context, r Request, passage *Passage, payload func(*handle.Holder) ([]byte, error)) (*Pending, error) {
	g, began := h.plugin, time.Now()
	scope, err := g.broker.scopes.Scope(g.Name, r.Sandbox)
	if err != nil {
		return nil, err
	}
	g.refs.Add(1)
	t, err := newTask(g, scope, h.name, principal.FromContext(ctx))
	if err != nil {
		return nil, err
	}
	t.depth, t.body, t.Form, t.answers = r.depth, r.Body, r.Form, make(chan answer, 1)
	t.lease.retain() // for Finish
	t.origin, t.writesClientInput, t.isFilter = Origin{plugin: g.Name, handler: h.name, route: h.route}, h.stdin, h.isFilter
	t.passage.Store(passage)
	if h.isFilter {
		t.beginSpan("filter")
	} else {
		t.beginSpan("plugin")
	}
	input, err := payload(t.holder.Load())
	switch slot := g.requests.For(r.Sandbox.ID); {
	case err != nil:
	case !slot.Take(1):
		err = abi.Errorf(abi.CodeLimit, "plugin %q has as many requests in flight as this sandbox may; raise plugins.%s.limits.requests from %d", g.Name, g.Name, g.Limits.Requests)
	default:
		t.slot = slot
		t.auditRequest(h.audited, input)
		err = t.start(abi.Event{Request: &r.Request}, input, ctx.Done())
	}
	if err != nil {
		t.end(err)
		t.count(abi.CodeOf(err).HTTPStatus(), time.Since(began))
		return nil, err
	}
	return &Pending{task: t, began: began, input: input}, nil
}

func (e Endpoint) find(s *Set) (handler, error) {
	g := s.plugins[e.Plugin]
	if g == nil {
		return handler{}, abi.Errorf(abi.CodeNotFound, "there is no plugin %q", e.Plugin)
	}
	// Routes that share a handler are audited as the first of them.
	audited, _ := g.Manifest.Serves(e.Route.Handler)
	return handler{plugin: g, name: e.Route.Handler, schema: e.Route, audited: audited, route: e.Route, via: abi.ViaRoute, runs: e.Route.Runs, stdin: e.Route.Stdin, operator: e.Route.Operator}, nil
}

func (Endpoint) explain(_ handler, err error) error { return err }

// Tool is the [Target] of an MCP call: the name of a plugin's tool. It is looked
// up at each call, so that a reload cannot pair one version's schema with another's handler.
type Tool string

func (name Tool) find(s *Set) (handler, error) {
	for _, g := range s.plugins {
		for _, tool := range g.Manifest.Tools {
			if tool.Name == string(name) {
				route := tool.Route()
				return handler{plugin: g, name: tool.Handler, schema: route, audited: route, route: route, via: abi.ViaTool, runs: route.Runs, stdin: route.Stdin, operator: route.Operator}, nil
			}
		}
	}
	return handler{}, abi.Errorf(abi.CodeNotFound, "the tool %q has just been removed", string(name))
}

func (name Tool) explain(_ handler, err error) error {
	return fmt.Errorf("bad arguments for %s: %w", string(name), err)
}

// callee is the [Target] of plugin.call: a handler that has a route or a language.
type callee struct{ plugin, handler string }

func (c callee) find(s *Set) (handler, error) {
	g := s.plugins[c.plugin]
	if g == nil {
		return handler{}, abi.Errorf(abi.CodeNotFound, "there is no plugin %.64q", c.plugin)
	}
	route, public := g.Manifest.Serves(c.handler)
	if !public {
		return handler{}, abi.Errorf(abi.CodeNotFound, "plugin %q has no route or language with the handler %.64q", c.plugin, c.handler)
	}
	h := handler{plugin: g, name: c.handler, schema: route, audited: route, route: route, via: abi.ViaCall, operator: g.Manifest.ForOperators(c.handler)}
	h.runs, h.stdin = g.Manifest.MarksOf(c.handler)
	// A language's input is the ABI's, even where its handler also has a route.
	if slices.ContainsFunc(g.Manifest.Languages, func(l manifest.Language) bool { return l.Handler == c.handler }) {
		h.schema = nil
	}
	return h, nil
}

func (callee) explain(h handler, err error) error {
	if bad, ok := errors.AsType[*manifest.InputError](err); ok {
		return abi.Errorf(abi.CodeInvalid, "the input of %s %s: %v", h.schema.Method, h.schema.Path, bad)
	}
	return err
}
