package httpapi

import (
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/host/internal/broker"
)

// maxMessage bounds a message from a client. A larger one closes the socket with 1009.
const maxMessage = 1 << 20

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
	conn, err := upgrader.Upgrade(c.w, c.r, nil)
	if c.status == 0 {
		c.status = http.StatusSwitchingProtocols
	}
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(maxMessage)
	return &socket{conn: conn, readEnded: make(chan struct{})}, nil
}

// socket is a WebSocket as a [broker.Socket]. The broker sends one message at a time.
type socket struct {
	conn      *websocket.Conn
	readEnded chan struct{}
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
	kind, message, err := s.conn.NextReader()
	if err != nil {
		close(s.readEnded)
	}
	return kind == websocket.BinaryMessage, message, err
}

// Close says goodbye, and gives the client a moment to answer, since closing
// with its data unread would reset the connection and lose our last messages.
func (s *socket) Close() {
	goodbye := websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")
	if s.conn.WriteControl(websocket.CloseMessage, goodbye, time.Now().Add(closeTime)) == nil {
		select {
		case <-s.readEnded:
		case <-time.After(closeTime):
		}
	}
	_ = s.conn.Close()
}
