package httpapi

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/tracing"
)

const (
	// stallTime is how long a client may take nothing before it is dropped.
	stallTime = time.Minute
	// closeTime is how long a closing stream waits for a write in progress.
	closeTime = time.Second
)

var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 32<<10) }}

// client implements [broker.Client] for one HTTP request.
type client struct {
	w            http.ResponseWriter
	r            *http.Request
	span         *tracing.Span
	status       int // 0 until the reply has begun
	failure      error
	owner        string // the sandbox whose shares it uses; empty for the server's own
	memory       charge
	bodyRead     bool
	upload       *upload            // if the route streams its body
	errorBody    manifest.ErrorBody // if its plugin has one
	messageLimit int64              // if its WebSocket takes more than maxMessage
}

func (c *client) head(status int, headers map[string]string) {
	c.w.Header().Set("Content-Type", "application/json")
	if status == http.StatusTooManyRequests {
		c.w.Header().Set("Retry-After", "1")
	}
	for name, value := range headers {
		c.w.Header().Set(name, value)
	}
	c.status = status
	c.w.WriteHeader(status)
}

// Write writes to the body, with a fresh deadline.
func (c *client) Write(p []byte) (int, error) {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(stallTime)) // the write reports a closed connection
	return c.w.Write(p)
}

func (c *client) write(render func(io.Writer) error) error {
	w := writers.Get().(*bufio.Writer)
	defer writers.Put(w)
	w.Reset(c)
	defer w.Reset(nil)
	if err := render(w); err != nil {
		return err
	}
	return w.Flush()
}

func (c *client) Reply(status int, headers map[string]string, render func(io.Writer) error) {
	c.head(status, headers)
	_ = c.write(render) // the client has gone
}

func (c *client) Stream(status int, headers map[string]string) (broker.Sink, error) {
	c.head(status, headers)
	s := &responseStream{client: c, control: http.NewResponseController(c.w)}
	return s, s.control.Flush()
}

// responseStream is a reply's body as a [broker.Sink].
type responseStream struct {
	client  *client
	control *http.ResponseController

	mu     sync.Mutex
	closed bool
}

func (s *responseStream) Send(_ bool, render func(io.Writer) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return net.ErrClosed
	}
	if err := s.client.write(render); err != nil {
		return err
	}
	return s.control.Flush()
}

// Break fails the write that would end the body, after which the server drops the connection.
func (s *responseStream) Break() {
	_ = s.control.SetWriteDeadline(time.Unix(1, 0)) // it fails only if the connection has gone
}

func (s *responseStream) Close() {
	if !s.mu.TryLock() {
		_ = s.control.SetWriteDeadline(time.Now().Add(closeTime))
		s.mu.Lock()
	} else {
		_ = s.control.SetWriteDeadline(time.Now().Add(stallTime)) // for the end of the body
	}
	defer s.mu.Unlock()
	s.closed = true
}
