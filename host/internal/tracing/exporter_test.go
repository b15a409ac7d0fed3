package tracing

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestVariables(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1 "
	for variables, want := range map[string]string{
		"":                    "off",
		"OTEL_SERVICE_NAME=x": "off",
		endpoint:              "on",
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:1/spans": "on",
		endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc":                 "on",
		endpoint + "OTEL_SDK_DISABLED=TRUE":                           "off",
		endpoint + "OTEL_TRACES_EXPORTER=none":                        "off",
		endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=thrift":               `OTEL_EXPORTER_OTLP_PROTOCOL is "thrift"`,
		"OTEL_TRACES_EXPORTER=zipkin":                                 `OTEL_TRACES_EXPORTER is "zipkin"`,
		"OTEL_EXPORTER_OTLP_ENDPOINT=collector:4318":                  "OTEL_EXPORTER_OTLP_ENDPOINT must be a URL",
	} {
		t.Run(variables, func(t *testing.T) {
			environ := map[string]string{}
			for variable := range strings.FieldsSeq(variables) {
				name, value, _ := strings.Cut(variable, "=")
				environ[name] = value
			}
			exporter, err := FromEnvironment(func(name string) string { return environ[name] }, slog.New(slog.DiscardHandler), "test")
			t.Cleanup(exporter.Close)
			got := map[bool]string{true: "on", false: "off"}[exporter != nil]
			if err != nil {
				got = err.Error()
			}
			if !strings.HasPrefix(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestTheGivenEndpointGetsTheSpansAndAFailureIsLogged(t *testing.T) {
	collector := httptest.NewServer(http.NotFoundHandler())
	defer collector.Close()
	environ := map[string]string{"OTEL_EXPORTER_OTLP_ENDPOINT": collector.URL + "/base"}
	var log bytes.Buffer
	exporter, err := FromEnvironment(func(name string) string { return environ[name] }, slog.New(slog.NewTextHandler(&log, nil)), "test")
	if err != nil {
		t.Fatal(err)
	}
	exporter.Begin(httptest.NewRequest(http.MethodGet, "/", nil)).End()
	exporter.Close()
	if got := log.String(); !strings.Contains(got, lossWarning) || !strings.Contains(got, collector.URL+"/base/v1/traces") {
		t.Errorf("the log is %q", got)
	}
}
