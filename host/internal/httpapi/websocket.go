package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/host/internal/broker"
)

// maxMessage bounds a message from a client, and maxLargeMessage one on a route with large_messages.
// A larger one closes the socket with 1009.
const maxMessage, maxLargeMessage = 1 << 20, 16 << 20

var frameBuffers sync.Pool

func isUpgrade(r *http.Request) bool { return websocket.IsWebSocketUpgrade(r) }

func (c *client) WebSocket() (broker.Socket, error) {
	upgrader := websocket.Upgrader{
		WriteBufferSize: 64 << 10, WriteBufferPool: &frameBuffers,
		CheckOrigin: func(*http.Request) bool { return true }, // the guard has
		Error: func(_ http.ResponseWriter, _ *http.Request, status int, reason error) {
			c.fail(Failure(status, "%v", reason))
		},
	}
	header := http.Header{}
	c.span.WriteHeader(header)
	conn, err := upgrader.Upgrade(c.w, c.r, header)
	if c.status == 0 {
		c.status = http.StatusSwitchingProtocols
	}
	if err != nil {
		return nil, err
	}
	return &socket{conn: conn, limit: cmp.Or(c.messageLimit, maxMessage), memory: c.memory, readEnded: make(chan struct{})}, nil
}

// socket is a WebSocket as a [broker.Socket]. The broker sends one message at a time.
type socket struct {
	conn      *websocket.Conn
	limit     int64
	readEnded chan struct{}

	// These are about the message that is being read.
	message io.Reader
	size    int64
	memory  charge
	refused error
}

func (s *socket) Send(binary bool, render func(io.Writer) error) error {
	kind := websocket.TextMessage
	if binary {
		kind = websocket.BinaryMessage
	}
	_ = s.conn.SetWriteDeadline(time.Now().Add(stallTime)) // only records it
	w, err := s.conn.NextWriter(kind)
	if err != nil {
		return err
	}
	if err := render(w); err != nil {
		return err
	}
	return w.Close()
}

func (s *socket) Receive() (bool, io.Reader, error) {
	s.memory.release()
	kind, message, err := s.conn.NextReader()
	for err == nil && s.refused != nil { // until the client's goodbye, or its deadline
		_, _, err = s.conn.NextReader()
	}
	if err != nil {
		close(s.readEnded)
	}
	s.message, s.size = message, 0
	return kind == websocket.BinaryMessage, s, err
}

// Read reads the message within its limits. The library's own limit would give no reason.
func (s *socket) Read(p []byte) (int, error) {
	if s.refused != nil {
		return 0, s.refused
	}
	n, err := s.message.Read(p)
	if s.size += int64(n); s.size > s.limit {
		return 0, s.refuse(websocket.CloseMessageTooBig, fmt.Errorf("a message may have at most %d MiB", s.limit>>20))
	}
	if s.size > max(freeBytes, s.memory.held) {
		if err := s.memory.cover(context.Background(), min(4*s.size, s.limit)); err != nil {
			return 0, s.refuse(websocket.CloseTryAgainLater, err)
		}
	}
	return n, err
}

func (s *socket) refuse(code int, cause error) error {
	deadline := time.Now().Add(closeTime)
	_ = s.conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, cause.Error()), deadline) // it closes either way
	_ = s.conn.SetReadDeadline(deadline)
	s.refused = cause
	return cause
}

// Close says goodbye, and gives the client a moment to answer, since closing
// with its data unread would reset the connection and lose our last messages.
func (s *socket) Close() {
	goodbye := websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")
	if err := s.conn.WriteControl(websocket.CloseMessage, goodbye, time.Now().Add(closeTime)); err == nil || errors.Is(err, websocket.ErrCloseSent) {
		select {
		case <-s.readEnded:
		case <-time.After(closeTime):
		}
	}
	_ = s.conn.Close()
}
