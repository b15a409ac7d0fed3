package mcphub

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/supervise"
)

const (
	// maxTools bounds the list of one server.
	maxTools = 1000
	// handshakeVersion is the last protocol version that begins with
	// "initialize". Older servers may hang or exit at any other first request.
	handshakeVersion = "2025-11-25"
)

// link is one run of a server, or one connection to it.
type link interface {
	mcp.Transport
	// explain returns why the link broke, if it knows better than err does.
	explain(err error) error
	// release frees all that it holds.
	release()
}

type upstreamOptions struct {
	name, version       string
	log                 *slog.Logger
	startTime, callTime time.Duration
	// clock is what those two are measured on.
	clock *sandbox.Clock
	dial  func() (link, error)
	// listed is called each time that the server has listed its tools.
	listed func()
}

// connection is a session with the link that carries it.
type connection struct {
	*mcp.ClientSession
	link
}

// upstream keeps a session with another MCP server.
type upstream struct {
	upstreamOptions
	progress progressRoutes
	stopped  chan struct{}

	mu sync.Mutex
	// settled is closed once there is either a connection or a failure.
	settled chan struct{}
	current *connection
	failure error
	// described outlasts a connection, so that a restart does not change the list.
	described []*mcp.Tool
}

func newUpstream(opts upstreamOptions) *upstream {
	return &upstream{upstreamOptions: opts, stopped: make(chan struct{}), settled: make(chan struct{})}
}

// run connects, and connects again after each end or failure, until ctx ends.
func (u *upstream) run(ctx context.Context) {
	defer close(u.stopped)
	defer u.settle(nil, errors.New("it has been stopped"))
	var backoff supervise.Backoff
	for ctx.Err() == nil {
		began := time.Now()
		started, err := u.runOnce(ctx)
		if ctx.Err() != nil {
			return
		}
		ranFor := time.Since(began)
		if !started {
			ranFor = 0
			u.settle(nil, err)
		}
		pause := backoff.Next(ranFor)
		u.log.Warn("the MCP server is down", "error", err, "retry_in", pause)
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// runOnce returns when the server has ended, or has failed to start.
func (u *upstream) runOnce(ctx context.Context) (started bool, err error) {
	l, err := u.dial()
	if err != nil {
		return false, err
	}
	release := sync.OnceFunc(l.release)
	defer release()
	defer context.AfterFunc(ctx, release)() // a write to a server that has stopped reading heeds no context

	changed := make(chan struct{}, 1)
	client := mcp.NewClient(&mcp.Implementation{Name: "sandhost", Version: u.version}, &mcp.ClientOptions{
		Capabilities:                &mcp.ClientCapabilities{},
		ProgressNotificationHandler: u.progress.deliver,
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {
			select {
			case changed <- struct{}{}:
			default:
			}
		},
	})
	if err := addExactMethods(client); err != nil {
		return false, err
	}
	starting, cancel := u.clock.WithTimeout(ctx, u.startTime)
	defer cancel()
	session, err := client.Connect(starting, l, &mcp.ClientSessionOptions{ProtocolVersion: handshakeVersion})
	if err == nil {
		defer func() {
			release() // or closing would wait for the calls in flight
			_ = session.Close()
		}()
		err = u.fetchTools(starting, session)
	}
	if err != nil && errors.Is(context.Cause(starting), context.DeadlineExceeded) {
		return false, fmt.Errorf("it did not answer within %v of starting", u.startTime)
	} else if err != nil {
		return false, l.explain(err)
	}
	u.settle(&connection{session, l}, nil)
	defer u.unsettle()
	u.log.Info("the MCP server is up", "tools", len(u.tools()))
	return true, l.explain(u.follow(ctx, session, changed))
}

// follow keeps the tool list current until the session ends, and returns why it did.
func (u *upstream) follow(ctx context.Context, session *mcp.ClientSession, changed <-chan struct{}) error {
	ended := make(chan error, 1)
	go func() { ended <- session.Wait() }()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-ended:
			if err == nil {
				err = mcp.ErrConnectionClosed
			}
			return err
		case <-changed:
			listing, cancel := u.clock.WithTimeout(ctx, u.startTime)
			if err := u.fetchTools(listing, session); err != nil && ctx.Err() == nil {
				u.log.Warn("the MCP server's list of tools stays as it was", "error", err)
			}
			cancel()
		}
	}
}

