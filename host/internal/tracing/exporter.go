package tracing

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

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
	log      *slog.Logger
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// FromEnvironment returns the exporter that OpenTelemetry's variables ask for, which is nil if they ask for none.
// Getenv gives the switches, the endpoint and the kind of client. The library reads the rest from the process itself.
func FromEnvironment(getenv func(string) string, log *slog.Logger, version string) (*Exporter, error) {
	if wanted, err := isWanted(getenv); !wanted {
		return nil, err
	}
	client, err := newClient(getenv)
	if err != nil {
		return nil, err
	}
	service, err := resource.New(context.Background(), resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "sandhost"), attribute.String("service.version", version)), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(loggingClient{client, log}), sdk.WithResource(service))
	return &Exporter{log: log, provider: provider, tracer: provider.Tracer("sandhost")}, nil
}

// otlpSetting returns a setting of the exporter, and the variable that it is from.
func otlpSetting(getenv func(string) string, name string) (variable, value string) {
	if variable = "OTEL_EXPORTER_OTLP_TRACES_" + name; getenv(variable) == "" {
		variable = "OTEL_EXPORTER_OTLP_" + name
	}
	return variable, strings.TrimSpace(getenv(variable))
}

// isWanted reports whether the variables turn tracing on, in a way that can work.
func isWanted(getenv func(string) string) (bool, error) {
	exporter := strings.ToLower(strings.TrimSpace(getenv("OTEL_TRACES_EXPORTER")))
	variable, endpoint := otlpSetting(getenv, "ENDPOINT")
	switch {
	case strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true"), exporter == "none":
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

// newClient returns the OTLP client.
func newClient(getenv func(string) string) (sdk.SpanExporter, error) {
	source, endpoint := otlpSetting(getenv, "ENDPOINT")
	variable, protocol := otlpSetting(getenv, "PROTOCOL")
	switch cmp.Or(protocol, "http/protobuf") {
	case "http/protobuf", "http/json":
		if endpoint == "" {
			return otlptracehttp.New(context.Background())
		}
		u, err := url.Parse(endpoint)
		if err != nil {
			return nil, err
		}
		if u.Path = cmp.Or(u.Path, "/"); source == "OTEL_EXPORTER_OTLP_ENDPOINT" { // which is the base for all signals
			u = u.JoinPath("v1/traces")
		}
		return otlptracehttp.New(context.Background(), otlptracehttp.WithEndpointURL(u.String()))
	case "grpc":
		if endpoint == "" {
			return otlptracegrpc.New(context.Background())
		}
		return otlptracegrpc.New(context.Background(), otlptracegrpc.WithEndpointURL(endpoint))
	}
	return nil, fmt.Errorf(`%s is %q, and must be "http/protobuf", "http/json" or "grpc"`, variable, protocol)
}

const lossWarning = "tracing has failed, and spans may be lost"

// loggingClient logs a failed export, which the library would give to the error handler of the whole process.
type loggingClient struct {
	sdk.SpanExporter
	log *slog.Logger
}

func (c loggingClient) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	if err := c.SpanExporter.ExportSpans(ctx, spans); err != nil {
		c.log.Warn(lossWarning, "error", err)
	}
	return nil
}

// Close sends the spans that are left.
func (e *Exporter) Close() {
	if e == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTime)
	defer cancel()
	if err := e.provider.Shutdown(ctx); err != nil {
		e.log.Warn(lossWarning, "error", err)
	}
}
