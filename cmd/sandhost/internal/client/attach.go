package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/gorilla/websocket"
	"golang.org/x/term"
)

const (
	detachKey = 0x1d // Ctrl-]
	// maxKeys is the most input in one message.
	maxKeys = 4 << 10
	// maxSide is the most columns or rows that the server allows.
	maxSide = 1000
	// goodbyePatience is how long the last keys get to arrive after a detach.
	goodbyePatience = time.Second
)

// parting is how an attachment ended.
type parting struct {
	outcome
	shellEnded bool
}

// Attach puts the local terminal on a shell session, a new one if session is
// empty, until the shell exits or the user detaches.
func (c *Client) Attach(ctx context.Context, session string) (int, error) {
	if !term.IsTerminal(int(c.std.In.Fd())) || !term.IsTerminal(int(c.std.Out.Fd())) {
		return 0, errors.New("attach needs a terminal on stdin and stdout; in a script use sandhost exec")
	}
	socket, err := c.dialShell(ctx, session)
	if err != nil {
		return 0, err
	}
	defer socket.conn.Close()
	c.note("attached to session %s; Ctrl-] detaches", socket.session)
	switch end := c.converse(socket); {
	case end.err != nil:
		return 0, fmt.Errorf("lost session %s: %w; to return to it: sandhost attach %[1]s", socket.session, end.err)
	case end.shellEnded:
		c.note("the shell of session %s has ended", socket.session)
		return 0, nil
	default:
		c.note("detached, and the session goes on; to return to it: sandhost attach %s", socket.session)
		return end.code, nil
	}
}

// converse holds the terminal in raw mode while it relays keys, output and sizes.
func (c *Client) converse(socket *shellSocket) parting {
	stops, resizes := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stops, stopSignals()...)
	defer signal.Stop(stops)
	signal.Notify(resizes, syscall.SIGWINCH)
	defer close(resizes)
	defer signal.Stop(resizes)

	saved, err := term.MakeRaw(int(c.std.In.Fd()))
	if err != nil {
		return parting{outcome: outcome{err: err}}
	}
	defer func() { _ = term.Restore(int(c.std.In.Fd()), saved) }() // the terminal may have hung up
	display := &screen{out: c.std.Out}
	defer display.release()

	c.sendSize(socket)
	go func() {
		for range resizes {
			c.sendSize(socket)
		}
	}()
	closed, detached := make(chan struct{}), make(chan struct{})
	var cause error
	go func() {
		defer close(closed)
		cause = relayOutput(socket, display)
	}()
	go func() {
		if c.relayKeys(socket) {
			close(detached)
		}
	}()
	select {
	case <-closed:
		if websocket.IsCloseError(cause, websocket.CloseNormalClosure) {
			return parting{shellEnded: true}
		}
		return parting{outcome: outcome{err: cause}}
	case received := <-stops:
		sig, _ := received.(syscall.Signal)
		return parting{outcome: outcome{code: exitSignal + int(sig)}}
	case <-detached:
		socket.sayGoodbye(goodbyePatience)
		select {
		case <-closed:
		case <-time.After(goodbyePatience):
		}
		return parting{}
	}
}

func (c *Client) sendSize(socket *shellSocket) {
	// A terminal that does not know its size says 0.
	if cols, rows, err := term.GetSize(int(c.std.Out.Fd())); err == nil && cols > 0 && rows > 0 {
		_ = socket.send("resize", struct { // relayOutput notices a broken socket
			Cols int `json:"cols"`
			Rows int `json:"rows"`
		}{min(cols, maxSide), min(rows, maxSide)})
	}
}

func relayOutput(socket *shellSocket, display *screen) error {
	for {
		m, err := socket.receive()
		switch m.Type {
		case "output":
			err = display.show(m.Data)
		case "error":
			err = display.show("\r\nsandhost: " + OneLine(m.Data) + "\r\n")
		}
		if err != nil {
			return err
		}
	}
}

// relayKeys reports whether it was the user who left, and not the socket that broke.
func (c *Client) relayKeys(socket *shellSocket) bool {
	buffer, held := make([]byte, maxKeys), 0
	for {
		n, err := c.std.In.Read(buffer[held:])
		keys, _, detach := bytes.Cut(buffer[:held+n], []byte{detachKey})
		whole := wholeRunes(keys)
		broken := whole > 0 && socket.send("input", string(keys[:whole])) != nil
		if detach || err != nil || broken {
			return detach || err != nil
		}
		held = copy(buffer, keys[whole:])
	}
}

// wholeRunes returns the length of data without a last character that a read
// cut short, which JSON would spoil.
func wholeRunes(data []byte) int {
	for i := max(0, len(data)-utf8.UTFMax+1); i < len(data); i++ {
		if !utf8.FullRune(data[i:]) {
			return i
		}
	}
	return len(data)
}
