package httpapi

import (
	"io"
	"net/http"
	"time"
)

// ReplyFile implements [broker.FileClient]. If the content fails or ends early,
// the body is shorter than its Content-Length, which is how a client knows.
func (c *client) ReplyFile(headers map[string]string, modified time.Time, tag string, content io.ReadSeeker) {
	header := c.w.Header()
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Cache-Control", "private, no-cache")
	header.Set("ETag", `"`+tag+`"`)
	for name, value := range headers {
		header.Set(name, value)
	}
	http.ServeContent(fileWriter{c}, c.r, "", modified, content)
}

// fileWriter is a client as an [http.ResponseWriter], with its deadline for each write.
type fileWriter struct{ *client }

func (w fileWriter) Header() http.Header { return w.w.Header() }

func (w fileWriter) WriteHeader(status int) {
	w.status = status
	w.w.WriteHeader(status)
}

// ReadFrom lets the connection use sendfile. Each step has a deadline of its
// own, and steps are long only while the client is quick.
func (w fileWriter) ReadFrom(r io.Reader) (total int64, _ error) {
	const shortStep, longStep = 32 << 10, 1 << 20
	rest, limited := r.(*io.LimitedReader)
	conn, direct := w.w.(io.ReaderFrom)
	if !limited || !direct {
		return io.Copy(w.client, r)
	}
	for step := int64(shortStep); rest.N > 0; {
		began := time.Now()
		_ = http.NewResponseController(w.w).SetWriteDeadline(began.Add(stallTime)) // the write fails too
		n, err := conn.ReadFrom(io.LimitReader(rest.R, min(step, rest.N)))
		if total, rest.N = total+n, rest.N-n; err != nil || n == 0 {
			return total, err
		}
		if step = min(2*step, longStep); time.Since(began) > time.Second {
			step = shortStep
		}
	}
	return total, nil
}
