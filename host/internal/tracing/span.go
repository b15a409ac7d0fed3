// Package tracing follows a request through the server. It gives each request an id,
// carries its W3C trace context, and sends spans to OpenTelemetry where that is set up.
//
// Spans name routes, plugins and programs. They hold no argument, path or error message,
// since those can hold secrets and a collector is less private than the audit log.
package tracing

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net/http"
	"path"
	"regexp"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// The headers that name a request and its trace, in requests and in replies.
const (
	RequestIDHeader   = "X-Request-Id"
	TraceParentHeader = "Traceparent"
)

// clientRequestID matches the ids that a client may choose. Any other is replaced.
var clientRequestID = regexp.MustCompile(`^[\w.:=+/-]{1,128}$`)

// Span is one part of the work for a request. It exists also when nothing is exported, to carry
// the request's ids. Nil stands for work that no request asked for, and its methods do nothing.
type Span struct {
	requestID string
	// tracer is nil if nothing is exported. The span is then the client's own, or an empty one.
	tracer trace.Tracer
	span   trace.Span
}

// Begin starts the span of an HTTP request, under the client's span if the header names one.
func (e *Exporter) Begin(r *http.Request) *Span {
	s := &Span{requestID: r.Header.Get(RequestIDHeader)}
	if !clientRequestID.MatchString(s.requestID) {
		s.requestID = rand.Text()
	}
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.HeaderCarrier(r.Header))
	if e == nil {
		s.span = trace.SpanFromContext(ctx)
		return s
	}
	s.tracer = e.tracer
	_, s.span = e.tracer.Start(ctx, "HTTP", trace.WithSpanKind(trace.SpanKindServer),
		trace.WithAttributes(attribute.String("sandhost.request.id", s.requestID)))
	return s
}

// Recording reports whether the span will be exported.
func (s *Span) Recording() bool { return s != nil && s.tracer != nil && s.span.IsRecording() }

// Child starts a span below s. Where nothing is exported it returns s, whose End then does nothing.
func (s *Span) Child(kind, name string) *Span {
	if s == nil || s.tracer == nil {
		return s
	}
	child := *s
	_, child.span = s.tracer.Start(trace.ContextWithSpan(context.Background(), s.span), kind+" "+name)
	return &child
}

// Process starts the span of a program, which [Span.Exited] or [Span.NotStarted] ends.
func (s *Span) Process(program string) *Span { return s.Child("process", path.Base(program)) }

// Exited ends the span of a process.
func (s *Span) Exited(code int) {
	s.SetInt("process.exit.code", code)
	s.End()
}

// NotStarted ends the span of a process that could not be started.
func (s *Span) NotStarted() {
	s.Fail("not_started")
	s.End()
}

// Rename gives the span a name that was not known when it began.
func (s *Span) Rename(name string) {
	if s.Recording() {
		s.span.SetName(name)
	}
}

// Set adds an attribute, unless its value is empty.
func (s *Span) Set(key, value string) {
	if value != "" && s.Recording() {
		s.span.SetAttributes(attribute.String(key, value))
	}
}

// SetInt adds an attribute.
func (s *Span) SetInt(key string, value int) {
	if s.Recording() {
		s.span.SetAttributes(attribute.Int(key, value))
	}
}

// Fail marks the span as failed. Kind is a short name for the failure, such as an error's code.
func (s *Span) Fail(kind string) {
	if s.Recording() {
		s.span.SetAttributes(attribute.String("error.type", kind))
		s.span.SetStatus(codes.Error, kind)
	}
}

// End ends the span. It can still have children.
func (s *Span) End() {
	if s.Recording() {
		s.span.End()
	}
}

// traceParent returns the span in the form of that header, or nothing if there is no trace.
func (s *Span) traceParent() string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), s.span), carrier)
	return carrier.Get("traceparent")
}

// WriteHeader names the span in a reply, or in a request that is passed on.
func (s *Span) WriteHeader(header http.Header) {
	if s == nil {
		return
	}
	header.Set(RequestIDHeader, s.requestID)
	if s.span.SpanContext().IsValid() {
		header.Set(TraceParentHeader, s.traceParent())
	}
}

// Attr returns the fields request_id and traceparent, for a line of a log.
func (s *Span) Attr() slog.Attr {
	switch {
	case s == nil:
		return slog.Attr{}
	case !s.span.SpanContext().IsValid():
		return slog.String("request_id", s.requestID)
	}
	return slog.Group("", "request_id", s.requestID, "traceparent", s.traceParent())
}
