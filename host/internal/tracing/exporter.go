package tracing

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// flushTime bounds the wait for a collector when the server stops.
const flushTime = 3 * time.Second

// Exporter sends spans to a collector. Nil sends nothing.
type Exporter struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// FromEnvironment returns the exporter that OpenTelemetry's variables ask for, which is nil if they ask for none.
func FromEnvironment(log *slog.Logger, version string) (*Exporter, error) {
	if wanted, err := isWanted(); !wanted {
		return nil, err
	}
	client, err := newClient()
	if err != nil {
		return nil, err
	}
	service, err := resource.New(context.Background(), resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "sandhost"), attribute.String("service.version", version)), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	// The library reports a failed export only through this handler of the whole process.
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("tracing has failed, and spans may be lost", "error", err) }))
	provider := sdk.NewTracerProvider(sdk.WithBatcher(client), sdk.WithResource(service))
	return &Exporter{provider: provider, tracer: provider.Tracer("sandhost")}, nil
}

// otlpSetting returns a setting of the exporter, and the variable that it is from.
func otlpSetting(name string) (variable, value string) {
	if variable = "OTEL_EXPORTER_OTLP_TRACES_" + name; os.Getenv(variable) == "" {
		variable = "OTEL_EXPORTER_OTLP_" + name
	}
	return variable, strings.TrimSpace(os.Getenv(variable))
}

// isWanted reports whether the variables turn tracing on, in a way that can work.
func isWanted() (bool, error) {
	exporter := strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_TRACES_EXPORTER")))
	variable, endpoint := otlpSetting("ENDPOINT")
	switch {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), exporter == "none":
		return false, nil
	case exporter != "" && exporter != "otlp":
		return false, fmt.Errorf(`OTEL_TRACES_EXPORTER is %q, and Sandhost has only "otlp" and "none"`, exporter)
	case endpoint == "":
		return exporter == "otlp", nil
	}
	// The library would send to its default address in place of one that it cannot read.
	if u, err := url.Parse(endpoint); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return false, fmt.Errorf("%s must be a URL such as http://collector:4318", variable)
	}
	return true, nil
}

// newClient returns the OTLP client, which reads the rest of its variables itself.
func newClient() (sdk.SpanExporter, error) {
	variable, protocol := otlpSetting("PROTOCOL")
	switch cmp.Or(protocol, "http/protobuf") {
	case "http/protobuf", "http/json":
		return otlptracehttp.New(context.Background())
	case "grpc":
		return otlptracegrpc.New(context.Background())
	}
	return nil, fmt.Errorf(`%s is %q, and must be "http/protobuf", "http/json" or "grpc"`, variable, protocol)
}

// Close sends the spans that are left.
func (e *Exporter) Close() {
	if e == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTime)
	defer cancel()
	if err := e.provider.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
}
