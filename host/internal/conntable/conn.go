package conntable

import (
	"bytes"
	"container/list"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	// MaxHead bounds a request's line and headers together.
	MaxHead = 64 << 10
	// maxLines bounds their number, as each costs far more memory than its bytes.
	maxLines = 256
	// answerTime bounds the sending of a refusal.
	answerTime = time.Second
)

// conn keeps the methods of a TCP connection, which sendfile and half-closing need.
type conn struct {
	*net.TCPConn
	table   *Table
	evicted atomic.Bool

	// inHead is set until a request's head has arrived, and the rest describe that head.
	inHead       atomic.Bool
	bytes, lines int
	reused       bool

	// Under the table's lock.
	place  *list.Element
	since  time.Time
	closed bool
}

func (c *conn) expectHead(reused bool) {
	c.bytes, c.lines, c.reused = 0, 0, reused
	c.inHead.Store(!c.table.opts.Encrypted)
}

func (c *conn) Close() error {
	c.table.remove(c)
	return c.TCPConn.Close()
}

func (c *conn) read(p []byte) (int, error) {
	if c.evicted.Load() { // the server may have moved the deadline since
		return 0, os.ErrDeadlineExceeded
	}
	return c.TCPConn.Read(p)
}

func (c *conn) Read(p []byte) (int, error) {
	// With a read of one byte, the server only watches for the client to hang up.
	if len(p) == 1 || !c.inHead.Load() {
		return c.read(p)
	}
	// The server wants more, so all that it has had so far is of the head.
	if c.bytes >= MaxHead || c.lines > maxLines {
		c.refuse(refusal{http.StatusRequestHeaderFieldsTooLarge, fmt.Sprintf("a request's headers may have at most %d KiB and %d lines", MaxHead>>10, maxLines)})
		// Closing with its data unread would reset the connection, and could lose the answer.
		_ = c.SetReadDeadline(time.Now().Add(answerTime))
		_, _ = io.Copy(io.Discard, c.TCPConn)
		return 0, io.EOF
	}
	n, err := c.read(p[:min(len(p), MaxHead-c.bytes)])
	c.bytes, c.lines = c.bytes+n, c.lines+bytes.Count(p[:n], []byte{'\n'})
	switch {
	case !errors.Is(err, os.ErrDeadlineExceeded), c.reused && c.bytes == 0:
	case c.evicted.Load():
		c.refuse(c.table.full())
	default:
		c.refuse(refusal{http.StatusRequestTimeout, fmt.Sprintf("the headers did not arrive within %v, which is limits.header_time", c.table.opts.HeaderTime)})
	}
	return n, err
}

// refuse answers, and keeps the server from adding an answer of its own.
func (c *conn) refuse(r refusal) {
	c.inHead.Store(false)
	body := r.body()
	response := http.Response{StatusCode: r.status, ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{}, ContentLength: int64(len(body)), Body: io.NopCloser(bytes.NewReader(body))}
	r.describe(response.Header)
	var out bytes.Buffer
	_ = response.Write(&out) // cannot fail
	_ = c.SetWriteDeadline(time.Now().Add(answerTime))
	_, _ = c.Write(out.Bytes()) // the client may have gone
	_ = c.CloseWrite()
}

// refusal is a failure in the API's envelope. Its message is plain ASCII.
type refusal struct {
	status  int
	message string
}

func (t *Table) full() refusal {
	return refusal{http.StatusTooManyRequests, fmt.Sprintf("%d connections are open, which is limits.connections, and this one was longest without a request", t.opts.Max)}
}

func (r refusal) body() []byte {
	return []byte(`{"success":false,"message":` + strconv.Quote(r.message) + `,"hint":null,"data":null}` + "\n")
}

func (r refusal) describe(h http.Header) {
	h.Set("Content-Type", "application/json")
	if h.Set("Connection", "close"); r.status == http.StatusTooManyRequests {
		h.Set("Retry-After", "1")
	}
}

func (r refusal) serve(w http.ResponseWriter) {
	r.describe(w.Header())
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body()) // the client may have gone
}