func (u *upstream) fetchTools(ctx context.Context, session *mcp.ClientSession) error {
	var described []*mcp.Tool
	if offers := session.InitializeResult().Capabilities; offers != nil && offers.Tools != nil {
		var err error
		if described, err = listTools(ctx, session, maxTools); err != nil {
			return fmt.Errorf("listing its tools: %w", err)
		}
	}
	if len(described) > maxTools {
		u.log.Warn("the MCP server has too many tools; the rest are left out", "limit", maxTools)
		described = described[:maxTools]
	}
	for _, t := range described {
		mendSchemas(t)
	}
	u.mu.Lock()
	u.described = described
	u.mu.Unlock()
	u.listed()
	return nil
}

// mendSchemas sees to it that a tool's schemas say that they are of objects,
// since strict clients reject a whole list in which one does not.
func mendSchemas(t *mcp.Tool) {
	if schema, _ := t.InputSchema.(map[string]any); schema == nil {
		t.InputSchema = map[string]any{"type": "object"}
	} else if schema["type"] == nil {
		schema["type"] = "object"
	}
	if schema, _ := t.OutputSchema.(map[string]any); schema["type"] != "object" {
		t.OutputSchema = nil
	}
}

func (u *upstream) settle(c *connection, failure error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.current == nil && u.failure == nil {
		close(u.settled)
	}
	u.current, u.failure = c, failure
}

// unsettle has calls wait for the outcome of the next start.
func (u *upstream) unsettle() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.current, u.settled = nil, make(chan struct{})
}

// await waits for a server that is starting, but not for one whose last start failed.
func (u *upstream) await(ctx context.Context) (*connection, error) {
	for {
		u.mu.Lock()
		c, failure, settled := u.current, u.failure, u.settled
		u.mu.Unlock()
		if c != nil {
			return c, nil
		} else if failure != nil {
			return nil, fmt.Errorf("the MCP server %q is down: %w", u.name, failure)
		}
		select {
		case <-settled:
		case <-ctx.Done():
			return nil, fmt.Errorf("the MCP server %q is still starting", u.name)
		}
	}
}

// tools returns what the server listed last.
func (u *upstream) tools() []tool {
	u.mu.Lock()
	defer u.mu.Unlock()
	tools := make([]tool, len(u.described))
	for i, t := range u.described {
		tools[i] = tool{t, func(ctx context.Context, arguments json.RawMessage) *mcp.CallToolResult {
			return u.call(ctx, t.Name, arguments)
		}}
	}
	return tools
}

func (u *upstream) call(ctx context.Context, name string, arguments json.RawMessage) *mcp.CallToolResult {
	ctx, cancel := u.clock.WithTimeout(ctx, u.callTime)
	defer cancel()
	c, err := u.await(ctx)
	if err != nil {
		return failure("%v", err)
	}
	params := &mcp.CallToolParams{Name: name, Arguments: json.RawMessage("{}")}
	if arguments = bytes.TrimSpace(arguments); len(arguments) > 0 && string(arguments) != "null" {
		params.Arguments = arguments
	}
	defer u.progress.open(ctx, params)()
	result, err := callTool(ctx, c.ClientSession, params)
	if err != nil && errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		return failure("the MCP server %q did not answer within %v, which is its call_time", u.name, u.callTime)
	} else if err != nil {
		return failure("the MCP server %q gave no result: %v", u.name, c.explain(err))
	}
	return result
}
