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
