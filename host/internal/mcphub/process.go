package mcphub

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/supervise"
	"github.com/sandhost/sandhost/runtimes"
)

const (
	// maxLogLine is how much of a line that is no message reaches the log.
	maxLogLine = 2 << 10
	// tailLines is how many of the last lines of stderr an error quotes.
	tailLines = 8
	// stallTime is how long a peer may take nothing before it is dropped.
	stallTime = time.Minute
	// exitPatience is how long a broken pipe waits for the exit that explains it.
	exitPatience = 2 * time.Second
)

// process is a stdio server in the sandbox, as a [link]. The SDK's own stdio
// transport would end the session at the first banner on stdout.
type process struct {
	*supervise.Process
	log      *slog.Logger
	messages chan jsonrpc.Message
	// alive ends with the reason why the server is of no more use.
	alive context.Context
	end   context.CancelCauseFunc

	writing sync.Mutex
	tail    supervise.Tail
}

func (h *Hub) spawn(entry config.MCPServer, log *slog.Logger) (link, error) {
	p := &process{log: log, messages: make(chan jsonrpc.Message), tail: supervise.Tail{Lines: tailLines}}
	p.alive, p.end = context.WithCancelCause(context.Background())
	var err error
	p.Process, err = supervise.Start(h.Broker, h.Sandbox, runtimes.Spec{
		Argv: entry.Command, Dir: entry.Cwd, Stdin: true,
		Stdout: &supervise.LineWriter{Limit: maxMessage, Line: p.received, Closed: func() { go p.broke(errors.New("it closed its stdout")) }},
		Stderr: &supervise.LineWriter{Limit: maxLogLine, Line: p.complained, Closed: func() {}},
	}, entry.Env)
	if err != nil {
		p.end(err)
		return nil, fmt.Errorf("it cannot start: %w", err)
	}
	go func() {
		reason := fmt.Sprintf("it exited with code %d", p.Wait().Code)
		if tail := p.tail.String(); tail != "" {
			reason += "; its stderr ends: " + tail
		}
		p.end(errors.New(reason))
	}()
	return p, nil
}

func (p *process) received(line []byte, whole bool) {
	if !whole {
		p.end(fmt.Errorf("it sent a message of more than %d MiB", maxMessage>>20))
		return
	}
	message, err := jsonrpc.DecodeMessage(line)
	if err != nil {
		p.log.Warn("the MCP server printed what is no message", "stdout", cut(string(line), maxLogLine))
		return
	}
	select {
	case p.messages <- message:
	case <-p.alive.Done():
	}
}

func (p *process) complained(line []byte, _ bool) {
	p.log.Info("the MCP server says", "stderr", string(line))
	p.tail.Add(string(line))
}

// broke ends the link for a reason, unless the server's exit gives a better one.
func (p *process) broke(reason error) {
	select {
	case <-p.alive.Done():
	case <-time.After(exitPatience):
		p.end(reason)
	}
}

func (p *process) explain(err error) error {
	if cause := context.Cause(p.alive); cause != nil && !errors.Is(cause, mcp.ErrConnectionClosed) {
		return cause
	}
	return err
}

func (p *process) release() {
	p.end(errors.New("it has been stopped"))
	_ = p.Input().Close() // it may have exited
	p.Release()
}

func (p *process) Connect(context.Context) (mcp.Connection, error) { return p, nil }
func (p *process) SessionID() string                               { return "" }

func (p *process) Close() error {
	p.end(mcp.ErrConnectionClosed)
	return nil
}

func (p *process) Read(ctx context.Context) (jsonrpc.Message, error) {
	select {
	case message := <-p.messages:
		return message, nil
	case <-p.alive.Done():
		return nil, context.Cause(p.alive)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *process) Write(_ context.Context, message jsonrpc.Message) error {
	data, err := jsonrpc.EncodeMessage(withStandardMethod(message))
	if err != nil {
		return err
	}
	p.writing.Lock()
	defer p.writing.Unlock()
	_ = p.Input().SetWriteDeadline(time.Now().Add(stallTime)) // if it is closed, the write says so
	if _, err = p.Input().Write(append(data, '\n')); errors.Is(err, os.ErrDeadlineExceeded) {
		p.end(fmt.Errorf("it did not read its stdin for %v", stallTime))
	} else if err != nil {
		p.broke(errors.New("it closed its stdin"))
	}
	return err
}
