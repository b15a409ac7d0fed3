package mcphub

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/principal"
)

const (
	// maxRequests bounds the requests and streams that are open on /mcp.
	maxRequests = 4096

	sessionHeader = "Mcp-Session-Id"
	// originHeader leads from a message to the HTTP request that brought it.
	// The SDK gives a handler that request's headers, but the context of the
	// session's first request.
	originHeader = "Sandhost-Origin"
)

// endpoint is /mcp.
type endpoint struct {
	closing             context.Context
	stateful, stateless http.Handler
	sessions            *sessionTable
	open                atomic.Int64
	origins             sync.Map // of origin, by the value of originHeader
}

// origin says for whom a message's work is done, and until when it is wanted.
type origin struct {
	caller principal.Principal
	wanted context.Context
}

func newEndpoint(closing context.Context, server *mcp.Server) *endpoint {
	handler := func(stateless bool) http.Handler {
		// The guard has checked Host and Origin, and lets a token through from
		// anywhere. The body has been bounded too.
		return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{
			Stateless: stateless, JSONResponse: stateless, DisableLocalhostProtection: true, MaxRequestBodyBytes: -1,
		})
	}
	e := &endpoint{
		closing: closing, stateful: handler(false), stateless: handler(true),
		sessions: &sessionTable{limit: maxSessions, idle: sessionIdle, byID: map[string]*session{}},
	}
	server.AddReceivingMiddleware(e.receive)
	return e
}

func (e *endpoint) serve(c *httpapi.Call) error {
	defer e.open.Add(-1)
	if e.open.Add(1) > maxRequests {
		return httpapi.Failure(http.StatusTooManyRequests, "%d MCP requests and streams are open, which is the limit", maxRequests)
	}
	body, err := c.Body()
	if err != nil {
		return err
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff")) // as on every route
	var message messageHead
	_ = json.Unmarshal(body, &message) // the SDK says what is wrong with it

	ctx, cancel := context.WithCancel(c.R.Context())
	defer cancel()
	if c.R.Method == http.MethodGet || message.Method == "subscriptions/listen" {
		defer context.AfterFunc(e.closing, cancel)() // nothing else would end it
	}
	handler, from := e.stateful, origin{caller: principal.FromContext(ctx), wanted: ctx}
	if id := c.R.Header.Get(sessionHeader); id != "" {
		s := e.sessions.use(id)
		if s == nil {
			return httpapi.Failure(http.StatusNotFound, "there is no MCP session %.64q; it may have expired, so initialize a new one", id)
		}
		defer e.sessions.leave(s)
		if c.R.Method == http.MethodDelete {
			e.sessions.end(s)
			c.W.WriteHeader(http.StatusNoContent)
			return nil
		}
		// In a session, MCP does not take a lost connection for a cancellation.
		from.wanted = s.alive
	} else if message.Method != "initialize" {
		handler = e.stateless
	}

	key := rand.Text()
	e.origins.Store(key, from)
	defer e.origins.Delete(key)
	r := c.R.Clone(ctx)
	r.Body = io.NopCloser(bytes.NewReader(body))
	r.Header.Set(originHeader, key)
	if r.Method == http.MethodPost {
		// As on every route, "curl -d" needs no headers.
		r.Header.Set("Content-Type", "application/json")
		r.Header.Set("Accept", "application/json, text/event-stream")
	}
	w := &refusalWriter{impatientWriter: impatientWriter{c.W, http.NewResponseController(c.W)}}
	handler.ServeHTTP(w, r)
	w.finish(body, message)
	return nil
}

// receive records new sessions, and gives each call the context of its [origin].
func (e *endpoint) receive(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		extra := request.GetExtra()
		if extra == nil || extra.Header == nil { // stdio
			return next(ctx, method, request)
		}
		switch method {
		case "initialize":
			if err := e.admit(request.GetSession().(*mcp.ServerSession)); err != nil {
				return nil, err
			}
		case "tools/call":
			value, ok := e.origins.Load(extra.Header.Get(originHeader))
			if !ok {
				return nil, errors.New("the client left before the call began")
			}
			from := value.(origin)
			var cancel context.CancelFunc
			ctx, cancel = context.WithCancel(principal.NewContext(ctx, from.caller))
			defer cancel()
			defer context.AfterFunc(from.wanted, cancel)()
		}
		return next(ctx, method, request)
	}
}

// admit ties the life of the SDK's session to that of an entry in the table.
func (e *endpoint) admit(sdk *mcp.ServerSession) error {
	if sdk.ID() == "" || sdk.InitializeParams() != nil {
		return nil
	}
	s, err := e.sessions.add(sdk.ID())
	if err != nil {
		return err
	}
	context.AfterFunc(s.alive, func() { _ = sdk.Close() })
	go func() {
		_ = sdk.Wait() // however it ends
		e.sessions.end(s)
	}()
	return nil
}

// impatientWriter drops a client that takes nothing, which would otherwise
// hold up the notifications of all the others.
type impatientWriter struct {
	http.ResponseWriter
	control *http.ResponseController
}

func (w impatientWriter) Write(p []byte) (int, error) {
	defer w.hurry()()
	return w.ResponseWriter.Write(p)
}

func (w impatientWriter) Flush() {
	defer w.hurry()()
	_ = w.control.Flush() // the next write fails too
}

func (w impatientWriter) hurry() (relax func()) {
	_ = w.control.SetWriteDeadline(time.Now().Add(stallTime)) // the write reports a closed connection
	return func() { _ = w.control.SetWriteDeadline(time.Time{}) }
}
