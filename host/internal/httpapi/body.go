package httpapi

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/conntable"
	"github.com/sandhost/sandhost/host/internal/share"
)

const (
	// freeBytes of a body or message are not counted against limits.request_memory,
	// so that a sandbox whose share is spent can still be told to stop something.
	freeBytes = 8 << 10
	// memoryPatience lets a burst of large bodies take turns instead of failing.
	memoryPatience = 2 * time.Second
	// lingerTime is how long the rest of a refused body is taken and thrown away.
	lingerTime = 5 * time.Second

	maxDepth  = 256
	maxValues = 1_000_000
	// valueCost is what a JSON value counts for at least. Parsed, a short one takes far more than its text.
	valueCost = 16
)

// charge is what one body or message holds of limits.request_memory.
type charge struct {
	account share.Account
	budget  config.Size
	held    int64
}

// newCharge returns an empty charge on a sandbox's share, or with "" on the server's own.
func (c *chain) newCharge(owner string) charge {
	return charge{account: c.Memory.For(owner), budget: config.Size(c.Memory.Size())}
}

// cover raises the charge to that of so many bytes.
func (c *charge) cover(ctx context.Context, size int64) error {
	if size <= max(freeBytes, c.held) {
		return nil
	}
	if !c.account.Await(ctx, size-c.held, memoryPatience) {
		return Failure(http.StatusTooManyRequests, "this sandbox has used its share of limits.request_memory (%v); try again", c.budget)
	}
	c.held = size
	return nil
}

func (c *charge) release() {
	c.account.Give(c.held)
	c.held = 0
}

// readBody reads a JSON body, which stays charged until the request ends, since its plugin holds it as long.
func (c *chain) readBody(out *client) ([]byte, error) {
	if out.r.ContentLength == 0 {
		return nil, nil
	}
	control := http.NewResponseController(out.w)
	_ = control.SetReadDeadline(time.Now().Add(c.BodyTime)) // the read reports a closed connection
	body, err := c.receive(out)
	if err != nil {
		return nil, err
	}
	out.bodyRead = true
	_ = control.SetReadDeadline(time.Time{})
	values, err := countValues(body)
	if err != nil {
		return nil, err
	}
	return body, out.memory.cover(out.r.Context(), min(values*valueCost, int64(c.MaxBody)))
}

// receive takes room for a body before reading it: all at once where its length
// is known, so that many bodies cannot each hold a part and wait for the rest.
func (c *chain) receive(out *client) ([]byte, error) {
	r, limit := out.r, int64(c.MaxBody)
	size := r.ContentLength
	if size < 0 {
		size = min(freeBytes, limit)
	}
	var body []byte
	for ; size <= limit && int64(len(body)) <= limit; size = min(4*size, limit) {
		if err := out.memory.cover(r.Context(), size); err != nil {
			return nil, err
		}
		body = append(make([]byte, 0, size+1), body...) // the spare byte finds the end
		for len(body) < cap(body) {
			n, err := r.Body.Read(body[len(body):cap(body)])
			switch body = body[:len(body)+n]; {
			case err == nil, int64(len(body)) > limit:
			case errors.Is(err, io.EOF):
				return body, nil
			case errors.Is(err, os.ErrDeadlineExceeded):
				return nil, Failure(http.StatusRequestTimeout, "the body did not arrive within %v, which is limits.body_time", c.BodyTime)
			default:
				return nil, Failure(http.StatusBadRequest, "reading the body: %v", err)
			}
		}
	}
	return nil, Failure(http.StatusRequestEntityTooLarge, "the body is larger than %v, which is limits.request_body", c.MaxBody)
}

// countValues returns about how many values a JSON text has, and refuses one
// that is too deep or has too many. Whether it is valid is for its parser to say.
func countValues(text []byte) (values int64, _ error) {
	if len(text) <= maxDepth {
		return 0, nil
	}
	for i, depth := 0, 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i = endOfString(text, i)
		case '[', '{':
			if values, depth = values+1, depth+1; depth > maxDepth {
				return 0, Failure(http.StatusRequestEntityTooLarge, "the body's JSON is nested more than %d deep, which is the limit", maxDepth)
			}
		case ']', '}':
			depth--
		case ',':
			values++
		}
	}
	if values > maxValues {
		return 0, Failure(http.StatusRequestEntityTooLarge, "the body's JSON has more than %d values, which is the limit", maxValues)
	}
	return values, nil
}

// endOfString returns the index of the quote that closes the one at open.
func endOfString(text []byte, open int) int {
	for i := open; ; {
		next := bytes.IndexByte(text[i+1:], '"')
		if next < 0 {
			return len(text)
		}
		i += next + 1
		slashes := 0
		for text[i-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return i
		}
	}
}

// refuse answers a request that has failed, perhaps with its body still to come.
func (c *client) refuse(err error) {
	if c.status != 0 || c.bodyRead || c.r.ContentLength == 0 {
		c.fail(err)
		return
	}
	control := http.NewResponseController(c.w)
	_ = control.SetReadDeadline(time.Now().Add(lingerTime)) // the read reports a closed connection
	if status := statusOf(err); status != http.StatusRequestEntityTooLarge && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout {
		c.fail(err)
		return
	}
	// Many clients read nothing until they have sent all, and would see only a broken pipe.
	c.w.Header().Set("Connection", "close")
	c.fail(err)
	if control.Flush() == nil {
		conntable.Yield(c.r.Context())
		_, _ = io.Copy(io.Discard, c.r.Body) // however it ends, the answer is out
	}
}

// steadyBody is a body of any length, which only must not stall.
type steadyBody struct {
	io.ReadCloser
	control *http.ResponseController
}

func (b steadyBody) Read(p []byte) (int, error) {
	_ = b.control.SetReadDeadline(time.Now().Add(stallTime)) // the read reports a closed connection
	defer b.control.SetReadDeadline(time.Time{})             //nolint:errcheck // likewise
	return b.ReadCloser.Read(p)
}
