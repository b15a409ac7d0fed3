// Package ports_test reaches programs in sandboxes by the URLs of their ports, and runs services.
package ports_test

import (
	"context"
	"crypto/tls"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

const token = "the-token-of-the-port-tests"

//go:embed testdata/app.cjs
var app string

// dialLoopback takes every host name for 127.0.0.1, as a browser does those below localhost.
func dialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	_, port, _ := net.SplitHostPort(address)
	return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
}

var client = &http.Client{
	Transport:     &http.Transport{DialContext: dialLoopback, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// box is one sandbox of a server.
type box struct {
	*harness.Server
	id, prefix, token string
}

func start(t *testing.T, opts harness.Options) box {
	t.Helper()
	t.Parallel()
	harness.Need(t, "node")
	opts.Config = "[limits]\nkill_grace = \"100ms\"\n" + opts.Config
	b := box{Server: harness.Start(t, opts), id: "default"}
	harness.WriteFile(t, b.Workspace+"/app.cjs", app)
	return b
}

func (b box) create(t *testing.T, body J) box {
	t.Helper()
	body["files"] = J{"app.cjs": app}
	made := b.Post(t, "/v1/sandboxes", body).OK()
	return box{b.Server, made.Text("data.id"), "/sandboxes/" + made.Text("data.id"), made.Text("data.token")}
}

func (b box) link(t *testing.T, port int) string {
	t.Helper()
	return b.Get(t, fmt.Sprintf("%s/v1/ports/%d", b.prefix, port)).OK(J{"port": port}).Text("data.url")
}

// serve starts the app, and returns its URL.
func (b box) serve(t *testing.T, port int, address string) string {
	t.Helper()
	b.Post(t, b.prefix+"/v1/bash/exec", J{"command": fmt.Sprintf("node app.cjs %d %s &", port, address)}).OK()
	link := b.link(t, port)
	harness.Eventually(t, "the app answers", func() bool { return get(t, link).status == http.StatusOK })
	return link
}

func (b box) running(t *testing.T) bool {
	t.Helper()
	return b.Get(t, "/v1/sandboxes/"+b.id).OK().Text("data.status") == "running"
}

func parse(t *testing.T, address string) *url.URL {
	t.Helper()
	u, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

// reply is an answer, with what the app says that it has seen.
type reply struct {
	status int
	header http.Header
	body   string

	URL, Cwd, Word, Sandbox string
	PID                     int
	Headers                 map[string]string
}

// get takes headers as name, value, name, value.
func get(t *testing.T, address string, headers ...string) reply {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), "GET", address, nil)
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	r := reply{status: response.StatusCode, header: response.Header, body: string(body)}
	_ = json.Unmarshal(body, &r) // a failure is plain text
	return r
}

func (r reply) is(t *testing.T, status int, texts ...string) reply {
	t.Helper()
	if r.status != status {
		t.Fatalf("got %d %s, want %d", r.status, r.body, status)
	}
	for _, text := range texts {
		if !strings.Contains(r.body, text) {
			t.Errorf("want %q in %s", text, r.body)
		}
	}
	return r
}

// browse follows a URL as a browser does, and returns where it ends and the cookie that it has there.
func browse(t *testing.T, address string) (page, cookie string) {
	t.Helper()
	for cookie == "" {
		r := get(t, address, "Sec-Fetch-Mode", "navigate", "Sec-Fetch-Dest", "document").is(t, http.StatusFound)
		address = r.header.Get("Location")
		cookie, _, _ = strings.Cut(r.header.Get("Set-Cookie"), ";")
	}
	return address, cookie
}

// open opens the app's WebSocket, and reads its greeting.
func open(t *testing.T, address string) (*websocket.Conn, error) {
	dialer := websocket.Dialer{NetDialContext: dialLoopback, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	conn, response, err := dialer.Dial("ws"+strings.TrimPrefix(address, "http"), nil)
	if err != nil {
		return nil, err
	}
	response.Body.Close()
	t.Cleanup(func() { conn.Close() })
	if _, text, err := conn.ReadMessage(); string(text) != "hello" {
		return nil, errors.Join(fmt.Errorf("the WebSocket says %q", text), err)
	}
	return conn, nil
}

// connect opens the app's WebSocket, and checks both of its directions.
func connect(t *testing.T, address string) *websocket.Conn {
	t.Helper()
	conn, err := open(t, address)
	if err != nil {
		t.Fatal(err)
	}
	ping(t, conn)
	return conn
}

func ping(t *testing.T, conn *websocket.Conn) {
	t.Helper()
	_ = conn.WriteMessage(websocket.TextMessage, []byte("ping")) // the read fails too
	if _, text, err := conn.ReadMessage(); string(text) != "ping" {
		t.Fatalf("the WebSocket echoes %q, %v", text, err)
	}
}

func awaitCut(t *testing.T, conn *websocket.Conn) {
	t.Helper()
	cut := make(chan error, 1)
	go func() {
		_, _, err := conn.ReadMessage()
		cut <- err
	}()
	harness.Eventually(t, "the WebSocket is cut", func() bool { return len(cut) > 0 })
	if <-cut == nil {
		t.Error("the WebSocket gave a message, and not its end")
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
