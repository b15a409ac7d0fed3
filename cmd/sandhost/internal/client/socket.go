package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/abi"
)

const (
	maxSocketMessage = 16 << 20
	// socketPatience is at least three of the server's pings.
	socketPatience = 90 * time.Second
)

// shellSocket is the WebSocket of a terminal session. One goroutine receives, and any may send.
type shellSocket struct {
	conn    *websocket.Conn
	session string
	sending sync.Mutex
}

type socketMessage[Data any] struct {
	Type string `json:"type"`
	Data Data   `json:"data"`
}

func (c *Client) dial(ctx context.Context, route string, query url.Values) (*websocket.Conn, error) {
	address := c.endpoint(route, query)
	address.Scheme = strings.Replace(address.Scheme, "http", "ws", 1)
	dialer := websocket.Dialer{
		Proxy: http.ProxyFromEnvironment, NetDialContext: c.dialer.DialContext, HandshakeTimeout: replyPatience,
		WriteBufferSize: inputPiece + abi.HeadSize, // one frame a message
	}
	conn, response, err := dialer.DialContext(ctx, address.String(), c.header())
	if response != nil {
		defer response.Body.Close()
	}
	if err != nil && response != nil {
		return nil, c.refusal(response)
	} else if err != nil {
		return nil, &linkError{c.base, err}
	}
	conn.SetReadLimit(maxSocketMessage)
	return conn, nil
}

// dialShell joins a session, or makes one if session is empty.
func (c *Client) dialShell(ctx context.Context, session string) (*shellSocket, error) {
	query := url.Values{}
	if session != "" {
		query.Set("session_id", session)
	}
	conn, err := c.dial(ctx, "/v1/shell/ws", query)
	if err != nil {
		return nil, err
	}
	s := &shellSocket{conn: conn}
	first, err := s.receive()
	if err != nil || first.Type != "session_id" {
		_ = conn.Close()
		return nil, fmt.Errorf("%s opened a WebSocket, but named no session on it", c.base)
	}
	s.session = first.Data
	return s, nil
}

// receive returns the next message that carries text, and answers pings meanwhile.
func (s *shellSocket) receive() (socketMessage[string], error) {
	for {
		var m socketMessage[json.RawMessage]
		_ = s.conn.SetReadDeadline(time.Now().Add(socketPatience)) // the read fails too
		if err := s.conn.ReadJSON(&m); err != nil {
			return socketMessage[string]{}, err
		}
		var text string
		if m.Type == "ping" {
			_ = s.send("pong", m.Data) // likewise
		} else if json.Unmarshal(m.Data, &text) == nil {
			return socketMessage[string]{m.Type, text}, nil
		}
	}
}

func (s *shellSocket) send(kind string, data any) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	_ = s.conn.SetWriteDeadline(time.Now().Add(socketPatience)) // the write fails too
	return s.conn.WriteJSON(socketMessage[any]{kind, data})
}

// sayGoodbye asks the server to close the socket once it has acted on all that was sent.
func (s *shellSocket) sayGoodbye(patience time.Duration) {
	// If it cannot be sent, the socket is as good as closed.
	_ = s.conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""), time.Now().Add(patience))
}
