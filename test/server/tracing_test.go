package server_test

import (
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gorilla/websocket"
	collect "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	spans "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/sandhost/sandhost/test/harness"
)

const (
	clientTrace = "4bf92f3577b34da6a3ce929d0e0e4736"
	clientSpan  = "00f067aa0ba902b7"
	traceParent = "00-" + clientTrace + "-" + clientSpan + "-01"
)

// collector takes spans over OTLP.
type collector struct {
	mu    sync.Mutex
	spans []*spans.Span
	raw   []byte
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var export collect.ExportTraceServiceRequest
	if proto.Unmarshal(body, &export) != nil || r.URL.Path != "/v1/traces" || r.Header.Get("X-Key") != "collector-key" {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.raw = append(c.raw, body...)
	for _, resource := range export.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			c.spans = append(c.spans, scope.Spans...)
		}
	}
}

// below returns each path of spans that leads down from the one with this id.
func (c *collector) below(id string) (paths []string) {
	for _, span := range c.spans {
		if hex.EncodeToString(span.ParentSpanId) != id {
			continue
		}
		paths = append(paths, span.Name)
		for _, path := range c.below(hex.EncodeToString(span.SpanId)) {
			paths = append(paths, span.Name+" > "+path)
		}
	}
	return paths
}

func TestTracing(t *testing.T) {
	t.Parallel()
	var c collector
	endpoint := httptest.NewServer(&c)
	defer endpoint.Close()
	s := harness.Start(t, harness.Options{Config: "[services.brief]\ncommand = [\"false\"]\nport = 8001\n", Env: []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + endpoint.URL, "OTEL_EXPORTER_OTLP_HEADERS=x-key=collector-key", "OTEL_SERVICE_NAME=traced-server",
	}})
	reply := s.Do(t, "POST", "/v1/bash/exec", harness.J{"command": "env # private-text"}, "Traceparent", traceParent).OK()
	if strings.Contains(string(reply.Body), "collector-key") {
		t.Error("a command can read the collector's key")
	}
	named := reply.Header.Get("Traceparent")
	if !strings.Contains(named, clientTrace) || strings.Contains(named, clientSpan) {
		t.Errorf("the reply's traceparent is %q, want the server's span in the client's trace", named)
	}
	call := harness.J{"name": "sandbox_execute_bash", "arguments": harness.J{"cmd": "true"}}
	s.Do(t, "POST", "/mcp", harness.J{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}, "Traceparent", traceParent)
	s.Do(t, "POST", "/v1/services/brief/start", nil, "Traceparent", traceParent).Fails(503)
	s.Do(t, "GET", "/v1/sandbox/packages/python", nil, "Traceparent", traceParent)
	s.Stop(t) // which sends what is left

	c.mu.Lock()
	defer c.mu.Unlock()
	paths := c.below(clientSpan)
	for _, want := range []string{
		"POST /v1/bash/exec > plugin bash exec > process ", "POST /mcp > plugin ",
		"POST /v1/services/{name}/start > process false", "GET /v1/sandbox/packages/python > process ",
	} {
		if !slices.ContainsFunc(paths, func(path string) bool { return strings.HasPrefix(path, want) }) {
			t.Errorf("no spans %q among %q", want, paths)
		}
	}
	harness.Contains(t, string(c.raw), "traced-server", reply.Header.Get("X-Request-Id"), "process.exit.code")
	if strings.Contains(string(c.raw), "private-text") {
		t.Error("a span holds the command")
	}
}

func TestRequestIDsWithoutTracing(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: "[server]\naudit_log = \"audit.log\"\n", Args: []string{"--log-level", "debug"}})
	reply := s.Do(t, "POST", "/v1/bash/exec", harness.J{"command": "true"}, "Traceparent", traceParent, "X-Request-Id", "job-7").OK()
	if got := fmt.Sprint(reply.Header["X-Request-Id"], reply.Header["Traceparent"]); got != "[job-7] ["+traceParent+"]" {
		t.Errorf("the reply names %s", got)
	}
	s.AwaitLog(t, "request_id=job-7 traceparent="+traceParent)
	audit, _ := os.ReadFile(filepath.Join(s.Dir, "audit.log"))
	if got := strings.Count(string(audit), `"request_id":"job-7","traceparent":"`+traceParent+`"`); got != 2 {
		t.Errorf("%d records name the request, want its own and the spawn's:\n%s", got, audit)
	}

	refused := s.Do(t, "GET", "/no/such/route", nil, "Traceparent", "garbage", "X-Request-Id", "two words")
	if id := refused.Header.Get("X-Request-Id"); id == "" || id == "two words" || refused.Header.Get("Traceparent") != "" {
		t.Errorf("bad ids were answered with %v", refused.Header)
	}
	conn, upgrade, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(s.URL, "http")+"/v1/shell/ws", http.Header{"X-Request-Id": {"socket-1"}})
	if err != nil {
		t.Fatal(err)
	}
	defer upgrade.Body.Close()
	defer conn.Close()
	if got := upgrade.Header.Get("X-Request-Id"); got != "socket-1" {
		t.Errorf("the WebSocket's reply names %q", got)
	}
}
