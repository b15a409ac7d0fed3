package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/abi"
)

const (
	// inputPiece is the most stdin in one message.
	inputPiece = 256 << 10
	// maxBacklog is well over the window that the server keeps to.
	maxBacklog = 16 << 20
	// ackEvery is well under that window, so the command never waits for a
	// client that has written everything out.
	ackEvery = 128 << 10
	// reconnectPause keeps a gateway that drops each socket from causing a busy loop.
	reconnectPause = 20 * time.Millisecond
)

// A link ties a job to the client's streams, over one WebSocket after another.
// The socket is always read, however slow stdout is: what slows the command is
// that output is acknowledged only once it is written.
type link struct {
	job *job

	mu      sync.Mutex
	changed sync.Cond
	done    bool

	// The ring holds stdin from freed to read, to be sent again if need be.
	ring               []byte
	freed, taken, read int64
	inputEnded         bool // here
	inputClosed        bool // there

	backlog           []piece
	received, written [2]int64 // of stdout and stderr
	exit              *commandState
}

// A piece is output that is yet to be written.
type piece struct {
	stream int
	data   []byte
}

// newLink returns a link that lasts until ctx ends.
func newLink(ctx context.Context, j *job) *link {
	l := &link{job: j, ring: make([]byte, abi.StdinWindow)}
	l.changed.L = &l.mu
	context.AfterFunc(ctx, func() { l.update(func() { l.done = true }) })
	return l
}

func (l *link) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	l.changed.Broadcast()
}

// converse returns nil once the exit has come, and all output before it.
func (l *link) converse(ctx context.Context) error {
	for {
		var conn *websocket.Conn
		err := persist(ctx, func() (err error) {
			conn, err = l.dial(ctx)
			return err
		})
		switch statusOf(err) {
		case http.StatusNotFound:
			return fmt.Errorf("the command's session was closed, or the server restarted: %w", err)
		case http.StatusUpgradeRequired:
			return fmt.Errorf("a gateway before the server does not pass WebSockets on: %w", err)
		}
		if err != nil {
			return err
		}
		if err := l.use(ctx, conn); !transient(err) || ctx.Err() != nil {
			return err
		}
		time.Sleep(reconnectPause)
	}
}

// dial returns a socket on which the server has spoken.
func (l *link) dial(ctx context.Context) (*websocket.Conn, error) {
	// Only this goroutine changes received.
	conn, err := l.job.client.dial(ctx, "/v1/bash/ws", url.Values{
		"session_id": {l.job.SessionID}, "command_id": {l.job.CommandID},
		"offset": {strconv.FormatInt(l.received[0], 10)}, "stderr_offset": {strconv.FormatInt(l.received[1], 10)},
	})
	if err != nil {
		return nil, err
	}
	if err := l.receive(conn, new(bytes.Buffer)); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func (l *link) use(ctx context.Context, conn *websocket.Conn) error {
	var sender sync.WaitGroup
	var over bool
	defer sender.Wait()
	defer conn.Close()
	defer l.update(func() { over = true })
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	sender.Go(func() { l.transmit(conn, &over) })
	for buffer := new(bytes.Buffer); l.exit == nil; {
		if err := l.receive(conn, buffer); err != nil {
			return err
		}
	}
	return nil
}

// receive acts on one message.
func (l *link) receive(conn *websocket.Conn, buffer *bytes.Buffer) error {
	_ = conn.SetReadDeadline(time.Now().Add(socketPatience)) // the read fails too
	kind, reader, err := conn.NextReader()
	if buffer.Reset(); err == nil {
		_, err = buffer.ReadFrom(reader)
	}
	if err != nil {
		return &linkError{l.job.client.base, err}
	}
	if kind == websocket.BinaryMessage {
		l.update(func() { err = l.take(buffer.Bytes()) })
		return err
	}
	var message struct {
		Type string `json:"type"`
		commandState
	}
	if json.Unmarshal(buffer.Bytes(), &message) == nil && message.Type == "exit" {
		l.update(func() { l.exit = &message.commandState })
	}
	return nil
}

// take needs l.mu.
func (l *link) take(message []byte) error {
	channel, offset, data, ok := abi.CutHead(message)
	switch {
	case !ok:
		return errors.New("the server sent a malformed message")
	case channel == abi.ChannelFault:
		return fmt.Errorf("the server refused a message: %.500s", data)
	case channel == abi.ChannelEOF:
		l.inputClosed = true
	case channel == abi.ChannelStdin:
		if offset > l.read {
			return errors.New("another client has written to the command's stdin")
		}
		l.taken = max(l.taken, offset)
	case channel == abi.ChannelStdout, channel == abi.ChannelStderr:
		stream := int(channel - abi.ChannelStdout)
		if offset != l.received[stream] {
			return fmt.Errorf("output was lost: the server went on at offset %d, not %d", offset, l.received[stream])
		}
		if l.received[stream] += int64(len(data)); l.received[stream]-l.written[stream] > maxBacklog {
			return fmt.Errorf("the server sent over %d MiB more than was acknowledged", maxBacklog>>20)
		}
		l.backlog = append(l.backlog, piece{stream, bytes.Clone(data)})
	}
	return nil
}

// transmit sends acknowledgements and stdin until *over, which is under l.mu.
// After a failure it leaves the socket to be read to its end.
func (l *link) transmit(conn *websocket.Conn, over *bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var acknowledged [2]int64
	var sent int64
	var ended bool
	for !*over {
		// Freed here and not on receipt, as a message in progress reads from the ring.
		if sent = max(sent, l.taken); l.freed < l.taken {
			l.freed = l.taken
			l.changed.Broadcast()
		}
		var head, data []byte
		switch {
		case l.written[0]-acknowledged[0] >= ackEvery:
			head, acknowledged[0] = abi.AppendHead(nil, abi.ChannelStdout, l.written[0]), l.written[0]
		case l.written[1]-acknowledged[1] >= ackEvery:
			head, acknowledged[1] = abi.AppendHead(nil, abi.ChannelStderr, l.written[1]), l.written[1]
		case !l.inputClosed && sent < l.read:
			head, data = abi.AppendHead(nil, abi.ChannelStdin, sent), l.span(sent, l.read)
			sent += int64(len(data))
		case !l.inputClosed && l.inputEnded && !ended:
			head, ended = abi.AppendHead(nil, abi.ChannelEOF, sent), true
		default:
			l.changed.Wait()
			continue
		}
		l.mu.Unlock()
		err := sendBinary(conn, head, data)
		if l.mu.Lock(); err != nil {
			return
		}
	}
}

// span returns the ring's first piece of the offsets [from, to).
func (l *link) span(from, to int64) []byte {
	rest := l.ring[from%int64(len(l.ring)):]
	return rest[:min(int64(len(rest)), to-from, inputPiece)]
}

func sendBinary(conn *websocket.Conn, head, data []byte) error {
	w, err := conn.NextWriter(websocket.BinaryMessage)
	if err != nil {
		return err
	}
	_, _ = w.Write(head) // Close reports a failure
	_, _ = w.Write(data)
	return w.Close()
}
